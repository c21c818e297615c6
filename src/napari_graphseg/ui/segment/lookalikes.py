"""Find more like this: an accepted object's matches become the preview, one after another."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ...errors import InputError
from ...grid import corners, region_around, region_holding
from ...monitor import Monitor
from ...prompts import Box, Occupied, Outline, Seeds
from ..keeping.ledger import Change, Ledger
from ..layers.navigation import bring_into_view
from ..layers.own_layers import Use
from ..layers.source import Frame
from ..marking.marks import Lookalike, Turn
from ..marking.shelf import Shelved
from ..status import UNDO_KEY
from ..words import count
from .accepting import accept
from .reopening import box_around
from .request import Answer, Request

if TYPE_CHECKING:
    from ...series.similar import Match
    from .controller import SegmentController

LARGEST_EXAMPLE = 2**25  # Voxels in the object's box.
LAST = "That was the last match."


def example_in(ledger: Ledger) -> tuple[int, Frame, Outline]:
    """The object that was accepted or selected last, which is the one that napari's brush paints."""
    ledger.write()
    if ledger.project is None or not (ids := ledger.project.names()):
        raise InputError("Accept one object first, to serve as the example.")
    chosen = int(ledger.objects.layer.selected_label)
    frame, mask = ledger.nearest(id := chosen if chosen in ids else max(ids))
    start, stop = corners(mask.region)
    if np.prod(stop - start, dtype=float) > LARGEST_EXAMPLE:
        raise InputError(f"Object {id} spans more than {LARGEST_EXAMPLE:,} voxels. Select a smaller example.")
    return id, frame, Outline(mask.crop(mask.region), start)


class Lookalikes:
    """The marks say whose turn it is, so undo needs nothing else."""

    def __init__(self, loop: "SegmentController") -> None:
        self._loop, self._workspace = loop, loop.workspace

    def find(self) -> None:
        """Raises `InputError`."""
        loop, ledger = self._loop, self._loop.keeper.ensure_ledger()
        (id, frame, example), source = example_in(ledger), ledger.source
        solver = loop.solver
        occupied = Occupied(source.labels(frame, ledger.objects.layer.data))
        scene = self._workspace.revision, frame, loop.settings
        request = replace(Request.plain((), source, frame, scene), settings=loop.settings)

        def search(monitor: Monitor) -> Turn:
            found = solver.segmenter_for(request).find_similar(example, occupied, monitor)
            return Turn(id, frame, source.roles, tuple(map(_lookalike, found)))

        loop.run(f"Looking for more like object {id}…", search, self._begin)

    def show_next(self, turn: Turn) -> bool:
        """Make the match after `turn` the preview. Returns whether there was one."""
        if (following := next(self._after(turn), None)) is None:
            return False
        workspace, source, match = self._workspace, self._workspace.source(), following.matches[following.index]
        box = self._box(following)
        self._loop.log.redraw(workspace.layer(Use.BOXES), box.item(source), box.mark)
        voxels = np.array([match.box.start, *match.seed.points, np.subtract(match.box.stop, 1)])
        bring_into_view(workspace.viewer, source, turn.frame, voxels, workspace.layer(Use.PREVIEW))
        return True

    def skip(self) -> None:
        log = self._loop.log
        if (turn := log.turn) is not None:
            with log.one_step():
                log.retire([mark for mark in log.marks if mark.turn is turn])
                goes_on = self.show_next(turn)
            if not goes_on:
                self._loop.tell(f"{LAST} {self._loop.status.message}")

    def accept_all(self) -> None:
        """The preview as it is, and then each later match. They are one undo step."""
        loop = self._loop
        if (turn := loop.log.turn) is None:
            return
        if (answer := loop.answer) is None:
            loop.when_solved(self.accept_all)
            return
        ledger, undone = loop.keeper.ensure_ledger(), list[Change]()
        loop.log.retire(answer.request.marks, on_undo=lambda: ledger.apply(Change.of_all(undone[::-1])))
        self._accept_from(turn, ledger, undone, answer)

    def _begin(self, turn: Turn) -> None:
        if not self.show_next(turn):
            self._loop.solve()
            self._loop.tell(f"Nothing else looks like object {turn.example}. Box or click the next object.")

    def _accept_from(self, turn: Turn, ledger: Ledger, undone: list[Change], answer: Answer) -> None:
        loop = self._loop
        if answer.result.region_labels.any() or answer.edits:
            try:
                undone.append(accept(answer, ledger, self._workspace)[1])
            except InputError as error:
                loop.solve()
                loop.complain(error)
                return
        said = f"Accepted {count(len(undone), 'object')} like object {turn.example}. {UNDO_KEY} takes them back."
        if (following := next(self._after(turn), None)) is None:
            loop.solve()
            loop.tell(said)
            return
        mark = replace(self._box(following).mark, layer_id=self._workspace.layer(Use.BOXES).unique_id)
        request, solver = Request.of([mark], self._workspace, loop.settings, loop.options), loop.solver
        loop.run(
            said,
            lambda monitor: solver.answer(request, monitor.silent()),
            partial(self._accept_from, following, ledger, undone),
            following.index / len(turn.matches),
        )

    def _after(self, turn: Turn) -> Iterator[Turn]:
        """The later matches, less those whose seed lies in an object that was accepted meanwhile."""
        source = self._workspace.source()
        if source.roles == turn.roles:
            labels = source.labels(turn.frame, self._workspace.ensure_objects().layer.data)
            for index, match in enumerate(turn.matches[turn.index + 1 :], turn.index + 1):
                if not labels[region_holding(match.seed.points, 0, labels.shape)].any():
                    yield replace(turn, index=index)

    def _box(self, turn: Turn) -> Shelved:
        source, match = self._workspace.source(), turn.matches[turn.index]
        box = box_around(region_around(match.box.start, match.box.stop, 0, source.spatial_shape), turn.frame, source)
        return box._replace(mark=replace(box.mark, stands_for=tuple(match), turn=turn))


def _lookalike(match: "Match") -> Lookalike:
    box, seed = match.prompts
    assert isinstance(box, Box) and isinstance(seed, Seeds)
    return Lookalike(box, seed)
