"""What the filament network is taught and tested on: windows along accepted filaments.

Labels tell only of a filament and a band round it. Elsewhere the network is held to the shipped one's answer.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage as ndi
from scipy.spatial import KDTree
from scipy.special import expit
from skimage.graph import MCP_Geometric

from ..grid import Array, corners, extent, region_around
from ..learned.network import UNet
from ..learned.resample import resample
from ..learned.tuning import TrainingSample
from ..monitor import Monitor
from ..terms.marks import local
from ..terms.volume import Volume
from ..tracing.evidence import HALO, TILE, Evidence, filament_network
from ..tracing.features import CENTRE, MASK, ORIENTATION, RADIUS, features
from ..tracing.profile import examine
from ..tracing.skeleton import skeletonise
from ..tracing.tracer import trace_with
from .examples import ExampleObject
from .task import TuningTask

LESSONS, RATE = {2: 600, 3: 240}, {2: 4e-4, 3: 4e-4}
SLENDERNESS = 40  # radii that an object must span, to be taken for a filament
APART = 24  # finest voxels between the middles of windows, at least
SHIFT = 8  # bins by which a window may move in the plane
BAND = 3.0  # bins round a mask that are taken for background, unless the shipped network sees another filament there
INVERTED_SHARE = 0.1  # of lessons; they keep the network from taking dark filaments for bright ones
INSIDE, ELSEWHERE = 2.0, 0.5  # the weights of a filament's voxel and of one without a label, beside the band's
ANGLES = np.radians([0, 45, 90, 135]).reshape(-1, 1, 1)


class _Subject(NamedTuple):
    """`maps` are the brightness, the wanted CENTRE and MASK, and where those are known; thickest axis first."""

    specimen: ExampleObject
    voxel: Array
    maps: Array
    spacing: Array


def given_centreline(specimen: ExampleObject) -> Array:
    """The voxels of its example's centrelines that lie in the object."""
    points = local(specimen.example.centrelines, specimen.bounds)
    inside: Array = points[specimen.mask()[tuple(points.T)]] + corners(specimen.bounds)[0]
    return inside


def is_thin(specimen: ExampleObject) -> bool:
    mask, spacing = np.pad(specimen.mask(), 1), specimen.example.volume.spacing
    surface = sum(np.count_nonzero(np.diff(mask, axis=axis)) / step for axis, step in enumerate(spacing))
    radius = (mask.ndim - 1) * np.count_nonzero(mask) / surface * (4 / math.pi)  # faces overstate a round surface
    return bool(np.linalg.norm(extent(specimen.bounds) * spacing) > SLENDERNESS * radius)


