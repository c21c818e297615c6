"""Taking the objects of one station from a Labels layer of the annotator's, which stays as it is."""

from collections.abc import Hashable

import numpy as np
from napari.layers import Labels, Layer

from ...errors import InputError
from ...grid import Array
from ...io.project import Inferred, Station
from ...io.project.inferred import COPIED, digest_of
from ..keeping.ledger import Change, Ledger
from ..layers.axes import Role
from .course import Course, moves_between, places_in


def axes_of(layer: Layer, course: Course) -> list[int] | None:
    """The image's axes that a layer has: all, all but the channels, or those of one frame or slice. None for others."""
    if not isinstance(layer, Labels) or layer.multiscale:
        return None
    source, space = course.source, course.source.axes(Role.SPACE)
    every = list(range(len(source.roles)))
    forms = every, sorted(space + source.axes(Role.TIME)), space, [axis for axis in space if axis != course.axis]
    return next((axes for axes in forms if layer.data.shape == tuple(source.shape[axis] for axis in axes)), None)


class Copier:
    """A label keeps its number if no other object has that, and is the same object when it is copied again."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._ids: dict[tuple[Hashable, int], int] = {}

    def copy(self, layer: Labels, course: Course, before: Array) -> tuple[set[int], Change]:
        """The ids, and what puts them into the start, whose labels are `before`. Hand-made voxels there are kept."""
        station, known = course.station(course.start), self.ledger.origins()
        given = _read(layer, course).reshape(before.shape)
        if given.min() < 0:
            raise InputError(f"“{layer.name}” has negative labels. Give objects the labels 1 and up.")
        labels = np.unique(given[given != 0]).tolist()
        ids, there = self._ids_for(layer, labels), places_in(before, station, course.shape)
        is_fixed = {
            id: (origin := known.get((id, station))) is None or origin.digest != digest_of(own)
            for id, own in there.items()
        }
        free = [id for id in ids if not is_fixed.get(id)]
        numbered = np.array([0, *ids], np.int64)[np.searchsorted([0, *labels], given)]
        kept = np.where(np.isin(before, free), 0, before.astype(np.int64))
        after = np.where(kept != 0, kept, numbered * np.isin(numbered, free))
        places = places_in(after, station, course.shape)
        origins: dict[tuple[int, Station], Inferred | None] = {
            (id, station): Inferred(COPIED, digest_of(places[id])) for id in free if id in places
        }
        moves = moves_between(before, after, station, course.source, course.shape)
        return set(ids) & places.keys(), Change(moves, {}, origins, is_in_history=False)

    def _ids_for(self, layer: Labels, labels: list[int]) -> list[int]:
        ledger = self.ledger
        ledger.write()  # Which ids are taken is read from the project.
        fresh = max([ledger.fresh_id(), *(id + 1 for id in (*labels, *self._ids.values()))])
        taken, origins = set(self._ids.values()), ledger.origins()
        copies = {id for (id, _), origin in origins.items() if origin.method == COPIED}
        for label in labels:
            id = self._ids.get((layer.unique_id, label))
            if id is not None and (id in copies or ledger.record(id) is None):
                continue
            if label not in taken and ledger.record(label) is None:
                self._ids[layer.unique_id, label] = label
            else:
                self._ids[layer.unique_id, label], fresh = fresh, fresh + 1
        return [self._ids[layer.unique_id, label] for label in labels]


def _read(layer: Labels, course: Course) -> Array:
    if (axes := axes_of(layer, course)) is None:
        raise InputError(f"“{layer.name}” has neither the image's shape nor a {course.noun}'s. Choose another layer.")
    roles, place = course.source.roles, course.place
    key = tuple(place[axis] if roles[axis] is Role.TIME or axis == course.axis else slice(None) for axis in axes)
    left = [axis for axis, part in zip(axes, key, strict=True) if isinstance(part, slice)]
    channels = tuple(at for at, axis in enumerate(left) if roles[axis] is Role.CHANNEL)
    labels: Array = np.asarray(layer.data[key]).max(axis=channels)
    return labels
