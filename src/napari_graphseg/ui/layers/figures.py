"""Lines and dots that are drawn over the canvas at one size in pixels, whatever the zoom, and need no layer."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from napari.components import ViewerModel

from ...grid import Array
from ...io.project import Frame
from ...tracing.tree import Tree
from .axes import Role
from .geometry import affine_of, unit_factors, viewer_to_image
from .navigation import axes_on_show, frame_on_show
from .source import Source

NEARBY_SLICES = 4  # On each side of the one on show.
# None is like the preview's yellow, or one of the styles below.
BRANCH_COLOURS = ("#39ff88", "#2f7bff", "#ff2fd0", "#00b050", "#9d5cff")


class Style(NamedTuple):
    """`size` is in pixels. What `is_everywhere` shows on every slice, and the rest only on those nearby."""

    colour: str
    size: float
    shape: str = "line"  # Or "dashes"; for dots "disc", "ring" or "square".
    is_everywhere: bool = False


ROOT, FORK, TIP = Style("#ffffff", 10, "square"), Style("#ffffff", 5, "disc"), Style("#ffffff", 6, "ring")
LIVE, OTHER_ROUTE = Style("#ffffff", 2, "dashes", True), Style("#00e5ff", 2, "dashes", True)
CHOSEN, PENDING = Style("#ffffff", 3, is_everywhere=True), Style("#ff9d00", 14, "ring", True)
DOUBTFUL, WEAKEST = Style("#ff9d00", 3, is_everywhere=True), Style("#ff2020", 5, is_everywhere=True)
NEARBY = tuple(Style(f"#90{colour[1:]}", 1.5) for colour in BRANCH_COLOURS)


class Figure(NamedTuple):
    """`points` are in voxels of the full image: (n, 2, ndim) for lines, and (n, 1, ndim) for dots."""

    style: Style
    frame: Frame
    points: Array


def path_figure(style: Style, frame: Frame, path: Array) -> Figure:
    return Figure(style, frame, np.stack([path[:-1], path[1:]], axis=1))


def part_figure(style: Style, tree: Tree, nodes: Array) -> Figure:
    """The edges that lead to the nodes which are true in `nodes`."""
    edges = tree.edges
    return Figure(style, tree.frame, tree.points[edges[nodes[edges[:, 1]]]])


def colour_numbers(tree: Tree) -> Array:
    """For each edge, which of `BRANCH_COLOURS` its branch has."""
    numbers: Array = tree.branch_of[tree.edges[:, 1]] % len(BRANCH_COLOURS)
    return numbers


def topology(trees: Sequence[Tree]) -> Iterator[Figure]:
    """Tips, forks and roots. In a volume also the centrelines, which their layer shows in one slice only."""
    for frame in {tree.frame for tree in trees}:
        own = [tree for tree in trees if tree.frame == frame]
        if own[0].points.shape[1] == 3:
            lines = np.concatenate([tree.points[tree.edges] for tree in own])
            numbers = np.concatenate([colour_numbers(tree) for tree in own])
            yield from (Figure(style, frame, lines[numbers == number]) for number, style in enumerate(NEARBY))
        yield Figure(TIP, frame, np.concatenate([tree.points[tree.tips] for tree in own])[:, None])
        yield Figure(FORK, frame, np.concatenate([tree.points[tree.forks] for tree in own])[:, None])
        yield Figure(ROOT, frame, np.array([tree.points[tree.root] for tree in own])[:, None])


def on_canvas(
    figures: Sequence[Figure], viewer: ViewerModel, source: Source, size: tuple[int, int]
) -> Iterator[tuple[Style, Array]]:
    """What is in view of each figure, as pixels down and to the right on a canvas of this height and width."""
    frame, space, shown = frame_on_show(viewer, source), source.axes(Role.SPACE), axes_on_show(viewer, source)
    if len(shown) < min(viewer.dims.ndisplay, len(space)) or viewer.canvas.grid.enabled:
        return
    here = viewer_to_image(viewer.dims.point, viewer, source.image)
    hidden = [at for at in range(len(space)) if at not in shown]
    matrix, shift = _to_camera(viewer, source, here)
    for style, _, points in (figure for figure in figures if figure.frame == frame):
        if hidden and not style.is_everywhere:
            away = points[..., hidden[0]] - here[space[hidden[0]]]
            points = points[(away.min(axis=1) <= NEARBY_SLICES) & (away.max(axis=1) >= -NEARBY_SLICES)]
        elif style in NEARBY:
            continue
        seen = points @ matrix + shift
        if viewer.dims.ndisplay == 3 and (angle := viewer.scene.camera.perspective):
            distance = size[0] / 2 / np.tan(np.radians(angle) / 2)
            seen = seen[(seen[..., 2] > -distance).all(axis=1)]
            seen = seen * distance / (distance + seen[..., 2:])
        pixels = seen[..., :2] + np.divide(size, 2)
        yield style, pixels[((pixels.max(axis=1) >= 0) & (pixels.min(axis=1) <= size)).all(axis=1)]


def _to_camera(viewer: ViewerModel, source: Source, here: Array) -> tuple[Array, Array]:
    """The matrix and shift from the image's space to pixels down, right and away from the middle of the view."""
    image, camera, space = source.image, viewer.scene.camera, source.axes(Role.SPACE)
    matrix, shift = affine_of(image)
    shift = shift + np.delete(here, space) @ np.delete(matrix, space, axis=0)
    world = np.vstack([matrix[space], shift])
    if (units := viewer.layers.units) is not None:
        world = world * unit_factors(image.units, units[-image.ndim :])
    world = np.pad(world, ((0, 0), (viewer.dims.ndim - image.ndim, 0)))[:, list(viewer.dims.displayed)]
    world = np.pad(world, ((0, 0), (3 - world.shape[1], 0)))
    world[-1] -= camera.center
    if viewer.dims.ndisplay == 3:
        down, away = np.negative(camera.up_direction), np.array(camera.view_direction)
        axes = np.array([down, np.cross(down, away) * (1 if camera.handedness == "right" else -1), away])
    else:
        down, right = (1 if way in ("down", "right") else -1 for way in camera.orientation2d)
        axes = np.array([(0, down, 0), (0, 0, right), (0, 0, 0)])
    seen = world @ axes.T * camera.zoom
    return seen[:-1], seen[-1]
