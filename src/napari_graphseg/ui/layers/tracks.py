"""napari's Tracks layer for a lineage."""

import numpy as np
from napari.layers import Labels, Tracks

from ...grid import Array
from ...io.tracks.lineage import Lineage
from .axes import Role
from .geometry import placement
from .own_layers import TAG, Use
from .source import Source

TAIL = 8  # Frames.


def can_show_tracks(source: Source) -> bool:
    """The layer takes the first axis for time, and at most three more."""
    return source.axes(Role.TIME) == [0] and len(source.roles) <= 4


def track_points(source: Source, centres: dict[tuple[int, int], Array]) -> Array:
    """A row for each id and time point: the id, and the centroid on all of the layer's axes."""
    keys = sorted(centres)
    points = np.zeros((len(keys), 1 + len(source.roles)))
    points[:, :2] = keys
    points[:, np.add(source.axes(Role.SPACE), 1)] = [centres[key] for key in keys]
    return points


def build_tracks(source: Source, points: Array) -> Tracks:
    place = placement(source.image, source.coarseness)
    layer = Tracks(
        points, name=f"{source.image.name} tracks", tail_length=TAIL, blending="translucent_no_depth", **place
    )
    layer.metadata[TAG] = Use.TRACKS.value, layer.unique_id
    return layer


def colour_tracks(layer: Tracks, cells: Labels) -> None:
    """Each line like its cell, unless the annotator has them coloured by something else."""
    if layer.color_by == "track_id":
        layer.track_colors = cells.colormap.map(layer.data[:, 0].astype(cells.dtype))


def empty_tracks(layer: Tracks) -> None:
    """The layer must keep one point, which draws no line."""
    draw_tracks(layer, layer.data[:1], Lineage({}, {}))


def draw_tracks(layer: Tracks, points: Array, lineage: Lineage) -> None:
    if not np.array_equal(layer.data, points):
        layer.graph = {}  # It names ids that the new points may lack.
        layer.data = points
    drawn = set(np.unique(points[:, 0]).tolist())
    layer.graph = {id: [mother] for id, mother in lineage.parents.items() if drawn >= {id, mother}}