def _subjects(specimen: ExampleObject) -> Iterator[_Subject]:
    """Windows along the filament, each as far as can be from those before it."""
    volume, line = specimen.example.volume, given_centreline(specimen)
    if not len(line):
        points = np.concatenate([tree.points for tree in skeletonise(specimen.mask(), volume.spacing)])
        line = np.rint(points / volume.spacing).astype(int) + corners(specimen.bounds)[0]
        line = line.clip(0, np.subtract(volume.shape, 1))
    evidence = examine(volume, line[len(line) // 8 : len(line) - len(line) // 8])[0]
    nodes, middle, distances = KDTree(evidence.image.to_bins(line)), line[len(line) // 2], np.full(len(line), np.inf)
    while distances.max() >= APART:
        yield _Subject(
            specimen, middle, _maps(specimen, evidence, nodes, middle), evidence.image.spacing[evidence.image.axes]
        )
        distances = np.minimum(distances, np.linalg.norm((line - middle) * volume.spacing, axis=1))
        middle = line[distances.argmax()]


def _window(ndim: int) -> Array:
    size: Array = np.add(TILE[ndim], 2 * np.array(HALO[ndim]))
    return size


def _maps(specimen: ExampleObject, evidence: Evidence, nodes: KDTree, middle: Array) -> Array:
    image = evidence.image
    size = image.in_image_order(tuple(_window(image.ndim) + [0, 2 * SHIFT, 2 * SHIFT][-image.ndim :]))
    values, start = image.window(middle // image.factors - size // 2, size)
    region = tuple(map(slice, (start * image.factors).tolist(), ((start + size) * image.factors).tolist()))
    labels = specimen.example.labels_in(region)
    mask, spacing = resample(labels == specimen.label, size.tolist()), image.spacing / image.spacing.min()
    bins = np.argwhere(np.ones(size, bool))
    distance = nodes.query(bins + start, distance_upper_bound=2 * BAND)[0].reshape(size)
    radius = mask.sum() / max(1, np.count_nonzero(distance < 0.6)) / 2 if image.ndim == 2 else 1
    centre = np.exp(-0.5 * (distance / max(0.55, 0.25 * radius) - 0.55).clip(0, 10) ** 2)
    is_known = ndi.distance_transform_edt(mask == 0, np.minimum(spacing, BAND)) <= BAND
    is_known &= resample((labels != 0) & (labels != specimen.label), size.tolist()) == 0
    is_known[tuple(bins[(bins + start >= image.shape).any(axis=1)].T)] = False
    brightness = np.einsum("c,c...->...", evidence.weights, values)
    return np.stack([brightness, centre, mask, is_known]).transpose(0, *1 + image.axes)


def _shown(rng: Generator, subject: _Subject) -> Array:
    """A window of the maps, moved and mirrored."""
    ndim = subject.maps.ndim - 1
    start = rng.integers(subject.maps.shape[1:] - _window(ndim) + 1)
    maps = subject.maps[:, *region_around(start, start + _window(ndim), 0, subject.maps.shape[1:])]
    maps = np.flip(maps, tuple(axis for axis in range(-ndim, 0) if rng.random() < 0.5))
    return maps.swapaxes(-1, -1 - int(rng.integers(2)))


def _is_labelled(maps: Array, shipped: Array) -> Array:
    """The filament and its band, less what may be a branch or a crossing that has no label."""
    _, _, mask, is_known = maps
    is_other = (shipped[CENTRE] > 0) & ~ndi.maximum_filter(mask > 0, 3)
    is_labelled: Array = (is_known > 0) & ((mask > 0) | ~ndi.maximum_filter(is_other, 5))
    return is_labelled


def _orientations(centre: Array) -> Array:
    """The wanted ORIENTATION channels, from the structure tensor of the centreline."""
    dy, dx = np.gradient(centre)
    yy, xx, xy = (ndi.gaussian_filter(product, 1.5) for product in (dy * dy, dx * dx, dx * dy))
    aligned = 0.5 + ((yy - xx) * np.cos(2 * ANGLES) - 2 * xy * np.sin(2 * ANGLES)) / (2 * (xx + yy) + 1e-9)
    wanted: Array = ((aligned - 0.6) / 0.2).clip(0, 1)
    return wanted


def _lesson(rng: Generator, subject: _Subject) -> TrainingSample:
    maps, is_inverted = _shown(rng, subject), rng.random() < INVERTED_SHARE
    brightness, centre, mask, _ = maps
    inputs = features(-brightness if is_inverted else brightness)
    shipped = filament_network(centre.ndim)(inputs)
    is_labelled = _is_labelled(maps, shipped) & (not is_inverted)
    wanted, weights = expit(shipped), np.empty_like(shipped)
    wanted[CENTRE][is_labelled], wanted[MASK][is_labelled] = centre[is_labelled], mask[is_labelled]
    weights[[CENTRE, MASK]] = np.where(is_labelled, 1 + (INSIDE - 1) * mask, ELSEWHERE)
    weights[RADIUS:] = 0.2 * wanted[CENTRE]
    if centre.ndim == 2:
        wanted[ORIENTATION] = np.where(is_labelled & (centre > 0.5), _orientations(centre), wanted[ORIENTATION])

    def gradient_of_loss(answer: Array) -> Array:
        errors = expit(answer.clip(-20, 20)) - wanted
        errors[RADIUS] = (answer[RADIUS] - shipped[RADIUS]).clip(-1, 1)
        gradient: Array = errors * weights / (0.03 * centre.size)
        return gradient

    return TrainingSample(inputs, gradient_of_loss)


def _lessons(rng: Generator, subjects: Iterator[_Subject]) -> Iterator[TrainingSample]:
    return (_lesson(rng, subject) for subject in subjects)


def _scores(rng: Generator, subject: _Subject, networks: Sequence[UNet]) -> list[float]:
    """The Dice of each network's trace between two far points of the centreline, with the filament between them."""
    brightness, centre, mask, _ = subject.maps
    is_line = centre >= min(0.9, centre.max())
    points = np.argwhere(is_line)
    end, paths = (
        points[rng.integers(len(points))],
        MCP_Geometric(np.where(ndi.maximum_filter(is_line, 3), 2 - centre, -1)),
    )
    for _ in range(2):
        lengths = np.nan_to_num(paths.find_costs([end])[0][is_line], posinf=-1)
        end = points[lengths.argmax()]
    route, voxels = np.array(paths.traceback(end)), np.argwhere(mask >= 0.5)
    nearest = points[KDTree(points).query(voxels)[1]]
    wanted = np.zeros(mask.shape, bool)
    wanted[tuple(voxels[KDTree(route).query(nearest)[0] < 1.5].T)] = True
    volume = Volume(brightness, subject.spacing)
    found = (trace_with(network, volume, route[[0, -1]], Monitor()).mask for network in networks)
    return [float(2 * (own & wanted).sum() / (own.sum() + wanted.sum())) for own in found]


TRACES = TuningTask("traces", filament_network, _subjects, _lessons, _scores, LESSONS, RATE)
