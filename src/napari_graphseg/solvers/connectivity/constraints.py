"""Resolves the connectivity prompts and settings of a job, and meets them."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from ...energy import BACKGROUND, OBJECT, Energy
from ...errors import InputError
from ...grid import Array, Region, corners, edge_ends, extent, within
from ...prompts import Connect
from ...terms.geodesic import cheapest_paths
from ...terms.pieces import pieces_holding
from ...terms.shape import deepest_voxel
from ..cut import Cutter
from ..job import Job
from .bridge import NOTABLE_GAP, Bridge, background_crossed, discounted
from .joiner import Joiner, PinnedCut
from .link import Constrained, Link, make_brush, room_for

# Under a tight box, the object comes within this share of the box's size of each of its sides.
TIGHTNESS = 0.15
# It gets there at this share of the box's least size as width, so that a spur of one voxel will not do.
TIGHT_WIDTH_SHARE = 0.15
TIGHT_WIDTHS = {2: (3, 9), 3: (3, 5)}  # least and most, in finest voxels
# A stray piece is dropped without a search if the rough cost of joining it is this many times what it gains.
HOPELESS = 4
MAX_STRAYS_TRIED = 32


class Connected(NamedTuple):
    """A mask that meets a job's constraints.

    Attributes:
        constrained: the energy and the constraints, as they were resolved.
        floor: that energy's minimum without the constraints.
    """

    mask: Array
    constrained: Constrained
    floor: float
    caveat: str


def is_constrained(job: Job) -> bool:
    return bool(job.marks.connects) or job.settings.one_piece or (job.settings.tight_box and bool(job.marks.rois))


def meet_constraints(job: Job, region: Region, energy: Energy) -> Connected:
    job.monitor.report("Connecting")
    spacing, origin, cutter = job.volume.spacing, corners(region)[0], job.memo("cutter", None, Cutter)
    unlinked = cutter.minimise(energy, job.monitor).mask
    bridges = [_bridge(job, connect, origin, unlinked) for _, connect in job.marks.connects]
    energy = discounted(energy, [bridge for bridge in bridges if bridge], spacing)
    joiner = Joiner(energy, spacing, cutter, job.monitor, job.settings.search_steps)
    links, caveats = [], []
    for (name, connect), bridge in zip(job.marks.connects, bridges, strict=True):
        link = _resolve(connect, name, origin, joiner.state, bridge, spacing)
        joiner.join(link)
        links.append(link)
        if bridge and (gap := background_crossed(link, bridge, joiner.state.mask, unlinked)) >= NOTABLE_GAP:
            caveats.append(f"{name} crosses {gap} voxels of plain background, where no filament shows")
    if job.settings.tight_box and job.marks.rois:
        for link in _tight_links(within(job.marks.bounds, region), energy, joiner.state.mask, spacing):
            joiner.join(link)
            links.append(link)
    mask = _one_piece(joiner, links, spacing) if job.settings.one_piece else joiner.state.mask
    constrained = Constrained(energy, links, job.settings.one_piece)
    return Connected(mask, constrained, joiner.unconstrained.value, "; ".join(caveats))


def _largest_piece(mask: Array) -> Array:
    pieces = ndi.label(mask)[0]
    largest: Array = pieces == 1 + np.bincount(pieces.ravel(), minlength=2)[1:].argmax()
    return largest


def _ends(connect: Connect, origin: Array, mask: Array) -> tuple[Array, Array]:
    targets = np.argwhere(_largest_piece(mask)) if connect.b is None else np.array([connect.b]) - origin
    return np.array([connect.a]) - origin, targets


def _bridge(job: Job, connect: Connect, origin: Array, mask: Array) -> Bridge | None:
    """The filament across the gap between the pieces at a connection's ends. None if they are one piece."""
    here, there = (pieces_holding(mask, tuple(end.T)) for end in _ends(connect, origin, mask))
    if (here & there).any():
        return None
    sources, targets = sorted((np.argwhere(here), np.argwhere(there)), key=len)
    start = sources[KDTree(targets * job.volume.spacing).query(sources * job.volume.spacing)[0].argmin()]
    assert job.find_bridge is not None
    return job.find_bridge(job.volume, start + origin, targets + origin, job.monitor).in_gap(origin, mask)


