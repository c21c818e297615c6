"""What a project should hold, as plain arrays and dicts, for state machines to compare against."""

import csv
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import tifffile
from scipy import ndimage as ndi

from napari_graphseg.io.project import Mask


def square(y, x, side=4):
    return Mask.of_crop(np.s_[y : y + side, x : x + side], np.ones((side, side)))


@dataclass
class State:
    labels: np.ndarray  # (label set, frame, *space)
    objects: dict  # The name and the class value of each id that was ever used.
    marks: tuple = ()  # Their uids.


class Annotation:
    """The commands of `Project`. Masks are dense, and a frame is one index. Call them inside `step` or `foreign`."""

    def __init__(self, sets, frames, shape):
        self.state = State(np.zeros((sets, frames, *shape), np.int64), {})
        self.done, self.undone = [], []

    @property
    def labels(self):
        return self.state.labels

    @property
    def ids(self):
        return np.unique(self.labels[self.labels > 0]).tolist()

    @property
    def next_id(self):
        return max(self.state.objects, default=0) + 1

    def set_of(self, id):
        return int(np.argwhere(self.labels == id)[0, 0])

    def first_frame(self, id):
        """The labels of the first frame that holds the object, in its set."""
        return self.labels[tuple(np.argwhere(self.labels == id)[0, :2])]

    # History

    @contextmanager
    def step(self):
        """What changes inside is one step of the history, unless nothing does."""
        before = deepcopy(self.state)
        yield
        now = self.state
        if (before.labels != now.labels).any() or (before.objects, before.marks) != (now.objects, now.marks):
            self.done.append((before, deepcopy(now)))
            self.undone.clear()

    @contextmanager
    def foreign(self):
        """What another program adds inside is in no step."""
        yield
        self.undone.clear()

    def undo(self):
        self._revert(self.done, self.undone)

    def redo(self):
        self._revert(self.undone, self.done)

    def reopen(self):
        self.done, self.undone = [], []

    def _revert(self, source, target):
        (before, after), now = source.pop(), deepcopy(self.state)
        np.copyto(self.labels, before.labels, where=now.labels == after.labels)
        for id in before.objects.keys() | after.objects.keys():
            if id not in before.objects:
                del self.state.objects[id]
            elif before.objects[id] != after.objects.get(id):
                self.state.objects[id] = before.objects[id]
        if before.marks != after.marks:
            self.state.marks = before.marks
        target.append((now, deepcopy(self.state)))

    # Commands

    def accept(self, mask, frame=0, label_set=0, value=0):
        """The new id, or None if no voxel is free."""
        free = mask & (self.labels[label_set, frame] == 0)
        if not free.any():
            return None
        self.labels[label_set, frame][free] = id = self.next_id
        self.state.objects[id] = "", value
        return id

    def paint(self, mask, id, frame=0, label_set=0):
        if id in self.ids and self.set_of(id) != label_set:
            id = self.next_id
        self.labels[label_set, frame][mask] = id
        if id:
            self.state.objects.setdefault(id, ("", 0))

    def rename(self, id, name):
        self.state.objects[id] = name, self.state.objects[id][1]

    def classify(self, id, value):
        self.state.objects[id] = self.state.objects[id][0], value

    def delete(self, id):
        self.labels[self.labels == id] = 0
        self.state.objects[id] = "", 0

    def merge(self, id, other):
        self.labels[self.labels == other] = id
        pairs = zip(self.state.objects[id], self.state.objects[other], strict=True)
        self.state.objects[id] = tuple(own or theirs for own, theirs in pairs)
        self.delete(other)

    def split(self, id, part):
        """In the object's first frame. The new id, or None if a part would be empty."""
        labels = self.first_frame(id)
        if part[labels == id].all() or not part[labels == id].any():
            return None
        labels[part & (labels == id)] = new = self.next_id
        self.state.objects[new] = self.state.objects[id]
        return new

    def grow(self, id):
        labels = self.first_frame(id)
        labels[ndi.binary_dilation(labels == id) & (labels == 0)] = id

    def fill_holes(self, id):
        labels = self.first_frame(id)
        labels[ndi.binary_fill_holes(labels == id) & (labels == 0)] = id

    # Checks

    def rows(self):
        """The id, name, class value, frame, voxels and container of each row of the table."""
        rows = []
        for id in self.ids:
            own = self.set_of(id)
            for frame, mask in enumerate(self.labels[own] == id):
                if mask.any():
                    counts = (np.bincount(self.labels[below, frame][mask]) for below in reversed(range(own)))
                    owners = (count.argmax() for count in counts if 2 * count.max() > mask.sum())
                    container = next(map(int, filter(None, owners)), None)
                    rows.append((id, *self.state.objects[id], frame, int(mask.sum()), container))
        return rows

    def check(self, project):
        for label_set, labels in enumerate(self.labels):
            assert np.array_equal(np.reshape(project.labels((), label_set), labels.shape), labels)
        assert project.names() == {id: self.state.objects[id][0] for id in self.ids}
        assert project.class_values() == {id: self.state.objects[id][1] for id in self.ids}
        assert project.next_id == self.next_id
        assert tuple(mark.uid for mark in project.marks("segment")) == self.state.marks

    def check_exports(self, project, folder):
        project.export_table(folder / "table.csv", overwrite=True)
        with (folder / "table.csv").open(encoding="utf-8-sig", newline="") as stream:
            rows = list(csv.DictReader(stream))

        def cells(row):
            numbers = (int(row.get(column) or 0) for column in ("class_value", "time", "voxels"))
            return int(row["id"]), row["name"], *numbers, int(row["container"] or 0) or None

        assert list(map(cells, rows)) == self.rows()
        for label_set, labels in enumerate(self.labels):
            (file,) = project.export_labels(folder / "ids.tif", "id", label_set, overwrite=True)
            assert np.array_equal(tifffile.imread(file).reshape(labels.shape), labels)
        if all(self.state.objects[id][1] for id in self.ids):
            values = np.zeros_like(self.labels[0])
            for id in sorted(self.ids, key=self.set_of):
                values[self.labels[self.set_of(id)] == id] = self.state.objects[id][1]
            (file,) = project.export_labels(folder / "classes.tif", "class", overwrite=True)
            assert np.array_equal(tifffile.imread(file).reshape(values.shape), values)
