"""What a method is given, and what it gives back."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, cast

from ..energy import Energy
from ..errors import InputError
from ..grid import Array, Region, extent
from ..learned.network import UNet
from ..monitor import Monitor
from ..settings import Settings
from ..terms.marks import Marks, local
from ..terms.seed_bias import add_seed_bias
from ..terms.volume import Patch, Volume
from .connectivity.bridge import FindBridge
from .cut import Cutter, Minimum

Value = TypeVar("Value")
FITTED = "for the fitted appearance"
LIMIT_MEGAVOXELS = 2200  # of any result's region, whose labels take at least a byte a voxel
LONG_STEP_VOXELS = 10**6  # from here on, a few passes over a region would delay a cancel


class Fit(NamedTuple):
    """An energy on `region`, whose rim must be hard background wherever the image goes on beyond it."""

    region: Region
    energy: Energy
    scope: str = FITTED


def refuse_above(megavoxels: float, region: Region, cure: str) -> None:
    size = extent(region)
    if math.prod(size) > megavoxels * 1e6:
        shrink = (megavoxels * 1e6 / math.prod(size)) ** (1 / len(size))
        raise InputError(
            f"The region to solve is {' x '.join(map(str, size))} voxels, more than the limit of {megavoxels:g} "
            f"megavoxels. {' x '.join(str(int(n * shrink)) for n in size)} would fit: {cure}."
        )


class Memo:
    """The last value computed under each name. It may change the time that a solve takes, never its result."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[object, Any]] = {}

    def __call__(self, name: str, key: object, compute: Callable[[], Value]) -> Value:
        """`key` must hold all that `compute` depends on, other than the image, the settings and the network."""
        # The entry is read once, since a step that a cancel left behind may yet replace it.
        entry = self._entries.get(name)
        if entry is None or entry[0] != key:
            del entry  # so that its memory is free for the new value
            self._entries.pop(name, None)
            self._entries[name] = entry = key, compute()
        return cast(Value, entry[1])


@dataclass(frozen=True)
class Job:
    volume: Volume
    marks: Marks
    settings: Settings
    monitor: Monitor
    memo: Memo
    find_bridge: FindBridge | None = None  # needed for connections
    network: UNet | None = None  # in place of the default method's own
    wants_bound: bool = True  # false where only the mask will be used

    def fits(self, region: Region) -> bool:
        return math.prod(extent(region)) <= self.settings.max_megavoxels * 1e6

    def check_size(self, region: Region) -> None:
        refuse_above(self.settings.max_megavoxels, region, "mark a smaller region or raise max_megavoxels")

    def patch(self, region: Region) -> Patch:
        """The normalised intensities of `region`. A region that is too large is refused before it is read."""
        self.check_size(region)
        self.monitor.report("Reading the image")
        return self.memo("patch", region, lambda: self.cancellable(region, lambda: self.volume.patch(region)))

    def cancellable(self, region: Region, compute: Callable[[], Value]) -> Value:
        """`compute`, which makes passes over `region`. If that is large, a cancel does not wait for it to end."""
        return self.monitor.wait_for(compute) if math.prod(extent(region)) >= LONG_STEP_VOXELS else compute()

    def bias(self, costs: Array, pixels: Array, region: Region, radius: float, nats: float, heeded: float) -> None:
        """Add a seed bias to `costs`, over `region`, around each seed that they favour by less than `heeded` nats."""
        for seeds, sign in ((self.marks.object_seeds, -1), (self.marks.background_seeds, 1)):
            inside = local(seeds, region)
            unheeded = inside[sign * costs[tuple(inside.T)] < heeded]
            add_seed_bias(costs, pixels, self.volume.spacing, unheeded, radius, sign * nats)

    def minimise(self, energy: Energy) -> Minimum:
        self.monitor.report("Cutting")
        return self.memo("cutter", None, Cutter).minimise(energy, self.monitor)
