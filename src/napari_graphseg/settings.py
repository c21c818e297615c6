"""Everything besides the image and the prompts that a result depends on."""

from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from .errors import InputError

# Method -> when to use it.
METHODS = {
    "auto": "Start here: works from a box or a single click on most images.",
    "graphcut": "Classic seeded cut: for object and background strokes on clearly different intensities.",
    "grabcut": "Refits the colours to the mask in turns: for a box around a colourful object.",
    "onecut": "Splits colours as cleanly as it can in one exact cut: for an object with colours of its own.",
    "guided": "Many proposals in the box vote for a shape: for a detector's boxes, or loose ones around cells.",
    "joint": "Slower, but can prove mask and colours optimal together: for a box around an object of modest size.",
}


def _setting(default: object, label: str, tooltip: str, **limits: object) -> Any:
    """A field whose metadata builds its control in the widget. `limits` is `range` or `choices`."""
    return field(default=default, metadata={"label": label, "tooltip": tooltip, **limits})


@dataclass(frozen=True)
class Settings:
    """The keyword arguments of `Segmenter` and `segment`.

    Args:
        method: how the energy is built; one of `METHODS`.
        smoothness: scales the cost of the boundary. Higher gives rounder objects; lower follows fine detail.
        appearance: "histogram" or "mixture", how the classic methods model colours.
        superpixels: the cost a voxel of splitting a small patch of like colour. 0 is off.
        one_piece: join each stray piece to the object or drop it, whichever costs less.
        tight_box: the object comes near every side of its box.
        search_steps: how many trial cuts the search for one connection may make.
        max_megavoxels: the memory budget, at about 100 MB each. A larger box is solved coarse to fine, with no bound.

    Example:
        >>> gs.segment(image, [box], smoothness=2, one_piece=True)
    """

    method: str = _setting("auto", "Method", "How the energy is built.", choices=tuple(METHODS))
    smoothness: float = _setting(
        1.0, "Smoothness", "Higher gives rounder objects; lower follows fine detail.", range=(0.0, 100.0)
    )
    appearance: str = _setting(
        "histogram",
        "Appearance",
        "How the classic methods model colours. A mixture is slower, and suits many channels or few marked voxels.",
        choices=("histogram", "mixture"),
    )
    superpixels: float = _setting(
        0.0,
        "Superpixel consistency",
        "The cost a voxel of splitting a small patch of like colour. About 0.5 keeps thin parts; 0 is off.",
        range=(0.0, 100.0),
    )
    one_piece: bool = _setting(
        False, "One piece", "Join each stray piece to the object or drop it, whichever costs less."
    )
    tight_box: bool = _setting(
        False, "Tight box", "The object comes near every side of its box. Try it when it shrinks."
    )
    search_steps: int = _setting(
        2000,
        "Search steps",
        "How many trial cuts the search for one connection may make. More can find a cheaper one.",
        range=(0, 1_000_000),
    )
    max_megavoxels: float = _setting(
        32.0,
        "Memory budget (megavoxels)",
        "A larger box is solved coarse to fine, with no bound. A megavoxel takes about 100 MB.",
        range=(0.001, 1000.0),
    )

    @classmethod
    def known(cls, stored: dict[str, Any]) -> "Settings":
        """From a file, which another version may have written."""
        return cls(**{setting.name: stored[setting.name] for setting in fields(cls) if setting.name in stored})

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, about = getattr(self, setting.name), setting.metadata
            if "choices" in about and value not in about["choices"]:
                raise InputError(f"{setting.name} must be one of {', '.join(about['choices'])}, not {value!r}.")
            if isinstance(setting.default, int) and not isinstance(value, Integral | np.bool_):
                kind = "True or False" if isinstance(setting.default, bool) else "a whole number"
                raise InputError(f"{setting.name} must be {kind}, not {value!r}.")
            if "range" in about:
                low, high = about["range"]
                if not (isinstance(value, Real) and low <= value <= high):
                    raise InputError(f"{setting.name} must be a number from {low:g} to {high:g}, not {value!r}.")
