"""The planes of an image, each the right way up."""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from ...io.image import SPACE, Image
from .axes import Role
from .geometry import affine_of
from .placing import FILE
from .source import Source

# By the patient's axes z, y and x: the two ends of each, the plane across it, and how that plane is shown.
ENDS = ("IS", "AP", "RL")
NAMES = ("Axial", "Coronal", "Sagittal")
DOWN_OR_RIGHT = (-1, 1, 1)  # The head is up, and the patient's left or back is on the right.
AWAY = (1, 1, -1)  # They are seen from the feet, from the front and from the left.
THICK = 1.5  # Slices that are this many times thicker than their pixels are wide were acquired as slices.


class Plane(NamedTuple):
    """A way to look at the voxel grid. Axes are those of the image's layer.

    Attributes:
        normal: the axis across the plane. A flat image has none.
        axes: those that run down the screen and to its right.
        signs: 1 where the index rises down the screen, to its right and away from the eye, and otherwise -1.
        letters: the patient's sides at the top, bottom, left and right; empty if the image is not medical.
    """

    name: str
    normal: int | None
    axes: tuple[int, int]
    signs: tuple[int, int, int]
    letters: str = ""


def medical_file(source: Source) -> Image | None:
    """The image's file, if that says how the patient lies."""
    file: Image | None = source.image.metadata.get(FILE)
    return file if file is not None and file.is_medical else None


def is_volume(source: Source) -> bool:
    return len(source.spatial_shape) == 3 and min(source.spatial_shape) > 1


def world_signs(source: Source) -> list[int]:
    """For each axis, -1 if the layer is flipped in napari's world, and otherwise 1."""
    return [-1 if step < 0 else 1 for step in np.diag(affine_of(source.image)[0])]


def planes_of(source: Source) -> list[Plane]:
    """Three for three axes of space, axial first, and otherwise one. An oblique plane gets the nearest name."""
    space, flips = source.axes(Role.SPACE), world_signs(source)
    anatomy = _anatomy(source)
    lying = anatomy or {rank: (axis, flips[axis]) for rank, axis in enumerate(space, 3 - len(space))}
    planes = []
    for across in range(3):
        down, right = (rank for rank in range(3) if rank != across)
        if down not in lying or right not in lying:
            continue
        normal, depth = lying.get(across, (None, 1))
        axes, signs = zip(lying[down], lying[right], strict=True)
        if anatomy:
            upright = signs[0] * DOWN_OR_RIGHT[down], signs[1] * DOWN_OR_RIGHT[right], depth * AWAY[across]
            letters = "".join(ENDS[rank][:: DOWN_OR_RIGHT[rank]] for rank in (down, right))
            planes.append(Plane(NAMES[across], normal, axes, upright, letters))
        else:
            planes.append(Plane(SPACE[right] + SPACE[down], normal, axes, (*signs, -depth)))
    return planes


def first_plane(source: Source, planes: list[Plane]) -> Plane:
    """The one in which thick slices were acquired, or else the axial one."""
    if len(planes) == 1:
        return planes[0]
    steps = dict(zip(source.axes(Role.SPACE), source.full_spacing, strict=True))
    is_acquired = (
        source.shape[plane.normal] == 1 or steps[plane.normal] >= THICK * max(steps[axis] for axis in plane.axes)
        for plane in planes
        if plane.normal is not None
    )
    return next((plane for plane, is_so in zip(planes, is_acquired, strict=True) if is_so), planes[0])


def _anatomy(source: Source) -> dict[int, tuple[int, int]]:
    """By the patient's axis: the layer's axis that is nearest to it, and 1 if both rise together, or else -1."""
    file, space = medical_file(source), source.axes(Role.SPACE)
    letters = [str(source.image.axis_labels[axis]).upper() for axis in space]
    if file is None or not set(letters) <= set(SPACE):
        return {}
    columns = file.direction[:, [SPACE.index(letter) for letter in letters]]
    ranks = max(permutations(range(3), len(space)), key=lambda own: np.abs(columns[own, range(len(space))]).sum())
    return {rank: (space[at], 1 if columns[rank, at] > 0 else -1) for at, rank in enumerate(ranks)}