def _resolve(
    connect: Connect, name: str, origin: Array, state: PinnedCut, bridge: Bridge | None, spacing: Array
) -> Link:
    source, targets = _ends(connect, origin, state.mask)
    if connect.width:
        return Link(source, targets, make_brush(connect.width, spacing), name)
    # An estimated width yields to seeds, accepted objects and the box.
    for width in range(bridge.width() if bridge else 1, 0, -1):
        link = Link(source, targets, make_brush(width, spacing), name)
        if link.holds(state.pinned.hard != BACKGROUND):
            break
    return link


def _tight_links(box: Region, energy: Energy, mask: Array, spacing: Array) -> list[Link]:
    """A link from the heart of the object to each side. Paths from side to side would not have to meet."""
    size, is_open = np.array(extent(box)), energy.hard != BACKGROUND
    least, most = TIGHT_WIDTHS[mask.ndim]
    brush = make_brush(np.clip(round(TIGHT_WIDTH_SHARE * (size * spacing).min()), least, most), spacing)
    room = room_for(brush, is_open)
    if not room.any():
        brush, room = make_brush(1, spacing), is_open
    if not room.any():
        raise InputError("The tight box holds nothing but background and accepted objects. Draw it around the object.")
    body = _largest_piece(mask & room) if (mask & room).any() else _largest_piece(room)
    heart = deepest_voxel(body)[None]
    pieces = ndi.label(room)[0]
    voxels = np.argwhere(pieces == pieces[tuple(heart[0])])
    start, stop = corners(box)
    links = []
    for axis, slack in enumerate(TIGHTNESS * size):
        # Where seeds or accepted objects keep it from a side, the object goes as far as it can.
        along = voxels[:, axis]
        sides = along <= max(start[axis] + slack, along.min()), along >= min(stop[axis] - 1 - slack, along.max())
        links += [Link(heart, voxels[side], brush, "The tight box") for side in sides]
    return links


def _gains(energy: Energy, pieces: Array, count: int) -> Array:
    """By how much each piece lowers the unary and pairwise terms; index 0 is background."""
    costs = np.bincount(pieces.ravel(), energy.unary.ravel(), count + 1)
    for offset, weights in energy.weights.items():
        here, there = edge_ends(offset, pieces.shape)
        cut = (pieces[here] > 0) != (pieces[there] > 0)
        costs += np.bincount(np.maximum(pieces[here][cut], pieces[there][cut]), weights[here][cut], count + 1)
    return -costs


def _one_piece(joiner: Joiner, links: list[Link], spacing: Array) -> Array:
    """Join each stray piece to the main one or drop it, whichever costs less (Vicente, 2011, §3.4.2)."""
    pinned, mask, _ = joiner.state
    pieces, count = ndi.label(mask)
    if count <= 1:
        return mask
    gains = _gains(pinned, pieces, count)
    order = 1 + np.argsort(-gains[1:], kind="stable")
    needed = np.zeros(count + 1, bool)
    needed[pieces[pinned.hard == OBJECT]] = True
    for link in links:
        needed[pieces[tuple(link.sources.T)]] = True
    main, *strays = sorted(order, key=lambda piece: not needed[piece])
    voxels = np.argwhere(mask)
    numbers, first = np.unique(pieces[mask], return_index=True)
    anchors = dict(zip(numbers, voxels[first][:, None], strict=True))
    brush = make_brush(1, spacing)
    toll = joiner.toll(brush, mask, pinned.hard != BACKGROUND)
    rough = cheapest_paths(toll, anchors[main], np.ones(mask.ndim), reach=1, limit=HOPELESS * gains[strays].max() + 1)
    hopeful = [s for s in strays if not needed[s] and rough.cost[tuple(anchors[s][0])] <= HOPELESS * gains[s]]
    for stray in [s for s in strays if needed[s]] + hopeful[:MAX_STRAYS_TRIED]:
        name = "Under one piece, an object seed"
        joiner.join(Link(anchors[stray], anchors[main], brush, name), math.inf if needed[stray] else gains[stray])
    pieces = ndi.label(joiner.state.mask)[0]
    whole: Array = pieces == pieces[tuple(anchors[main][0])]
    return whole
