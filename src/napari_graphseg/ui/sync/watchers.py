"""Reading prompts from one layer, and putting them back or taking them away."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Layer
from napari.utils.colormaps.standardize_color import transform_color

from ...grid import Array
from ...io.project.interactive.prompt_kinds import KINDS, OBJECT_CLICKS
from ..connections import Connections
from ..layers.canvases import voxels_painted


class Item(NamedTuple):
    """A mark as its layer holds it. `paint` is the label of a stroke, and `colour` that of a shape's edge."""

    use: str
    kind: str
    data: Array
    paint: int = 0
    colour: str | None = None

    @property
    def looks(self) -> Hashable:
        """Layers give their items no identity, so an item is known by this."""
        return self.use, self.kind, self.paint, hash(np.asarray(self.data, np.float32).tobytes())


class Watcher:
    """Tells `on_change` which items have come and the looks of those that have gone, whenever a gesture ends."""

    def __init__(
        self, layer: Layer, use: str, on_change: Callable[["Watcher", list[Item], list[Hashable]], object]
    ) -> None:
        self.layer, self.use = layer, use
        self.intercept: Callable[[Item], object] | None = None  # Takes the next item, which is then no prompt.
        self._on_change = on_change
        self._seen: Counter[Hashable] = Counter()
        self._muted = False
        self._connections = Connections()
        self._listen()

    def close(self) -> None:
        self._connections.close()

    def holds(self, looks: Hashable) -> bool:
        return self._seen[looks] > 0

    def sync(self, _: object = None) -> None:
        if self._muted:
            return
        items, unmatched, come = self._items(), self._seen, list[Item]()
        self._seen = Counter()
        for item in items:
            self._seen[looks := item.looks] += 1
            if unmatched[looks]:
                unmatched[looks] -= 1
            else:
                come.append(item)
        if come and (intercept := self.intercept) is not None:
            self.intercept = None
            self.remove(item.looks for item in come)
            intercept(come[-1])
        elif come or unmatched.total():
            self._on_change(self, come, list(unmatched.elements()))

    def remove(self, looks: Iterable[Hashable]) -> None:
        unwanted, indices = Counter(looks), []
        for index, item in enumerate(self._items() if unwanted else ()):
            if unwanted[own := item.looks]:
                unwanted[own] -= 1
                indices.append(index)
        if indices:
            with self._editing():
                self._delete(indices)

    def restore(self, items: Sequence[Item]) -> None:
        """Draw these, as no gesture."""
        with self._editing():
            self.draw(items)

    def draw(self, items: Sequence[Item]) -> None:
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

    @contextmanager
    def _editing(self) -> Iterator[None]:
        self._muted = True
        try:
            yield
        finally:
            self._muted = False
            self._seen = Counter(item.looks for item in self._items())


class ShapesWatcher(Watcher):
    def draw(self, items: Sequence[Item]) -> None:
        edges = [item.colour or self.layer.current_edge_color for item in items]
        self.layer.add([item.data for item in items], shape_type=[item.kind for item in items], edge_color=edges)

    def _items(self) -> list[Item]:
        shapes = zip(self.layer.shape_type, self.layer.data, strict=True)
        return [Item(self.use, kind, np.array(vertices, float)) for kind, vertices in shapes]


class PointsWatcher(Watcher):
    def draw(self, items: Sequence[Item]) -> None:
        self.layer.add(np.concatenate([item.data for item in items]))

    def _items(self) -> list[Item]:
        return [Item(self.use, "click", point[None]) for point in np.array(self.layer.data, float)]


class ClicksWatcher(PointsWatcher):
    """The plugin's one layer for every kind of click, each of which has its colour."""

    def arm(self, use: str) -> None:
        """The next points are of this kind."""
        self.layer.selected_data = set()  # They would take the colour too.
        self.layer.current_face_color = KINDS[use].colour

    def draw(self, items: Sequence[Item]) -> None:
        layer, was_muted, armed = self.layer, self._muted, self.layer.current_face_color
        self._muted = True
        self.arm(items[0].use)
        super().draw(items)
        if len({item.use for item in items}) > 1:
            colours = layer.face_color.copy()
            colours[-len(items) :] = [_COLOURS[item.use] for item in items]
            layer.face_color = colours
        layer.selected_data = set()
        layer.current_face_color = armed
        self._muted = was_muted
        self.sync()

    def _items(self) -> list[Item]:
        uses = [_USES.get(tuple(colour), OBJECT_CLICKS.name) for colour in _bytes(self.layer.face_color).tolist()]
        return [item._replace(use=use) for item, use in zip(super()._items(), uses, strict=False)]


class CorrectionsWatcher(Watcher):
    """Strokes on a layer that the plugin paints over: painting says object, and erasing background."""

    def draw(self, items: Sequence[Item]) -> None:
        self._strokes += items

    def value_of(self, paint: int) -> int:
        """That of the mark which a stroke with this label makes."""
        return paint

    def paint_for(self, value: int) -> int:
        return value

    def _listen(self) -> None:
        self._strokes: list[Item] = []
        self._connections.add(self.layer.events.paint, self._on_paint)

    def _items(self) -> list[Item]:
        return self._strokes

    def _delete(self, indices: list[int]) -> None:
        gone = set(indices)
        self._strokes = [stroke for index, stroke in enumerate(self._items()) if index not in gone]

    def _on_paint(self, event: Any) -> None:
        voxels, values = zip(*map(voxels_painted, event.value), strict=True)
        self._note(np.concatenate(voxels), np.concatenate(values))
        self.sync()

    def _note(self, voxels: Array, values: Array) -> None:
        for value in np.unique(values).tolist():
            self._strokes.append(Item(self.use, "stroke", voxels[values == value], value))


class StrokesWatcher(CorrectionsWatcher):
    """Label 1 says object and any other background. A stroke counts where the layer still shows it."""

    def read_all(self) -> None:
        """Take in what was painted before the layer was watched."""
        data = np.asarray(self.layer.data)
        self._note(np.argwhere(data), data[data != 0])

    def draw(self, items: Sequence[Item]) -> None:
        self._strokes = [*self._items(), *items]  # Erased strokes go, or this paint would bring them back too.
        self._paint((item.data, item.paint) for item in items)

    def value_of(self, paint: int) -> int:
        return int(paint == 1)

    def paint_for(self, value: int) -> int:
        return 1 if value else 2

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
            stroke._replace(data=stroke.data[self.layer.data[tuple(stroke.data.T)] == stroke.paint])
            for stroke in self._strokes
            if stroke.paint
        )
        return [stroke for stroke in shown if len(stroke.data)]

    def _delete(self, indices: list[int]) -> None:
        items = self._items()
        super()._delete(indices)
        self._paint((items[index].data, 0) for index in indices)

    def _paint(self, strokes: Iterable[tuple[Array, int]]) -> None:
        for voxels, value in strokes:
            self.layer.data[tuple(voxels.T)] = value
        self.layer.refresh(extent=False)


def _bytes(colours: Array) -> Array:
    rounded: Array = np.rint(np.reshape(colours, (-1, 4)) * 255).astype(int)
    return rounded


_COLOURS = {name: transform_color(kind.colour)[0] for name, kind in KINDS.items() if kind.layer == "points"}
_USES = {tuple(_bytes(colour)[0].tolist()): name for name, colour in _COLOURS.items()}
