"""A lower bound from sharing the deficits out among separators.

Each level of each link gets a share of each deficit, and no deficit is given out more than once. A mask that holds the
links crosses every level, and there pays at least the price of the cheapest crossing, in that level's shares. So the
sum of those least prices is a bound, whatever the shares. The best shares solve a linear program. They are approached
by smoothing each minimum, and moving each deficit to the levels whose cheap crossings draw on it.
"""

from collections.abc import Generator, Iterator

import numpy as np
from scipy.sparse import csr_array, vstack

from ...grid import Array
from ...native import kernel
from .pricing import VOXELS_A_TURN
from .separators import Separators

# Shares are whole numbers out of the first, and prices are below the second, so that floats add their products exactly.
WHOLE, MAX_PRICE = 2**20, 2**32
FIRST_ENTRIES, MAX_ENTRIES = 500_000, 6_000_000  # of the table of prices, which take about 40 bytes each
RIM_ENTRIES = 10  # about how many deficits a thin brush draws on
COARSE_STEPS, STEPS = 15, 60  # of a round that more levels will follow, and of any other
# A crossing weighs its price to the power of minus the sharpness, which rises by the second with each step.
FIRST_SHARPNESS, SHARPENING = 4.0, 0.6
RATE, MOMENTUM, MAX_ADVANTAGE = 0.5, 0.8, 3.0  # of the steps, which are in the shares' logarithms
CLOSE = 1.1  # a crossing within this factor of its level's cheapest is made a step longer for the next round
MAX_LENGTHENINGS = 8


