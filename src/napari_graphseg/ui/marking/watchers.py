"""Reading marks from one layer, and putting them back or taking them away."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Layer

from ...grid import Array
from ..connections import Connections
from ..layers.canvases import voxels_painted
from .marks import BACKGROUND, OBJECT, Mark


class Item(NamedTuple):
    """A mark as its layer holds it."""

    kind: str
    label: int
    data: Array
    value: int = 0


class Watcher:
    """Tells `on_change` which items have come and which keys have gone, whenever a gesture ends."""

    def __init__(
        self, layer: Layer, label: int, on_change: Callable[["Watcher", dict[Hashable, Item], set[Hashable]], None]
    ) -> None:
        self.layer, self.label = layer, label
        self.discard_next = False  # Set when a click was already dealt with, but napari will still draw something.
        self._on_change = on_change
        self._seen: set[Hashable] = set()
        self._muted = False
        self._connections = Connections()
        self._listen()

    def close(self) -> None:
        self._connections.close()

    def sync(self, _: object = None) -> None:
        if self._muted:
            return
        items = self._keyed()
        come = {key: item for key, item in items.items() if key not in self._seen}
        gone, self._seen = self._seen - items.keys(), set(items)
        if come and self.discard_next:
            self.discard_next = False
            self.remove(set(come))
        elif come or gone:
            self._on_change(self, come, gone)

    def remove(self, keys: set[Hashable]) -> None:
        if indices := [index for index, key in enumerate(self._keyed()) if key in keys]:
            with self._editing():
                self._delete(indices)

    def restore(self, marks: Sequence[Mark]) -> None:
        present = self._keyed()
        with self._editing():
            for mark in marks:
                if mark.key not in present:
                    self.draw(Item(mark.kind, mark.label, mark.data, mark.value))

    def draw(self, item: Item) -> None:
        raise NotImplementedError

    def _items(self) -> list[Item]:
        raise NotImplementedError

    def _delete(self, indices: list[int]) -> None:
        self.layer.remove(indices)

    def _listen(self) -> None:
        self._connections.add(self.layer.events.data, self._on_data)

    def _on_data(self, event: Any) -> None:
        if event.action in ("added", "changed", "removed"):
            self.sync()

    def _keyed(self) -> dict[Hashable, Item]:
        """Layers give their items no identity, so an item is known by its looks, and twins by their turn."""
        turns: Counter[Hashable] = Counter()
        keyed: dict[Hashable, Item] = {}
        for item in self._items():
            looks = item.kind, item.value, hash(item.data.tobytes())
            turns[looks] += 1
            keyed[looks, turns[looks]] = item
        return keyed

    @contextmanager
    def _editing(self) -> Iterator[None]:
        self._muted = True
        try:
            yield
        finally:
            self._muted = False
            self._seen = set(self._keyed())


class ShapesWatcher(Watcher):
    def draw(self, item: Item) -> None:
        self.layer.add([item.data], shape_type=item.kind)

    def _items(self) -> list[Item]:
        shapes = zip(self.layer.shape_type, self.layer.data, strict=True)
        return [Item(kind, self.label, np.array(vertices, float)) for kind, vertices in shapes]


class PointsWatcher(Watcher):
    def draw(self, item: Item) -> None:
        self.layer.add(item.data)

    def _items(self) -> list[Item]:
        return [Item("click", self.label, np.array([point], float)) for point in self.layer.data]


class CorrectionsWatcher(Watcher):
    """Strokes on a layer that the plugin paints over: painting says object, and erasing background."""

    def draw(self, item: Item) -> None:
        self._strokes.append(item)

    def _listen(self) -> None:
        self._strokes: list[Item] = []
        self._connections.add(self.layer.events.paint, self._on_paint)

    def _items(self) -> list[Item]:
        return self._strokes

    def _delete(self, indices: list[int]) -> None:
        self._strokes = [stroke for index, stroke in enumerate(self._items()) if index not in indices]

    def _on_paint(self, event: Any) -> None:
        voxels, values = zip(*map(voxels_painted, event.value), strict=True)
        self._note(np.concatenate(voxels), np.concatenate(values))
        self.sync()

    def _note(self, voxels: Array, values: Array) -> None:
        for value in np.unique(values).tolist():
            self._strokes.append(Item("stroke", self._label_of(value), voxels[values == value], value))

    def _label_of(self, value: int) -> int:
        return OBJECT if value else BACKGROUND


class StrokesWatcher(CorrectionsWatcher):
    """Label 1 says object and any other background. A stroke counts where the layer still shows it."""

    def read_all(self) -> None:
        """Take in what was painted before the layer was watched."""
        data = np.asarray(self.layer.data)
        self._note(np.argwhere(data), data[data != 0])

    def draw(self, item: Item) -> None:
        self._strokes = [*self._items(), item]  # Erased strokes go, or this paint would bring them back too.
        self._paint(item.data, item.value)

    def _listen(self) -> None:
        super()._listen()
        # napari's own undo tells of nothing else, and `data_setitem` reports its paint before it writes.
        self._connections.add(self.layer.events.set_data, self.sync)

    def _on_paint(self, event: Any) -> None:
        for voxels, values in map(voxels_painted, event.value):
            self.layer.data[tuple(voxels.T)] = values
        super()._on_paint(event)

    def _items(self) -> list[Item]:
        shown = (
            stroke._replace(data=stroke.data[self.layer.data[tuple(stroke.data.T)] == stroke.value])
            for stroke in self._strokes
            if stroke.value
        )
        return [stroke for stroke in shown if len(stroke.data)]

    def _delete(self, indices: list[int]) -> None:
        items = self._items()
        super()._delete(indices)
        for index in indices:
            self._paint(items[index].data, 0)

    def _paint(self, voxels: Array, value: int) -> None:
        self.layer.data[tuple(voxels.T)] = value
        self.layer.refresh(extent=False)

    def _label_of(self, value: int) -> int:
        return OBJECT if value == 1 else BACKGROUND
