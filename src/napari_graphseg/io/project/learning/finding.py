"""Finding all the objects of a class in a frame, as proposals."""

import math

import numpy as np

from ....errors import InputError
from ....grid import Array, Region, corners, extent, region_around, whole_region
from ....monitor import Monitor
from ..reader import ProjectReader
from ..records.image import Frame
from ..records.models import unpacked
from ..records.objects import Certificate
from ..records.proposals import Proposals
from .examples import labels_of, seen_objects

MOST_VOXELS = 2**25  # That are searched at once.


def fitted(region: Region, spacing: tuple[float, ...], middle: Array) -> Region:
    """As much of a region as can be searched at once, around a voxel."""
    start, stop = corners(region)
    sizes = stop - start
    while math.prod(sizes.tolist()) > MOST_VOXELS:
        longest = (sizes * spacing).argmax()
        sizes[longest] = sizes[longest] * 15 // 16
    first = np.clip(middle - sizes // 2, start, stop - sizes)
    return region_around(first, first + sizes, 0, stop.tolist())


def find_all(
    project: ProjectReader,
    frame: Frame,
    region: Region | None,
    value: int,
    label_set: int,
    monitor: Monitor,
) -> Proposals:
    """The project is only read. Objects that the region's border cuts are left for a search that holds them whole."""
    from ....instances import finder  # These load numba.
    from ....learning import Example, kinds

    shape = project.image.shape
    region = _checked(region or whole_region(shape), shape)
    pixels, spacing, channel_axis = project.case.pixels(frame)
    learned = project.learned(value)
    seen = [own for own in seen_objects(project, value, monitor, learned.first_id) if own.frame == frame]
    crop = np.asarray(pixels[(*region, slice(None)) if channel_axis is not None else region])
    known = Example(crop, labels_of(seen, region), spacing, channel_axis)
    kind = kinds.kind_for(known.volume, known, unpacked(learned.model), monitor)
    # The other objects are no examples, but keep their voxels.
    result = finder.find_all(
        known.volume, (project.labels(frame, label_set)[region] != 0).astype(np.int32), kind, monitor
    )
    labels, dice = np.zeros(extent(region), np.min_scalar_type(len(result.objects))), [0.0]
    start, stop = corners(region)
    for found in result.objects.values():
        low, high = corners(found.region) + start
        if not (((low == start) & (start > 0)) | ((high == stop) & (stop < shape))).any():
            labels[found.region][found.mask] = len(dice)
            dice.append(found.expected_dice)
    scene, origin = project.case.scene(frame), tuple(start.tolist())
    return Proposals(frame, origin, labels, np.array(dice), Certificate.of(result), scene, value, label_set)


def _checked(region: Region, shape: tuple[int, ...]) -> Region:
    if len(region) != len(shape) or not all(isinstance(span, slice) and span.step in (None, 1) for span in region):
        raise InputError(f"The region must be {len(shape)} slices without steps, such as np.s_[100:600, 0:500].")
    region = tuple(slice(*span.indices(size)[:2]) for span, size in zip(region, shape, strict=True))
    if min(extent(region)) < 1:
        raise InputError("That part lies outside the image.")
    if math.prod(extent(region)) > MOST_VOXELS:
        raise InputError(f"At most {MOST_VOXELS:,} voxels are searched at once. Give a smaller region.")
    return region
