"""Finding what several images share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from ..errors import InputError
from ..monitor import Monitor
from ..prompts import Prompt
from ..result import Result
from . import objects, pairs, shared_colours
from .group import Group
from .methods import COSEGMENTATION


def cosegment(
    images: Sequence[Any],
    channel_axis: int | None = None,
    method: str = "auto",
    *,
    prompts: Mapping[int, Iterable[Prompt]] | None = None,
    spacing: ArrayLike | Mapping[int, ArrayLike | None] | None = None,
    names: Sequence[str] | None = None,
    scorer: objects.Scorer | None = None,
    monitor: Monitor | None = None,
) -> list[Result]:
    """Find the object that several images have in common.

    Args:
        images: 2D or 3D. They may differ in size, but not in channels.
        channel_axis: the axis of each image that holds channels, if there is one.
        method: see `series.methods.COSEGMENTATION`.
        prompts: boxes, outlines and seeds, by the index of their image.
        spacing: of all images, or by index.
        names: what messages call the images.
        scorer: for "auto" and "objects", in place of the default.
        monitor: hears of the progress, and can cancel.

    Returns:
        A result for each image, in their order. Under "auto", its mask may hold several objects of the common kind.

    Example:
        >>> masks = [result.mask for result in gs.cosegment([image, next_image])]
    """
    method = str(method).lower()
    if method not in COSEGMENTATION:
        raise InputError(f"The method must be one of {', '.join(COSEGMENTATION)}, not {method!r}.")
    if scorer is not None and method not in ("auto", "objects"):
        raise InputError(f'A scorer is for the method "objects", not {method!r}.')
    group = Group(images, channel_axis, prompts, spacing, names, monitor)
    if method in pairs.MODELS:
        return pairs.solve(group, method)
    return shared_colours.solve(group) if method == "d" else objects.solve(group, scorer)
