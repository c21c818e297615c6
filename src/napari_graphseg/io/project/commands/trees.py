"""The commands on a project's trees. Each keeps an object's mask in agreement with them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ....errors import InputError
from ....grid import Array
from ....monitor import Monitor
from ....prompts import as_voxels
from ....tracing import editing, morphometry
from ....tracing.tree import SOMA, Tree
from ...swc import Coordinates, read_swc, trees_over
from ..records.image import Frame
from ..records.masks import Mask
from ..records.models import digest_of_model, unpacked
from ..records.objects import Record, Traced
from ..tree_space import TreeSpace
from .base import PathLike
from .objects import ObjectCommands, describe_ids, id_list

if TYPE_CHECKING:
    from ..branches import BranchRow


class Spot(NamedTuple):
    """A place on a tree.

    Attributes:
        id: the tree's object; None if it has none.
        number: the tree's index among those of that object.
        tree: in voxels of the full image.
        node: the child of the nearest edge.
        distance: from the centreline, in voxels of the annotated level's finest axis.
    """

    id: int | None
    number: int
    tree: Tree
    node: int
    distance: float


class TreeCommands(ObjectCommands):
    """A part of `Project`. A `place` is in voxels of the annotated level, and means the nearest point of any tree."""

    # Making trees

    def add_trees(
        self,
        trees: Iterable[Tree],
        label_class: str | int | None = None,
        label_set: str | int = 0,
        name: str = "load trees",
    ) -> list[int | None]:
        """Make an object of each tree, which is in voxels of the full image, with a mask from its radii.

        Trees are kept whole, but other objects keep their voxels. Returns the ids, with None for a tree that has no
        free voxel in the image: that is kept without an object.
        """
        with self.transaction(name):
            space, value, number = TreeSpace.of(self), self.find_class(label_class), self.find_set(label_set)
            ids, loose = list[int | None](), list(self.loose_trees())
            for given in trees:
                if given.points.shape[1:] != (len(space.shape),):
                    raise InputError(f"A tree of this image needs points with {len(space.shape)} coordinates each.")
                tree = replace(given, frame=self._frame(given.frame))
                mask = space.tube(space.placed(tree))
                if mask - self.occupied(tree.frame, mask, number):
                    ids.append(id := self.next_id)
                    self._put(Record(id, frame=tree.frame, trees=(tree,), label_class=value, label_set=number), mask)
                else:
                    ids.append(None)
                    loose.append(tree)
            if None in ids:
                self.set_loose_trees(loose)
        return ids

    def load_swc(
        self,
        path: PathLike,
        frame: Frame | int = (),
        coordinates: Coordinates | str = Coordinates.AUTOMATIC,
        label_class: str | int | None = None,
        label_set: str | int = 0,
    ) -> tuple[list[int | None], Coordinates]:
        """`add_trees` from a file. Those that name no frame go to `frame`. Returns the ids, and how it was read."""
        if coordinates not in tuple(Coordinates):
            raise InputError(f"The coordinates are one of: {', '.join(Coordinates)}. {coordinates!r} is not.")
        swc = read_swc(path := Path(path).expanduser())
        at = () if all(tree.frame for tree in swc.trees) else self._frame(frame)
        trees, reading = trees_over(self.case.image, swc, self.image.frames, at, Coordinates(coordinates))
        name = f"load {len(trees):,} {'tree' if len(trees) == 1 else 'trees'} from {path.name}"
        return self.add_trees(trees, label_class, label_set, name), reading

    def skeletonise(self, ids: int | Iterable[int], frame: Frame | None = None) -> None:
        """Give each object a tree for every piece of its mask, in place of those that it has in its nearest frame."""
        from ....tracing.skeleton import trees_through  # Slow to import.

        chosen = id_list(ids)
        with self.transaction(f"skeletonise {describe_ids(chosen)}"):
            space = TreeSpace.of(self)
            for id in chosen:
                self._check_not_reopened(id)
                at = self.nearest_frame(id, frame)
                found = trees_through(self.mask(id, at).voxels(), space.spacing)
                kept = [tree for tree in self.trees_of(id) if tree.frame != at]
                self._set_trees(id, [*kept, *(replace(space.stored(tree), frame=at) for tree in found)])

    # Editing them

    def prune_tree(self, place: ArrayLike, frame: Frame | int = (), whole_branch: bool = True) -> None:
        """Remove the branch and all beyond it, with their voxels. Without `whole_branch`, only from the place on."""
        with self.transaction():
            spot, tree, node = self._open_tree("prune", place, frame)
            if whole_branch:
                tree = TreeSpace.of(self).placed(spot.tree)
                lost = np.array([editing.branch_start(tree, spot.node)])
            elif not len(lost := np.flatnonzero(tree.parents == node)):
                raise InputError("There is nothing beyond that tip. Choose a place farther from it.")
            if len((kept := editing.pruned(tree, lost)).parents) == 1 and tree.types[tree.root] != SOMA:
                raise InputError("Nothing would be left of that tree. Delete it instead, or prune from a place on it.")
            self._replace_tree(spot, kept)
            self._redraw(spot, lost=editing.offshoot(tree, lost))

    def cut_tree(self, place: ArrayLike, frame: Frame | int = ()) -> int | None:
        """Make a new object of all beyond the place, and return its id: None if that has no voxels of its own."""
        with self.transaction():
            spot, tree, node = self._open_tree("cut", place, frame)
            near, far = editing.cut(tree, node)
            self._replace_tree(spot, near)
            part, stored = self._claimed(spot, far)[0], TreeSpace.of(self).stored(far)
            if spot.id is None or not part or part == self.mask(spot.id, tree.frame):
                self._set_trees(spot.id, [*self._trees(spot.id), stored])
                return None
            trees = self.trees_of(spot.id)
            self._set_trees(spot.id, ())
            new_id = self.split(spot.id, part, frame=tree.frame)
            self._set_trees(spot.id, trees)
            self._set_trees(new_id, [stored])
        return new_id

    def join_trees(self, place: ArrayLike, other: ArrayLike, frame: Frame | int = ()) -> int | None:
        """Hang the tree at `other` on that at `place` by a straight link, and return the id of their one object."""
        with self.transaction("join two trees"):
            space, first = TreeSpace.of(self), self._spot(place, frame)
            spots = self._spots(other, frame)
            second = next((spot for spot in spots if spot[:2] != first[:2]), None)
            if second is None or second.distance > spots[0].distance + 1:  # Just after a cut, two trees share a place.
                raise InputError("Both places are on one tree, so a link would make a loop. Cut the tree first.")
            tree, node = self._node(first, place, snaps=True)
            limb, limb_node = self._node(second, other, snaps=True)
            radius = min(tree.radii[node], limb.radii[limb_node])
            gained = space.tube(_path(np.array([tree.points[node], limb.points[limb_node]]), radius))
            self._replace_tree(first, editing.joined(tree, node, limb, limb_node))
            self._replace_tree(second, None)
            if first.id is None and second.id is not None:
                whole = self.loose_trees()[first.number]
                self._replace_tree(first, None)
                self._set_trees(second.id, [*self.trees_of(second.id), whole])
                self._redraw(second, gained | space.tube(tree))
                return second.id
            if first.id is not None and second.id is not None and first.id != second.id:
                self.merge([first.id, second.id])
            self._redraw(first, gained | space.tube(limb) if second.id is None else gained)
        return first.id

    def reroot_tree(self, place: ArrayLike, frame: Frame | int = ()) -> None:
        """Move the nearest tree's root to the place, or to a fork or tip within whose radius that lies."""
        with self.transaction():
            spot, tree, node = self._open_tree("re-root", place, frame, snaps=True)
            self._replace_tree(spot, editing.rerooted(tree, node))

    def set_neurite(self, place: ArrayLike, kind: str, frame: Frame | int = ()) -> None:
        """Mark the branch and all beyond it as "axon" or "dendrite", or the place as the "soma" and root."""
        with self.transaction():
            spot, tree, node = self._open_tree(f"set {kind} in", place, frame, snaps=True)
            if kind != "soma":
                tree, node = TreeSpace.of(self).placed(spot.tree), spot.node
            self._replace_tree(spot, editing.typed(tree, node, kind))

    def reroute_tree(
        self,
        through: ArrayLike,
        frame: Frame | int = (),
        between: tuple[ArrayLike, ArrayLike] | None = None,
        monitor: Monitor | None = None,
    ) -> None:
        """Trace the nearest branch again through a point, or else the stretch `between` two places on one branch."""
        from ....tracing.tracer import trace  # Loads numba.

        with self.transaction():
            space = TreeSpace.of(self)
            spot, tree, node = self._open_tree("reroute", through if between is None else between[0], frame)
            if between is None:
                tree = space.placed(spot.tree)
                stretch = editing.branch_nodes(tree, spot.node)
            else:
                start = tree.points[node]
                tree, node = editing.with_node_at(tree, self._point(between[1]), space.spacing.min())
                first = int(np.linalg.norm(tree.points - start, axis=1).argmin())
                stretch = editing.stretch_nodes(tree, first, node)
            ends = (tree.points[stretch[[0, -1]]] / space.spacing).clip(0, np.subtract(space.shape, 1))
            clicks = np.array([ends[0], self._point(through) / space.spacing, ends[1]])
            pixels, spacing, channel_axis = self.case.pixels(tree.frame)
            model = self.model_for("traces", 0 if spot.id is None else self.class_of(spot.id))
            found = trace(pixels, clicks, spacing, channel_axis, model=unpacked(model), monitor=monitor)
            step = Traced.of(self.case.scene(tree.frame), clicks, found, digest_of_model(model))
            route = space.placed(step.tree(tree.frame, space.coarseness))
            new = editing.rerouted(tree, stretch, route.points[1:-1], route.radii[1:-1])
            self._replace_tree(spot, new)
            # The trace's ends snap to the filament, and may lie beside those of the stretch.
            line = np.concatenate([tree.points[stretch[:1]], route.points[1:-1], tree.points[stretch[-1:]]])
            centreline = space.tube(_path(line, radius=0))
            self._redraw(spot, step.mask | centreline, tree.take(stretch, np.arange(len(stretch)) - 1))
            if spot.id is not None and spot.id in self:
                record = self.record(spot.id)
                own = record.in_frame(tree.frame)
                steps = (*own.steps, self._prepared(step, tree.frame))
                self._describe(replace(own, steps=steps).in_frame(record.frame))

    # Reading them

    def tree_at(self, place: ArrayLike, frame: Frame | int = (), reach: float = math.inf) -> Spot | None:
        """The nearest tree, if the place is within `reach` voxels of its filament."""
        space = TreeSpace.of(self)
        voxels = space.spacing[-1] / space.coarseness[-1] / space.spacing.min()
        spots = self._spots(place, frame)
        return next((spot for spot in spots if spot.distance <= reach + voxels * spot.tree.radii[spot.node]), None)

    def branches(self, ids: int | Iterable[int] | None = None) -> list["BranchRow"]:
        """A row for each branch of these objects' trees, or of all trees."""
        from ..branches import branch_rows  # Slow to import.

        self._catch_up()
        chosen = self._owners() if ids is None else id_list(ids)
        return [row for id in chosen for row in branch_rows(self, id)]

    def sholl(self, place: ArrayLike, frame: Frame | int = (), step: float | None = None) -> morphometry.Sholl:
        """The Sholl counts of the tree at the place. `step` and the radii are in the image's unit."""
        from ..branches import in_unit

        return morphometry.sholl(in_unit(self, self._spot(place, frame).tree), step)

    def branch_profile(self, place: ArrayLike, frame: Frame | int = ()) -> morphometry.Profile:
        """The radius and intensities along the branch at the place, in the image's unit."""
        from ..branches import profile_of

        spot = self._spot(place, frame)
        return profile_of(self, spot.tree, spot.node)

    # The steps of the commands

    def _owners(self) -> list[int | None]:
        return [*filter(self.__contains__, self.ids_with_trees()), None]

    def _trees(self, id: int | None) -> tuple[Tree, ...]:
        return self.loose_trees() if id is None else self.trees_of(id)

    def _set_trees(self, id: int | None, trees: Sequence[Tree]) -> None:
        if id is None:
            self.set_loose_trees(trees)
        else:
            self._check_not_reopened(id)
            self._describe(replace(self.record(id), trees=tuple(trees)))

    def _point(self, place: ArrayLike) -> Array:
        """In the unit of the spacing."""
        if len(as_voxels(place, "A place", 1)) != len(self.image.shape):
            raise InputError(f"A place in this image has {len(self.image.shape)} coordinates.")
        point: Array = np.asarray(place, float) * np.array(self.image.scene.spacing)
        return point

    def _spots(self, place: ArrayLike, frame: Frame | int) -> list[Spot]:
        """One on each tree of the frame, the nearest first."""
        self._catch_up()
        space, point, at, spots = TreeSpace.of(self), self._point(place), self._frame(frame), []
        for id in self._owners():
            for number, tree in enumerate(self._trees(id)):
                if tree.frame == at:
                    distance, node, _ = space.placed(tree).nearest(point)
                    spots.append(Spot(id, number, tree, node, distance / space.spacing.min()))
        return sorted(spots, key=lambda spot: spot.distance)

    def _spot(self, place: ArrayLike, frame: Frame | int) -> Spot:
        if not (spots := self._spots(place, frame)):
            raise InputError("There is no tree here. Trace and accept one, load one, or skeletonise an object.")
        return spots[0]

    def _node(self, spot: Spot, place: ArrayLike, snaps: bool) -> tuple[Tree, int]:
        """The placed tree with a node at the place. If it `snaps`, a root, fork or tip close by is taken instead."""
        space = TreeSpace.of(self)
        whole, voxel = space.placed(spot.tree), space.spacing.min()
        tree, node = editing.with_node_at(whole, self._point(place), voxel)
        landmark = editing.landmark_at(whole, tree.points[node], voxel) if snaps else None
        return (tree, node) if landmark is None else (whole, landmark)

    def _open_tree(
        self, verb: str, place: ArrayLike, frame: Frame | int, snaps: bool = False
    ) -> tuple[Spot, Tree, int]:
        """Name the undo step after the tree at the place, and return that as `_node` does."""
        spot = self._spot(place, frame)
        self.history.name_step(f"{verb} {'a tree' if spot.id is None else f'the tree of object {spot.id}'}")
        return spot, *self._node(spot, place, snaps)

    def _replace_tree(self, spot: Spot, placed: Tree | None) -> None:
        trees = list(self._trees(spot.id))
        trees[spot.number : spot.number + 1] = [] if placed is None else [TreeSpace.of(self).stored(placed)]
        self._set_trees(spot.id, trees)

    def _claimed(self, spot: Spot, offshoot: Tree) -> tuple[Mask, Mask]:
        """The object's voxels that belong to a part taken off its trees, and those of them outside the trees' radii."""
        from ....tracing.tubes import claimed  # Slow to import.

        if spot.id is None or not (mask := self.mask(spot.id, offshoot.frame)):
            return Mask(), Mask()
        space = TreeSpace.of(self)
        others = [space.placed(tree) for tree in self.trees_of(spot.id) if tree.frame == offshoot.frame]
        voxels, is_shared = claimed(mask.voxels(), offshoot, others, space.spacing, space.shape)
        return Mask.of_voxels(voxels), Mask.of_voxels(voxels[~is_shared])

    def _redraw(self, spot: Spot, gained: Mask | None = None, lost: Tree | None = None) -> None:
        """Take the voxels of `lost` from the object, and give it those of `gained` that are free."""
        if spot.id is None:
            return
        record, frame, gained = self.record(spot.id), spot.tree.frame, gained or Mask()
        chunks = self._chunks(record.label_set)
        if lost is not None:
            chunks.fill(frame, self._claimed(spot, lost)[1] - gained, 0)
        chunks.fill(frame, gained, spot.id, only_free=True)
        if spot.id not in self:  # What is left runs through other objects, or outside the image.
            self._forget(spot.id)
            self.set_loose_trees([*self.loose_trees(), *record.trees])


def _path(points: Array, radius: float) -> Tree:
    """A tree without forks."""
    count = len(points)
    return Tree(points, np.full(count, radius, float), np.arange(count) - 1, np.zeros(count, int))
