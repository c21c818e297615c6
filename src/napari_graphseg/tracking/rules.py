"""The given ids and the corrections, as what each id may do."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from ..errors import InputError
from ..grid import Array
from .cells import Cells
from .lineage import Corrections


class Rules:
    """`given` lists the ids in each given frame.

    Attributes:
        frames: for each given id, the frames that it is given in, in order.
    """

    def __init__(self, given: Mapping[int, list[int]], corrections: Corrections, length: int) -> None:
        frames = defaultdict(list)
        for frame, ids in given.items():
            for cell in ids:
                frames[cell].append(frame)
        self.frames, self.parents, self._last = dict(frames), dict(corrections.parents), dict(corrections.ends)
        self.mothers = Counter(self.parents.values())
        for cell in (*self.parents, *self.mothers, *self._last):
            if cell not in self.frames:
                raise InputError(f"A correction names cell {cell!r}, which is in none of the given labels.")
        for frame in (*self._last.values(), *corrections.rejected):
            if frame not in range(length):
                raise InputError(f"A correction names frame {frame!r}, but there are {length} frames, counted from 0.")
        for daughter, mother in self.parents.items():
            if self.mothers[mother] > 2:
                raise InputError(f"Cell {mother} is given {self.mothers[mother]} daughters. It can have two.")
            self._last[mother] = min(self._last.get(mother, length), self.frames[daughter][0] - 1)
        for cell, last in self._last.items():
            if self.frames[cell][-1] > last:
                raise InputError(
                    f"Cell {cell} is given in frame {self.frames[cell][-1]}, but ends or divides after frame {last}."
                )

    def span(self, cell: int) -> tuple[float, float]:
        """The first and the last frame that a cell may be in."""
        return self.frames[cell][0] if cell in self.parents else -math.inf, self._last.get(cell, math.inf)

    def due(self, cell: int, frame: int, way: int) -> int | None:
        """The next frame that a cell is given in, going forwards (1) or backwards (-1)."""
        return next((own for own in self.frames.get(cell, [])[::way] if (own - frame) * way > 0), None)

    def allow(self, cells: Cells, events: Array, is_finished: Array) -> Array:
        """For the rows of `Events`, whether each agrees with all that is given."""
        first, last, before, after = np.tile([[-np.inf], [np.inf], [-np.inf], [np.inf]], len(cells.ids))
        is_named = np.isin(cells.ids, list(self.frames))
        for row in np.flatnonzero(is_named):
            cell, frame = int(cells.ids[row]), int(cells.frames[row])
            first[row], last[row] = self.span(cell)
            own = np.append(self.frames[cell], cells.frames[is_finished & (cells.ids == cell)]).astype(float)
            before[row], after[row] = own[own < frame].max(initial=-np.inf), own[own > frame].min(initial=np.inf)
        is_division, is_allowed, source = events[:, 2] >= 0, np.ones(len(events), bool), events[:, 0]
        for target in (events[:, 1], np.where(is_division, events[:, 2], events[:, 1])):
            early, late = cells.frames[source], cells.frames[target]
            is_same = is_named[source] & (cells.ids[source] == cells.ids[target])
            is_within = (late <= last[source]) & (early >= first[target])
            is_between = (late < after[source]) & (early > before[target])
            # A cell that is known further on must go there, so it neither divides nor becomes another.
            is_bound = np.isfinite(after[source]) | np.isfinite(before[target])
            are_known = (cells.ids[source] != 0) & (cells.ids[target] != 0)
            are_two = (are_known & is_bound) | (is_named[source] & is_named[target])
            may_move = np.where(is_same, late <= after[source], is_within & is_between & ~are_two)
            may_divide = ~is_bound & np.isinf(last[source]) & np.isinf(first[target])
            is_allowed &= np.where(is_division, may_divide, may_move)
        return is_allowed
