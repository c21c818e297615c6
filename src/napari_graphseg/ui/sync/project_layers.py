"""One open project, with the layers that show its label sets and its trees."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Vectors
from napari.utils.colormaps.standardize_color import transform_color

from ...errors import InputError
from ...grid import Array
from ...io.project import Change, Project
from ...io.swc import swc_in
from ...tracing.tree import Tree
from ..layers.figures import BRANCH_COLOURS, Figure, colour_numbers, topology
from ..layers.own_layers import (
    SWC,
    Use,
    add_layer,
    build_layer,
    follow,
    is_own,
    made_for,
    no_vectors,
)
from ..layers.source import Source
from ..worker import Post
from .changes import is_sweeping
from .labels import LabelSync

SHOWS = "graphseg_shows"  # The key in a layer's metadata for its own id, its image's, and its label set or None.


class ProjectLayers:
    """A layer that is missing is made when there is something to show in it. `say` tells what was done unasked.

    Attributes:
        trees: the project's, each with the id of its object if it has one.
        figures: the topology of the trees on show.
        label_class: that of objects which are begun with napari's brush.
        is_compared: whether `compare` has just run, so that `flush` need not look for any.
    """

    def __init__(
        self, project: Project, source: Source, viewer: ViewerModel, post: Post, say: Callable[[str], object]
    ) -> None:
        self.project, self.source, self._viewer, self._post, self._say = project, source, viewer, post, say
        self.fit = source.roles, source.image.level_shapes[0].tolist()  # What the project's axes rest on.
        self.syncs: dict[int, LabelSync] = {}
        self.centrelines: Vectors | None = None
        self.trees = project.trees()
        self.figures: list[Figure] = []
        self.label_class = 0
        self.is_compared = False
        self._growing: tuple[Tree | None, Tree | None] = None, None
        self._intake: list[Iterator[float]] = []
        self._is_posted = False
        project.listeners.append(self._on_change)

    def close(self) -> None:
        """The layers stay as they are."""
        with suppress(InputError):
            self.flush(everything=True)
        self.project.listeners[:] = [own for own in self.project.listeners if own != self._on_change]
        for label_set in list(self.syncs):
            self.syncs.pop(label_set).close()
        self.centrelines = None

    @property
    def layers(self) -> list[Layer]:
        own = [sync.layer for sync in self.syncs.values()]
        return own if self.centrelines is None else [*own, self.centrelines]

    def show_all(self) -> None:
        for label_set in range(len(self.project.label_sets)):
            if self.project.places(label_set):
                self.layer(label_set)
        self._draw_trees()

    def resume(self, is_unchanged: bool) -> list[Layer]:
        """Go on with the layers that showed this project before, if its file `is_unchanged`. Returns the others."""
        stale = []
        for layer in list(self._viewer.layers):
            layer_id, image_id, label_set = layer.metadata.get(SHOWS, (None, None, None))
            if (layer_id, image_id) != (layer.unique_id, self.source.image.unique_id):
                continue
            if label_set is None:
                self.centrelines = layer
            elif is_unchanged and layer.data.shape == self.source.shape and label_set < len(self.project.label_sets):
                self._attach(layer, label_set).flush(everything=True)
            else:
                stale.append(layer)
        return stale

    def layer(self, label_set: int) -> Labels:
        if label_set not in self.syncs:
            layer = build_layer(Use.OBJECTS, self.source)
            layer.name = f"{self.source.image.name} {self.project.label_sets[label_set]}"
            (sync := self._attach(layer, label_set)).fill()
            with sync.drawing(refresh=False):
                add_layer(layer, self._viewer)
        return self.syncs[label_set].layer

    def set_of(self, layer: Layer) -> int | None:
        return next((label_set for label_set, sync in self.syncs.items() if sync.layer is layer), None)

    def take_in(self, layer: Labels, label_set: int) -> int:
        """Make a layer of the annotator's show that set if it is empty, and otherwise a new one. Returns which."""
        self.flush()
        if not isinstance(layer.data, np.ndarray) and getattr(layer.data, "read_only", False):
            raise InputError(f"“{layer.name}” is read-only. Choose it under Refine, or open it for writing.")
        if self.project.places(label_set):
            names = {name.casefold() for name in self.project.label_sets}
            label_set = self.project.add_label_set(None if layer.name.casefold() in names else layer.name)
            self.project.history.forget()  # Undo would take the set away from under its objects.
        elif label_set in self.syncs and is_own(former := self.syncs[label_set].layer):
            self._viewer.layers.remove(former)
        self.drop(self.syncs[label_set].layer if label_set in self.syncs else None)
        follow(layer, self.source)
        self._intake.append(self._attach(layer, label_set).take_in())
        self._take_next_part()
        return label_set

    def drop(self, layer: Layer | None) -> None:
        """The layer shows the project no more."""
        if layer is None or layer not in self.layers:
            return
        if (label_set := self.set_of(layer)) is None:
            self.centrelines, self.figures = None, []
        else:
            with suppress(InputError):
                self.flush()
            if (sync := self.syncs.pop(label_set, None)) is not None:
                sync.close()
        layer.metadata.pop(SHOWS, None)

    def follow(self, source: Source, has_moved: bool) -> None:
        """The image's voxels, channels or spacing may have changed, but not its axes."""
        self.source = source
        for layer in self.layers:
            layer.metadata[SHOWS] = layer.unique_id, source.image.unique_id, self.set_of(layer)
            if has_moved:
                follow(layer, source)
        self._draw_trees()

    def flush(self, everything: bool = False) -> None:
        """Bring the project up to date with what was done to the layers, and those with what others did to the file."""
        while self._intake:
            for _ in self._intake.pop(0):
                pass
        for sync in list(self.syncs.values()):
            if not sync.fits:
                self._give_up(sync, f"“{sync.layer.name}” no longer has the image's shape.")
            elif renumbered := sync.flush(self.label_class, everything and not self.is_compared):
                old, new = min(renumbered.items())
                sync.layer.selected_label = renumbered.get(sync.layer.selected_label, sync.layer.selected_label)
                self._say(f"Another label set has an object {old}, so this one is object {new}.")
        self.project.history.catch_up()

    def compare(self) -> Iterator[object]:
        """Look for what a script wrote to the layers unseen, a part at a time. The next `flush` takes that in."""
        for sync in list(self.syncs.values()):
            if sync.fits:
                yield from sync.compare()

    def show_growing(self, tree: Tree | None, base: Tree | None) -> None:
        """Draw a tree that is not accepted yet, in place of the one that it continues."""
        if (tree, base) != self._growing:
            self._growing = tree, base
            self._draw_trees()

    def shown_trees(self) -> list[Tree]:
        growing, base = self._growing
        return [*(tree for _, tree in self.trees if tree is not base), *filter(None, [growing])]

    def _attach(self, layer: Labels, label_set: int) -> LabelSync:
        layer.metadata[SHOWS] = layer.unique_id, self.source.image.unique_id, label_set
        sync = LabelSync(layer, label_set, self.project, self.source, self._viewer, self._post, self._flush_soon)
        self.syncs[label_set] = sync
        return sync

    def _give_up(self, sync: LabelSync, reason: str) -> None:
        self.syncs.pop(sync.label_set).close()
        sync.layer.metadata.pop(SHOWS, None)
        self._say(f"{reason} The objects are shown in a new layer.")
        self._post(self.show_all)

    def _take_next_part(self) -> None:
        """A large layer is taken in a part at a turn, so that the window stays alive."""
        if not self._intake or not self.syncs:
            return
        try:
            share = next(self._intake[0], None)
            if share is not None and share >= 1:
                share = next(self._intake[0], None)
        except InputError as error:
            share = None
            self._say(str(error))
        if share is None:
            del self._intake[0]
        else:
            self._say(f"Taking in the labels: {share:.0%}")
        self._post(self._take_next_part)

    def _flush_soon(self) -> None:
        def flush() -> None:
            self._is_posted = False
            try:
                if self.syncs and not self._intake:
                    self.flush()
            except InputError as error:
                self._say(str(error))

        if not self._is_posted:
            self._is_posted = True
            self._post(flush)

    def _on_change(self, change: Change) -> None:
        project, sets = self.project, len(self.project.label_sets)
        for sync in list(self.syncs.values()):
            try:
                if sync.fits:
                    sync.show(change)
            except InputError as error:
                self._give_up(sync, str(error))
            if sync.label_set >= sets:
                self.syncs = {number: other for number, other in self.syncs.items() if other is not sync}
                sync.close()
                if made_for(sync.layer) is Use.OBJECTS and sync.layer in self._viewer.layers:
                    self._viewer.layers.remove(sync.layer)
            elif change.touches("sets") and is_own(sync.layer):
                sync.layer.name = f"{self.source.image.name} {project.label_sets[sync.label_set]}"
        for label_set in {place.label_set for place in change.blocks if place.label_set < sets}:
            self.layer(label_set)
        before, with_trees = self.trees, {id for id, _ in self.trees}
        if is_sweeping(change) or change.touches("trees"):
            self.trees = project.trees()
        elif new := {id for id in change.ids if f"object/{id}" in change.documents or id in with_trees}:
            kept = [(id, tree) for id, tree in before if id not in new]
            self.trees = [*kept, *((id, tree) for id in sorted(new) if id in project for tree in project.trees_of(id))]
        if self.trees != before:
            self._draw_trees()

    def _draw_trees(self) -> None:
        trees, source = self.shown_trees(), self.source
        if self.centrelines is None:
            if not trees:
                return
            self.centrelines = add_layer(build_layer(Use.CENTRELINES, source), self._viewer)
            self.centrelines.metadata[SHOWS] = self.centrelines.unique_id, source.image.unique_id, None
        layer, parts = self.centrelines, [_vectors_of(tree, source) for tree in trees]
        is_empty = not any(map(len, parts))
        layer.data = no_vectors(layer.ndim) if is_empty else np.concatenate(parts)
        if not is_empty:
            # The vectors come once for each channel.
            numbers = [np.resize(colour_numbers(tree), len(part)) for tree, part in zip(trees, parts, strict=True)]
            layer.edge_color = transform_color(BRANCH_COLOURS)[np.concatenate(numbers)]
        self.figures = list(topology(trees))
        image = self.project.case.image
        layer.metadata[SWC] = swc_in(trees, image.measurable().voxel_size, image.measurable().unit)


def _vectors_of(tree: Tree, source: Source) -> Array:
    starts, ends = (source.embed(tree.frame, tree.points[nodes]) for nodes in tree.edges.T)
    return np.stack([starts, ends - starts], axis=1)
