"""The network's arithmetic, against slow and obvious versions."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage as ndi

from napari_graphseg import learned
from napari_graphseg.learned.convolution import Convolution
from napari_graphseg.learned.features import FEATURES, GRID, describe, inputs
from napari_graphseg.learned.network import trained
from napari_graphseg.learned.resample import resample, spread


def correlate(x, weight, bias):
    planes = [
        sum(ndi.correlate(plane, kernel, mode="constant") for plane, kernel in zip(x, row, strict=True))
        for row in weight
    ]
    return np.array([plane + shift for plane, shift in zip(planes, bias, strict=True)])


def slow_level(arrays, x, prefix=""):
    def parameters(name):
        return (arrays[f"{prefix}{name}.{part}"].astype(float) for part in ("weight", "bias"))

    def residuals(x, group):
        for number in range(sum(name.startswith(f"{prefix}{group}.") for name in arrays) // 2):
            x = np.maximum(x + correlate(x, *parameters(f"{group}.{number}")), 0)
        return x

    ndim, shape = x.ndim - 1, x.shape[1:]
    phases = {at: (slice(None), *(slice(a, None, 2) for a in at)) for at in itertools.product((0, 1), repeat=ndim)}
    weight, bias = parameters("down")
    x = sum(np.tensordot(weight[:, :, *at], x[phase], 1) for at, phase in phases.items())
    x = residuals(np.maximum(x + bias.reshape(-1, *[1] * ndim), 0), "before")
    if f"{prefix}inner.up.bias" in arrays:
        x = x + slow_level(arrays, x, f"{prefix}inner.")
    x = residuals(x, "after")
    weight, bias = parameters("up")
    result = np.empty((len(bias), *shape))
    for at, phase in phases.items():
        result[phase] = np.tensordot(weight[:, :, *at].T, x, 1) + bias.reshape(-1, *[1] * ndim)
    return result


@pytest.mark.parametrize("shape", [(1, 1), (5, 7), (16, 3), (1, 4, 2), (3, 5, 6)])
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("outputs", [1, 4, 6])
def test_a_convolution_equals_scipys(shape, size, outputs):
    random = np.random.default_rng(0)
    x, weight, bias = (random.normal(size=s) for s in ((3, *shape), (outputs, 3, *[size] * len(shape)), outputs))
    np.testing.assert_allclose(Convolution(weight, bias)(x), correlate(x, weight, bias), atol=1e-4)


def test_a_convolution_rounds_each_product_and_sum_in_order():
    random = np.random.default_rng(1)
    x, weight = random.standard_normal((40, 5, 9), np.float32), random.standard_normal((1, 40, 1, 1), np.float32)
    expected = np.zeros((5, 9), np.float32)
    for factor, plane in zip(weight.ravel(), x, strict=True):
        expected += factor * plane
    np.testing.assert_array_equal(Convolution(weight, np.zeros(1))(x)[0], expected)


@pytest.mark.parametrize("shape", [(16, 32), (8, 8, 16)])
def test_the_shipped_network_equals_a_slow_one(shape):
    with np.load(Path(learned.__file__).with_name(f"weights_{len(shape)}d.npz"), allow_pickle=False) as file:
        arrays = dict(file)
    x = np.random.default_rng(2).standard_normal((FEATURES, *shape), np.float32)
    np.testing.assert_allclose(trained(len(shape))(x), slow_level(arrays, x.astype(float)), atol=1e-3)


def test_resampling_averages_down_and_interpolates_up():
    values = np.random.default_rng(3).random((2, 12, 6))
    np.testing.assert_allclose(resample(values, (4, 3)), values.reshape(2, 4, 3, 3, 2).mean(axis=(2, 4)), atol=1e-6)
    larger = ndi.zoom(values, (1, 2.5, 1.5), order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(resample(values, (30, 9)), larger, atol=1e-6)
    np.testing.assert_allclose(resample([[0, 3, 6]] * np.ones((1, 1)), (2, 2)), [[1, 5], [1, 5]], atol=1e-6)


def test_spreading_puts_a_bell_on_each_value():
    point = np.zeros((9, 20))
    point[1, 12] = 2
    rows, columns = np.indices(point.shape)
    np.testing.assert_allclose(
        spread(point, 1.5), 2 * np.exp(-((rows - 1) ** 2 + (columns - 12) ** 2) / 4.5), atol=0.01
    )


@pytest.mark.parametrize("channels", [1, 2, 5])
def test_features_ignore_each_channels_gain_and_offset(channels):
    random = np.random.default_rng(4)
    image = random.standard_normal((channels, *GRID[2]), np.float32) * 0.3
    image[:, 20:50, 30:60] += random.uniform(1, 2, (channels, 1, 1))
    gain, offset = random.uniform(0.1, 50, (2, channels, 1, 1)).astype(np.float32)
    np.testing.assert_allclose(describe(image * gain + offset).looks[:2], describe(image).looks[:2], atol=0.01)


@pytest.mark.parametrize("previous", [None, 0, 1])
def test_features_of_a_constant_image_are_finite(previous):
    picture, grid = describe(np.ones((3, *GRID[2]), np.float32)), GRID[2]
    guess = None if previous is None else np.full(grid, previous, np.float32)
    assert np.isfinite(inputs(picture, np.ones(grid, np.float32), np.zeros((2, *grid), bool), guess)).all()
