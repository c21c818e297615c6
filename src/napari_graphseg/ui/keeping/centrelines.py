"""The Vectors layer that shows an image's trees, and their way to and from SWC."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from napari.layers import Vectors
from napari.utils.colormaps.standardize_color import transform_color

from ...errors import InputError
from ...grid import Array
from ...io.swc import MICROMETRE, VOXEL, Swc, Tree
from ..layers.axes import Role
from ..layers.own_layers import CENTRELINE_COLOUR, GROWING_COLOUR, TRACINGS, Use, no_vectors
from ..layers.source import Frame, Source
from ..workspace import Workspace

SWC = "graphseg_swc"  # The key in a layer's metadata under which napari's writer finds what is shown.
MICROMETRES = {MICROMETRE: 1.0, "nm": 1e-3, "mm": 1e3}
LEAST_INSIDE = 0.5  # The share of a file's nodes that must lie in the image.
NEARLY_ALL = 0.98


class Coordinates(StrEnum):
    AUTOMATIC = "automatic"
    PHYSICAL = "physical units"
    VOXELS = "voxels"


@dataclass(frozen=True, eq=False)
class Tracing:
    """A tree in voxels of the full image, so that it follows a corrected spacing, and its id among the objects."""

    tree: Tree
    label: int | None = None


def tracings_in(layer: Vectors | None) -> tuple[Tracing, ...]:
    """The accepted trees. They are kept with the layer, which outlives the widget."""
    return () if layer is None else layer.metadata.get(TRACINGS, ())


def recall(workspace: Workspace, trees: Mapping[int, Sequence[Tree]]) -> None:
    """Show these trees for these objects, in place of those that they had."""
    before = tracings_in(workspace.find(Use.CENTRELINES))
    kept = [tracing for tracing in before if tracing.label not in trees]
    new = [Tracing(tree, id) for id, own in trees.items() for tree in own]
    if new or len(kept) < len(before):
        layer, source = workspace.layer(Use.CENTRELINES), workspace.source()
        layer.metadata[TRACINGS] = (*kept, *new)
        draw(layer, source, [t.tree for t in tracings_in(layer) if fits(t.tree, source)], is_growing=False)


def fits(tree: Tree, source: Source) -> bool:
    """Whether the image's axes still have the roles under which the tree was traced."""
    return (tree.points.shape[1], len(tree.frame)) == (len(source.spatial_shape), len(source.axes(Role.TIME)))


def draw(layer: Vectors, source: Source, trees: Sequence[Tree], is_growing: bool) -> None:
    """`is_growing` says that the last tree is not accepted yet."""
    if not trees and SWC not in layer.metadata:
        return
    parts = [vectors_of(tree, source) for tree in trees]
    is_empty = not any(map(len, parts))
    layer.data = no_vectors(layer.ndim) if is_empty else np.concatenate(parts)
    if not is_empty:
        is_new = np.arange(len(layer.data)) >= len(layer.data) - is_growing * len(parts[-1])
        layer.edge_color = transform_color([CENTRELINE_COLOUR, GROWING_COLOUR])[is_new * 1]
    layer.metadata[SWC] = to_swc(trees, source)


def vectors_of(tree: Tree, source: Source) -> Array:
    starts, ends = (source.embed(tree.frame, tree.points[nodes]) for nodes in tree.edges.T)
    return np.stack([starts, ends - starts], axis=1)


def to_level(tree: Tree, source: Source) -> Tree:
    """From voxels of the full image to the unit of the spacing, measured from the level's first voxel."""
    return replace(tree, points=tree.points - _first_voxel(source)).scaled(source.full_spacing)


def from_level(tree: Tree, source: Source, frame: Frame) -> Tree:
    tree = tree.scaled(1 / source.full_spacing)
    return replace(tree, points=tree.points + _first_voxel(source), frame=frame)


def describe(trees: Sequence[Tree], source: Source) -> str:
    spacing, unit = source.full_spacing, source.unit_name
    lengths, radii = np.transpose([(tree.length, tree.mean_radius) for tree in (t.scaled(spacing) for t in trees)])
    radius = np.average(radii, weights=lengths if lengths.any() else None)
    return f"length {_figure(lengths.sum())} {unit}, mean radius {_figure(radius)} {unit}"


def to_swc(trees: Sequence[Tree], source: Source) -> Swc:
    """Measured from the image's first voxel, in micrometres if the image has a unit of length."""
    size = source.full_spacing * (source.micrometres or 1)
    unit = MICROMETRE if source.micrometres else VOXEL if (size == 1).all() else None
    return Swc([tree.scaled(size) for tree in trees], unit, tuple(size.tolist()))


def from_swc(swc: Swc, source: Source, frame: Frame, coordinates: Coordinates) -> tuple[list[Tree], Coordinates]:
    """The trees in voxels, and how the file was read. Trees that name no frame go to `frame`."""
    ndim, times = len(source.spatial_shape), [source.shape[axis] for axis in source.axes(Role.TIME)]
    trees = [replace(t, points=t.points[:, -ndim:], frame=t.frame or frame) for t in swc.trees]
    for tree in trees:
        if len(tree.frame) != len(times) or np.greater_equal(tree.frame, times).any():
            raise InputError(f"The file has a tree in frame {', '.join(map(str, tree.frame))}, which this image lacks.")
    points = np.concatenate([tree.points for tree in trees])
    shape = np.array(source.image.level_shapes[0])[source.axes(Role.SPACE)]

    def inside(reading: Coordinates) -> float:
        voxels = points / _voxel_size(swc, source, reading)
        return float(((voxels >= -1) & (voxels <= shape)).all(axis=1).mean())

    if coordinates is Coordinates.AUTOMATIC:
        is_physical = swc.unit != VOXEL
        if swc.unit is None and swc.voxel_size is None:
            is_physical = inside(Coordinates.PHYSICAL) >= NEARLY_ALL * inside(Coordinates.VOXELS)
            is_physical &= source.unit_name != "px"
        coordinates = Coordinates.PHYSICAL if is_physical else Coordinates.VOXELS
    if inside(coordinates) < LEAST_INSIDE:
        raise InputError(
            f"Read in {coordinates}, most of that file lies outside this image. Check the spacing under Axes, "
            "or open it with File ▸ Open to see it on its own."
        )
    return [tree.scaled(1 / _voxel_size(swc, source, coordinates)) for tree in trees], coordinates


def _voxel_size(swc: Swc, source: Source, coordinates: Coordinates) -> Array:
    """A voxel of the full image in the file's unit."""
    spacing = source.full_spacing
    if coordinates is Coordinates.VOXELS:
        return np.ones(len(spacing))
    if source.micrometres and swc.unit in MICROMETRES:
        return spacing * source.micrometres / MICROMETRES[swc.unit]
    if swc.voxel_size is not None:
        return np.array(swc.voxel_size[-len(spacing) :])
    if swc.unit in MICROMETRES and source.unit_name == "px":
        raise InputError(
            f"That file is in {swc.unit}, but the image has no spacing. Enter it in {swc.unit} under Axes."
        )
    return spacing * (source.micrometres or 1)


def _first_voxel(source: Source) -> Array:
    return np.asarray((source.coarseness[source.axes(Role.SPACE)] - 1) / 2)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}" if value >= 100 else f"{value:.3g}"