def shared_bounds(links: list[Separators], ceiling: int) -> Iterator[int]:
    """Bounds, up to `ceiling`, on what a mask pays for all the links. It yields often, and not always a better one.

    Rounds use ever more levels, and then ever longer crossings, until the table would be too large.
    """
    ceiling, spacing, lengthenings = min(ceiling, MAX_PRICE), 1, 0
    links = [link for link in links if len(link.rungs) > 1]
    while _rough_size(links, spacing) > FIRST_ENTRIES and any(len(link.levels(spacing)) > 1 for link in links):
        spacing *= 2
    while links and lengthenings <= MAX_LENGTHENINGS:
        table = yield from _tabulate(links, spacing, ceiling)
        if table is None:
            return
        room = MAX_ENTRIES / max(1, table.prices.nnz)
        is_coarse = spacing > 1 and room >= 3
        for bound in table.ascend(COARSE_STEPS if is_coarse else STEPS):
            yield bound
            if bound >= ceiling:
                return
        if is_coarse:
            spacing = max(1, spacing // (4 if room >= 6 else 2))
        else:
            links = [link.lengthened(is_close) for link, is_close in zip(links, table.close_crossings(), strict=True)]
            lengthenings += 1
        del table  # before the next is built


def _rough_size(links: list[Separators], spacing: int) -> int:
    return sum(int(link.spans(spacing)[1].sum()) * (2 * len(link.lattice.brush) + RIM_ENTRIES) for link in links)


def _tabulate(links: list[Separators], spacing: int, ceiling: int) -> Generator[int, None, "_Table | None"]:
    """None if it is too large. It yields a bound of 0 where it can pause."""
    prices, crossings, spans, size, first_level, first_crossing = [], [], [], 0, 0, 0
    for link in links:
        stretches, (first, count) = link.crossings.stretches, link.spans(spacing)
        used, turn = np.flatnonzero(count), 1 + VOXELS_A_TURN // (len(link.lattice.brush) + RIM_ENTRIES)
        for rows in np.split(used, range(turn, len(used), turn)):
            part = link.lattice.prices(stretches[rows])
            is_kept = part.sum(axis=1) < ceiling  # a mask with any other crossing reaches the ceiling by that alone
            kept, part = rows[is_kept], part[is_kept]
            size += np.diff(part.indptr) @ count[kept]
            if size > MAX_ENTRIES:
                return None
            prices.append(part)
            crossings.append(first_crossing + kept)
            spans.append((first_level + first[kept], count[kept]))
            yield 0
        first_level, first_crossing = first_level + len(link.levels(spacing)), first_crossing + len(stretches)
    first, count = np.concatenate(spans, axis=1)
    rows = np.repeat(np.arange(len(count)), count)
    levels = np.arange(len(rows)) - np.repeat(np.cumsum(count) - count - first, count)
    order = np.argsort(levels, kind="stable")
    rows = rows[order]
    return _Table(links, spacing, ceiling, vstack(prices)[rows], levels[order], np.concatenate(crossings)[rows])


class _Table:
    """A row for each level and each of its crossings, and a column for each level and each deficit that those draw on.

    Args:
        prices: with a column for each node. It is used up.
        levels, crossings: of each row, numbered through all the links. Rows are in the order of their levels.
    """

    def __init__(
        self, links: list[Separators], spacing: int, ceiling: int, prices: csr_array, levels: Array, crossings: Array
    ) -> None:
        self._links, self._ceiling, self._levels, self._crossings = links, ceiling, levels, crossings
        self._deficits = _split_columns(prices.indices, prices.indptr, levels, prices.shape[1])
        self.prices = csr_array((prices.data, prices.indices, prices.indptr), (len(levels), len(self._deficits)))
        self._link_of_level = np.repeat(np.arange(len(links)), [len(link.levels(spacing)) for link in links])
        self._forfeits = WHOLE * np.array([min(link.forfeit, ceiling) for link in links], float)
        self._ratios = np.ones(len(levels))  # of each row's price to its level's least

    def ascend(self, steps: int) -> Iterator[int]:
        """The bound after each step."""
        levels, deficits = self._levels, self._deficits
        crossed, starts = np.unique(levels, return_index=True)
        least = np.full(len(self._link_of_level), float(WHOLE * self._ceiling))  # for a level that has no crossing
        shares, heading = np.ones(len(deficits)), np.zeros(len(deficits))
        for turn in range(steps):
            shares /= np.bincount(deficits, shares)[deficits]
            paid = self.prices @ np.floor(shares * (WHOLE - 1))
            least[crossed] = np.minimum.reduceat(paid, starts)
            totals = np.bincount(self._link_of_level, least)
            proven = sum(int(total) for total in np.minimum(totals, self._forfeits))
            yield min(self._ceiling, -(-proven // WHOLE))
            self._ratios = (paid + WHOLE) / (least + WHOLE)[levels]
            sharpness = FIRST_SHARPNESS + SHARPENING * turn
            weights = _falling(self._ratios, sharpness)
            # A link that has reached its forfeit has no use for more.
            needs = _falling(np.maximum(totals / (self._forfeits + 1), 1), sharpness)[self._link_of_level]
            use = (weights * needs[levels] / np.bincount(levels, weights)[levels]) @ self.prices
            advantage = np.log(use / np.bincount(deficits, use * shares)[deficits])
            heading = MOMENTUM * heading + RATE / sharpness * advantage.clip(-MAX_ADVANTAGE, MAX_ADVANTAGE)
            shares *= np.exp(heading)

    def close_crossings(self) -> list[Array]:
        """For each link, which crossings were about the cheapest of a level at the last step."""
        stops = np.cumsum([len(link.crossings.low) for link in self._links])
        is_close = np.zeros(stops[-1], bool)
        is_close[self._crossings[self._ratios < CLOSE]] = True
        return np.split(is_close, stops[:-1])


def _falling(ratios: Array, sharpness: float) -> Array:
    """Ratios of one or more, to the power of minus the sharpness, but never so small that floats fail."""
    weights: Array = np.exp(np.maximum(-sharpness * np.log(ratios), -100))
    return weights


@kernel
def _split_columns(columns: Array, starts: Array, levels: Array, node_count: int) -> Array:
    """Renumber the columns in place, so that each level has its own. Returns a small number for each one's node."""
    number, latest = np.full(node_count, -1, np.int32), np.full(node_count, -1, np.int32)
    deficits, numbered, count, first_of_level = np.empty(len(columns), np.int64), 0, 0, 0
    for row in range(len(levels)):
        if row and levels[row] != levels[row - 1]:
            first_of_level = count
        for entry in range(starts[row], starts[row + 1]):
            node = columns[entry]
            if number[node] < 0:
                number[node], numbered = numbered, numbered + 1
            if latest[node] < first_of_level:
                latest[node], deficits[count] = count, number[node]
                count += 1
            columns[entry] = latest[node]
    return deficits[:count].copy()
