"""Where proposals come from: parametric cuts, and the default method's network when it is asked in other ways."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ...energy import BACKGROUND, OBJECT
from ...grid import Array, Region, corners, extent, region_around
from ...learned.features import MARGIN
from ...learned.view import cells_of
from ...terms.marks import local
from ...terms.pieces import pieces_holding
from ...terms.shape import deepest_voxel
from .parametric import parametric_cuts, peak_cells, seed_cells
from .proposal import SURE_NATS, Proposal
from .window import Window

DOUBT_NATS = 1.5  # the network is sure of log odds beyond this
SHIFT_NATS = 2.5  # by which its answer is swollen and shrunk
SLACK = 0.08  # of the box around a proposal, on each side
LEAST_CELLS = 12


class Cue(IntEnum):
    """What marks the object."""

    BOX = 0
    CLICK = 1
    NOTHING = 2


class ProposalSource(IntEnum):
    CUT = 0
    NETWORK = 1
    SWAYED = 2  # the network, with a bias or a made-up click
    BOXED = 3  # the network, with a box around another proposal


# Seeds along the longest axis, by the number of axes; and the shares of a window that their cuts aim at.
_SEEDS = {Cue.BOX: {2: 2, 3: 1}, Cue.NOTHING: {2: 5, 3: 3}}
_MADE_UP_CLICKS = {Cue.BOX: {2: 3, 3: 2}, Cue.NOTHING: {2: 4, 3: 2}}
_SHARES = {
    Cue.BOX: np.array([0.15, 0.3, 0.45, 0.6, 0.75]),
    Cue.CLICK: np.array([0.04, 0.1, 0.2, 0.35]),
    Cue.NOTHING: np.array([0.015, 0.05, 0.14, 0.3, 0.5]),
}


class Candidate(NamedTuple):
    """A proposal, and its mask on the grid of the window in which it was found."""

    proposal: Proposal
    window: Window
    cells: Array
    source: ProposalSource

    def confidence(self) -> float:
        """The share of what might be object that surely is. A cut has none."""
        logits = self.proposal.logits
        sure = np.count_nonzero(logits > DOUBT_NATS) / np.count_nonzero(logits > -DOUBT_NATS)
        return 0.0 if self.source == ProposalSource.CUT else float(sure)


def candidates_in(window: Window, cue: Cue) -> Iterator[Candidate]:
    """The network's first, since those are kept where two are alike."""
    for logits, source in _answers(window, cue):
        yield from _candidate(Proposal(window.region, logits), window, source)
    is_seed, last = window.hard == OBJECT, np.empty(0, bool)
    seeds = [deepest_voxel(is_seed)] if is_seed.any() else []
    if cue != Cue.CLICK and not seeds:
        seeds = seed_cells(window, _SEEDS[cue][is_seed.ndim]) + (peak_cells(window) if cue == Cue.NOTHING else [])
    for cells in parametric_cuts(window, seeds, _SHARES[cue]):
        if np.count_nonzero(cells) >= LEAST_CELLS and not np.array_equal(cells, last):
            yield cut_candidate(window, cells)
        last = cells


def cut_candidate(window: Window, cells: Array) -> Candidate:
    """Of a plain mask on the window's grid."""
    logits = np.where(cells, np.float32(SURE_NATS), np.float32(-SURE_NATS)) / 2
    return Candidate(Proposal(window.region, logits), window, cells, ProposalSource.CUT)


def boxed(candidate: Candidate) -> Iterator[Candidate]:
    """What the network makes of a box around the candidate, which mends a ragged or a partial one."""
    job, bounds = candidate.window.job, candidate.proposal.bounds()
    box = _grown(bounds, SLACK, job.volume.shape)
    view = _grown(box, MARGIN[len(box)], job.volume.shape)
    if job.fits(view):
        window = Window(job, view)
        network_input, seeds = window.network_input(box)
        yield from _candidate(
            _confined(view, network_input.first_answer(seeds, 2), box), candidate.window, ProposalSource.BOXED
        )


def _grown(region: Region, share: float, shape: tuple[int, ...]) -> Region:
    return region_around(*corners(region), share * np.array(extent(region)), shape)


def _confined(view: Region, logits: Array, box: Region) -> Proposal:
    """The network's answer means nothing outside its box."""
    start, stop = (np.array(corners(box)) - corners(view)[0]) * logits.shape / extent(view)
    inside, confined = region_around(start, stop, 0, logits.shape), np.full_like(logits, -SURE_NATS)
    confined[inside] = logits[inside]
    return Proposal(view, confined)


def _answers(window: Window, cue: Cue) -> Iterator[tuple[Array, ProposalSource]]:
    network_input, seeds = window.network_input(None if cue == Cue.CLICK else window.region)
    first = network_input.first_answer(seeds, 2 if cue == Cue.CLICK else 3)
    yield first, ProposalSource.NETWORK
    yield first + SHIFT_NATS, ProposalSource.SWAYED
    yield first - SHIFT_NATS, ProposalSource.SWAYED
    if cue == Cue.CLICK:
        return
    if cue == Cue.NOTHING:
        network_input = window.network_input(None)[0]
    for seed in seed_cells(window, _MADE_UP_CLICKS[cue][first.ndim]):
        window.job.monitor.check()
        cell, more = tuple(cells_of(seed, window.grid, network_input.grid)), seeds.copy()
        # In a box, each click contradicts the first answer.
        more[int(cue == Cue.NOTHING or first[cell] <= 0)][cell] = True
        logits = network_input.first_answer(more, 2)
        yield (_only(logits, more[1]) if cue == Cue.NOTHING else logits), ProposalSource.SWAYED


def _only(logits: Array, anchors: Array) -> Array:
    """Without the pieces that hold none of the anchors."""
    strays = (logits > 0) & ~pieces_holding(logits > 0, anchors)
    return np.where(strays, np.float32(-SURE_NATS), logits)


def _candidate(proposal: Proposal, window: Window, source: ProposalSource) -> Iterator[Candidate]:
    """The proposal less what is barred or lies apart from the clicks, unless too little is left."""
    region, logits, marks = proposal.region, proposal.logits.clip(-SURE_NATS, SURE_NATS), window.job.marks
    barred = Proposal(window.region, (window.hard == BACKGROUND).astype(np.float32)).on(region, logits.shape)
    logits[(barred > 0.99) | (barred < 0)] = -SURE_NATS
    if not marks.rois:
        anchors = np.zeros(logits.shape, bool)
        anchors[tuple(cells_of(local(marks.object_seeds, region), extent(region), logits.shape).T)] = True
        logits = _only(logits, ndi.maximum_filter(anchors, 3))
    proposal = Proposal(region, logits)
    cells = (proposal.on(window.region, window.grid) > 0) & (window.hard != BACKGROUND)
    if np.count_nonzero(cells) >= LEAST_CELLS:
        yield Candidate(proposal, window, cells, source)
