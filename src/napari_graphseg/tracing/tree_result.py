"""A tree's mask and certificate, from those of its branches."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import methodcaller

import numpy as np

from ..errors import Cancelled
from ..grid import Array, enclosing, extent, within
from ..monitor import Monitor
from ..result import Result
from .evidence import Evidence
from .growth import Growth
from .soma import Soma
from .tracer import Trace
from .tree import Tree

TURN_SECONDS = 0.1


@dataclass(eq=False)
class Leg:
    """The mask of one route. `trace` is replaced as its bound tightens."""

    trace: Trace


@dataclass(frozen=True, eq=False, kw_only=True)
class TreeTrace(Result):
    """A tree's mask and certificate, with its centrelines.

    Each branch has its own energy; these add up, and so do their bounds. Branches overlap at the forks, so no other
    mask can be shared out among them and scored.

    Attributes:
        nodes: (n, ndim) in voxels.
        parents: (n,) each node's parent as an index, and -1 at the root.
        radii: (n,) in the unit of `spacing`.
        doubts: (n,) from 0 to 1 for a proposed branch, never less than the parent's; 0 on the way to a given tip.
        length: in the unit of `spacing`.
        tree: the same nodes as a `Tree`, with radii in voxels.
        soma: the cell body that the root lies in, if any. The mask holds only the routes through it.

    Example:
        >>> neuron = gs.trace_tree(image, root=(70, 5))
        >>> doubtful = neuron.nodes[neuron.doubts >= 0.5]
    """

    nodes: Array = field(repr=False)
    parents: Array = field(repr=False)
    radii: Array = field(repr=False)
    doubts: Array = field(repr=False)
    length: float
    tree: Tree = field(repr=False)
    soma: Soma | None = field(repr=False)
    legs: Sequence[Leg] = field(repr=False)

    @classmethod
    def of(cls, growth: Growth, legs: Sequence[Leg], soma: Soma | None, caveat: str = "") -> "TreeTrace":
        traces = [leg.trace for leg in legs]
        volume, region = traces[0].evidence.image.volume, enclosing(trace.region for trace in traces)
        energy, tree = sum(trace.energy for trace in traces), growth.tree.scaled(1 / volume.spacing)

        def join(part: Callable[[Trace], Array]) -> Array:
            labels = np.zeros(extent(region), np.uint8)
            for trace in traces:
                labels[within(trace.region, region)] |= part(trace)
            return labels

        def estimate() -> float:
            return float(np.average([t.expected_dice or 0 for t in traces], weights=[len(t.voxels) for t in traces]))

        draw = partial(join, methodcaller("draw"))
        return cls(
            shape=volume.shape,
            region=region,
            draw=draw,
            lower_bound=None,
            scope=traces[0].scope + ", branch by branch" * (len(traces) > 1),
            score=lambda labels: energy if np.array_equal(labels != 0, draw()) else math.inf,
            energy=energy,
            seeds=partial(join, methodcaller("seeds")),
            unconstrained_energy=sum(trace.unconstrained_energy or 0 for trace in traces),
            estimator=estimate,
            caveat=caveat,
            nodes=tree.points,
            parents=tree.parents,
            radii=growth.radii * volume.finest,
            doubts=growth.doubts,
            length=growth.tree.length * volume.finest,
            tree=tree,
            soma=soma,
            legs=legs,
        ).latest()

    @property
    def branches(self) -> list[Trace]:
        """Each from the root or a fork to a tip."""
        return [leg.trace for leg in self.legs]

    @property
    def evidence(self) -> Evidence:
        return self.legs[0].trace.evidence

    @cached_property
    def voxels(self) -> Array:
        """(m, ndim), the mask as a list."""
        flat = np.concatenate([np.ravel_multi_index(tuple(trace.voxels.T), self.shape) for trace in self.branches])
        return np.transpose(np.unravel_index(np.unique(flat), self.shape))

    def weakest_of(self, branch: Trace) -> Array:
        """The voxels, (n, ndim), of a branch where a filament shows least. None is expected in the soma."""
        image = self.evidence.image
        if self.soma is not None:
            outside = branch.path[~self.soma.holds(image, branch.path // image.factors)]
            branch = replace(branch, path=outside) if len(outside) > 1 else branch
        return branch.path[branch.weakest]

    def latest(self) -> "TreeTrace":
        """With the bound as far as it has been tightened."""
        bound = sum(-math.inf if trace.lower_bound is None else trace.lower_bound for trace in self.branches)
        return replace(self, lower_bound=bound, prover=self._prove if self._open_legs() else None)

    def _open_legs(self) -> list[Leg]:
        return [leg for leg in reversed(self.legs) if leg.trace.prover is not None and not leg.trace.is_optimal]

    def _prove(self, _: Result, seconds: float, monitor: Monitor | None) -> Result:
        """The legs take turns, the latest first."""
        monitor = monitor or Monitor()
        began, silent = time.perf_counter(), monitor.silent()
        waiting: list[Leg] = []
        with suppress(Cancelled):
            while (spent := time.perf_counter() - began) < seconds:
                waiting = waiting or self._open_legs()
                if not waiting:
                    break
                monitor.check()
                monitor.report("Tightening the bound", spent / seconds, self.latest())
                leg = waiting.pop(0)
                tighter = leg.trace.tighten(TURN_SECONDS, silent)
                leg.trace = replace(leg.trace, lower_bound=tighter.lower_bound, prover=tighter.prover)
        return self.latest()
