"""A mask with its certificate."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError
from .grid import Array, Region

if TYPE_CHECKING:
    from .monitor import Monitor

LIKELY_GOOD = 0.85  # The least expected Dice of a mask that is not put up for checking.


class Doubt(NamedTuple):
    """Where a result is least certain.

    Attributes:
        uncertainty: float32 over the result's region, from 0 for certain to 1 for a toss-up.
        places: (n, ndim) voxels of the image that are worth a look, the least certain first.
    """

    uncertainty: Array
    places: Array


@dataclass(frozen=True, eq=False)
class Result:
    """A mask, its energy, and a proven lower bound on the energy of every mask that obeys the same prompts.

    Attributes:
        shape: the image's spatial shape.
        region: the slices that were solved. Everything outside them is background.
        draw: builds `region_labels`, the labels inside `region`. Large images never need more than those.
        lower_bound: None where nothing is proven.
        scope: in words, what the bound is a bound on.
        score: the energy of labels inside `region`, infinite if they break a constraint.
        unconstrained_energy: the minimum without the connectivity or tightness constraints, if there are any.
        seeds: builds the labels of the object seeds alone.
        trivial_energy: that of the seeds alone, if `score` cannot tell because other images' masks change too.
        prover: takes this result, seconds and a monitor, and returns it with a better bound.
        doubter: computes `doubt`.
        judge: computes `estimates` from labels inside `region`.
        estimator: computes `expected_dice`, where there is no judge.
        caveat: in words, a reason to look at the mask that the bound does not show.
        better: a result with a lower energy that `tighten` came across.

    Example:
        >>> result = gs.segment(image, [gs.Box((10, 10), (50, 50))])
        >>> print(result.mask.sum(), result.gap, result.verdict)
    """

    shape: tuple[int, ...]
    region: Region
    draw: Callable[[], Array] = field(repr=False)
    lower_bound: float | None
    scope: str
    score: Callable[[Array], float] = field(repr=False)
    energy: float
    seeds: Callable[[], Array] = field(repr=False)
    unconstrained_energy: float | None = field(default=None, repr=False)
    trivial_energy: float | None = field(default=None, repr=False)
    prover: "Callable[[Result, float, Monitor | None], Result] | None" = field(default=None, repr=False)
    doubter: "Callable[[Monitor | None], Doubt] | None" = field(default=None, repr=False)
    judge: Callable[[Array], dict[int, float]] | None = field(default=None, repr=False)
    estimator: Callable[[], float] | None = field(default=None, repr=False)
    caveat: str = field(default="", repr=False)
    better: "Result | None" = field(default=None, repr=False)

    @cached_property
    def region_labels(self) -> Array:
        """The labels inside `region`, in its shape."""
        return self.draw()

    @cached_property
    def mask(self) -> Array:
        """Booleans in the image's spatial shape, true on every object. It is built on first use."""
        return self._embed(bool)

    @cached_property
    def labels(self) -> Array:
        """int32 in the image's spatial shape, with 0 for background. It is built on first use."""
        return self._embed(np.int32)

    @property
    def gap(self) -> float | None:
        """The energy less the lower bound, or None where nothing is proven."""
        return None if self.lower_bound is None else self.energy - self.lower_bound

    @cached_property
    def relative_gap(self) -> float | None:
        """The gap over what is at stake, which neither added constants nor more background can change."""
        if self.lower_bound is None:
            return None
        gap = self.energy - self.lower_bound
        if gap == 0:
            return 0.0
        if self.unconstrained_energy is not None:
            return gap / (self.energy - self.unconstrained_energy)
        trivial = self.score(self.seeds()) if self.trivial_energy is None else self.trivial_energy
        return gap / (max(trivial, self.energy) - self.lower_bound)

    @property
    def is_optimal(self) -> bool:
        """Whether it is proven that no mask within `scope` has less energy."""
        return self.gap == 0

    @cached_property
    def expected_dice(self) -> float | None:
        """An estimate, from 0 to 1, of how well a person's mask would agree. None where nothing is known.

        Of several objects, it is the mean of their `estimates`. It is computed when it is first asked for.
        """
        if self.judge is not None:
            return sum(self.estimates.values()) / max(1, len(self.estimates))
        return None if self.estimator is None else self.estimator()

    @cached_property
    def estimates(self) -> dict[int, float]:
        """The expected Dice of each object, by its label. Empty where nothing is known."""
        if self.judge is not None:
            return self.judge(self.region_labels)
        return {} if self.expected_dice is None else {1: self.expected_dice}

    @property
    def verdict(self) -> str:
        """What was proven, in the annotator's words, and any caveat."""
        return f"{self._proven()}; {self.caveat}" if self.caveat else self._proven()

    def _proven(self) -> str:
        if self.relative_gap is None:
            return f"no bound {self.scope}"
        if self.is_optimal:
            return f"optimal {self.scope}"
        proven = math.floor(100 * (1 - self.relative_gap))
        if self.unconstrained_energy is not None:
            return f"{proven}% of this connection's cost is proven necessary, {self.scope}"
        return f"at least {proven}% of the best possible gain is reached, {self.scope}"

    def proof(self) -> str:
        """The certificate as lines of text."""
        bound = "none" if self.lower_bound is None else f"{self.lower_bound:,.0f}"
        gap = "none" if self.gap is None else f"{self.gap:,.0f} ({self.relative_gap:.1%})"
        return f"energy: {self.energy:,.0f}\nlower bound: {bound}\ngap: {gap}\n{self.verdict}"

    def readout(self) -> str:
        """The certificate, with the estimate on a line of its own before the verdict."""
        *figures, verdict = self.proof().splitlines()
        estimate = [] if self.expected_dice is None else [f"estimated Dice: {self.expected_dice:.2f} (not proven)"]
        return "\n".join([*figures, *estimate, verdict])

    def tighten(self, seconds: float = 2, monitor: "Monitor | None" = None) -> "Result":
        """Search for a better lower bound. Each call goes on where the last one stopped.

        Args:
            seconds: about how long to search.
            monitor: hears of the progress. Cancelling it ends the search early, and raises nothing.

        Returns:
            The same mask with the best bound so far. A mask with less energy, if one was met, is its `better`.
        """
        return self if self.prover is None or self.is_optimal else self.prover(self, seconds, monitor)

    def doubt(self, monitor: "Monitor | None" = None) -> Doubt:
        """Which voxels would change sides for the least change of energy. It takes about ten more cuts."""
        if self.doubter is None:
            raise InputError("Uncertainty is not available for traces, or for regions that were solved coarse to fine.")
        return self.doubter(monitor)

    def evaluate(self, mask: ArrayLike) -> float:
        """The energy of any mask of the image's shape; infinite if it breaks a constraint or leaves `region`."""
        candidate = np.asarray(mask)
        if candidate.shape != self.shape:
            raise InputError(f"The mask has shape {candidate.shape}; give one of the image's shape, {self.shape}.")
        inside = candidate[self.region]
        return self.score(inside) if np.count_nonzero(inside) == np.count_nonzero(candidate) else math.inf

    def with_labels(self, region_labels: Array, energy: float) -> "Result":
        """This certificate for other labels of the region, which `score` gave this energy."""
        return replace(self, draw=lambda: region_labels, energy=energy, better=None)

    def _embed(self, dtype: type) -> Array:
        whole: Array = np.zeros(self.shape, dtype)
        whole[self.region] = self.region_labels
        return whole
