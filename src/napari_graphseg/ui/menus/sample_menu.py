"""File ▸ Open Sample. The real images are among those that scikit-image installs, so nothing is downloaded."""

from skimage import data

from ... import samples
from . import LayerData


def nuclei() -> LayerData:
    return _generated(samples.touching_nuclei())


def neurite() -> LayerData:
    return _generated(samples.branching_neurite())


def timelapse() -> LayerData:
    sample = samples.moving_cells()
    geometry = {"scale": (1, *sample.spacing), "units": ("min", "um", "um"), "axis_labels": ("t", "y", "x")}
    return [(sample.image, {"name": sample.name, **geometry}, "image")]


def cell() -> LayerData:
    return [(data.cell(), {"name": "cell", "scale": (0.107, 0.107), "units": "um"}, "image")]


def colon() -> LayerData:
    return [(data.immunohistochemistry(), {"name": "colon glands", "rgb": True}, "image")]


def retina() -> LayerData:
    return [(data.retina(), {"name": "retina", "rgb": True}, "image")]


def coins() -> LayerData:
    return [(data.coins(), {"name": "coins"}, "image")]


def _generated(sample: samples.Sample) -> LayerData:
    axes = tuple("zyx"[-sample.image.ndim :])
    return [(sample.image, {"name": sample.name, "scale": sample.spacing, "units": "um", "axis_labels": axes}, "image")]
