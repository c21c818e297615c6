"""Where a template lies best on a map of costs: its shift, rotation and scale."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array
from ..prompts import Template
from .shape import signed_distance

SAMPLES = 200  # of the template's voxels, that stand for it
FIRST_TRIES, KEPT, TRIES, ROUNDS = 2000, 12, 32, 9
FIRST_SPREAD, NARROWING = 0.25, 0.7  # of each parameter's range
SHIFT_SHARE = 0.5  # of the template's radius, by which it may miss the middle of the evidence
RIM_SHARE = 0.5  # of its radius, up to which distances outside it are known
_IRRATIONALS = np.sqrt([2, 3, 5, 7, 11, 13, 17])


class Pose(NamedTuple):
    """Takes an offset from the template's centroid to a voxel: `matrix @ offset + centre`."""

    matrix: Array
    centre: Array


class Poser:
    """A pose is a row of numbers from -1 to 1: the scale, then the shift, then the rotation."""

    def __init__(self, template: Template, spacing: Array) -> None:
        self._template, self._spacing = template, spacing
        voxels = np.argwhere(template.mask)
        self._centroid = voxels.mean(axis=0)
        self._offsets = voxels[((_evenly(SAMPLES, 1)[:, 0] + 1) / 2 * len(voxels)).astype(int)] - self._centroid
        self.radius = float(np.linalg.norm((voxels - self._centroid) * spacing, axis=1).max()) + 0.5
        self._rim = np.ceil(RIM_SHARE * self.radius / spacing).astype(int) + 1
        self._voxel_count = len(voxels)

    def best(self, costs: Array, middle: Array) -> list[Pose]:
        """Poses near `middle` under which the template covers the lowest sum of costs, the best first."""
        ndim, walled = costs.ndim, np.pad(costs, 1, constant_values=0)
        width = 1 + ndim + ndim * (ndim - 1) // 2

        def sums(rows: Array) -> Array:
            matrices, centres = self._poses(rows, middle)
            places = np.rint(matrices @ self._offsets.T + centres[..., None] + 1).astype(np.intp)
            values = walled.take(np.ravel_multi_index(tuple(places.swapaxes(0, 1)), walled.shape, mode="clip"))
            total: Array = values.sum(axis=1) * self._template.scale ** (ndim * rows[:, 0])
            return total

        rows = _evenly(FIRST_TRIES, width)
        rows[:, 1 : 1 + ndim] **= 3  # mostly near the middle
        rows[::3, 2 + ndim :] = 0  # in a volume, objects often turn within the slices
        rows = rows[np.argsort(sums(rows), kind="stable")[:KEPT]]
        for turn, steps in enumerate(np.split(_evenly(TRIES * ROUNDS, width), ROUNDS)):
            steps[0] = 0
            tries = (rows[:, None] + FIRST_SPREAD * NARROWING**turn * steps).clip(-1, 1)
            rows = tries[np.arange(KEPT), sums(tries.reshape(-1, width)).reshape(KEPT, -1).argmin(axis=1)]
        return list(map(Pose, *self._poses(rows[np.argsort(sums(rows), kind="stable")], middle)))

    def distance(self, pose: Pose, shape: tuple[int, ...]) -> Array:
        """The distance to the posed template's boundary, in its radii and negative inside. It is 1 far from it."""
        inverse = np.linalg.inv(pose.matrix)
        offset = self._centroid + self._rim - inverse @ pose.centre
        distance: Array = ndi.affine_transform(self._distance / self.radius, inverse, offset, shape, order=1, cval=1)
        return distance

    def size(self, pose: Pose) -> float:
        """How many voxels the posed template has."""
        return self._voxel_count * abs(float(np.linalg.det(pose.matrix)))

    @cached_property
    def _distance(self) -> Array:
        return signed_distance(np.pad(self._template.mask, self._rim[:, None]), self._spacing).astype(np.float32)

    def _poses(self, rows: Array, middle: Array) -> tuple[Array, Array]:
        from scipy.spatial.transform import Rotation  # slow to import

        spacing, ndim = self._spacing, len(self._spacing)
        turns = np.zeros((len(rows), 3))
        turns[:, -(rows.shape[1] - 1 - ndim) :] = rows[:, 1 + ndim :]
        turns *= self._template.turn / np.maximum(np.linalg.norm(turns, axis=1, keepdims=True), 1)
        rotations = Rotation.from_rotvec(turns, degrees=True).as_matrix()[:, :ndim, :ndim]
        matrices = self._template.scale ** rows[:, :1, None] * rotations * spacing / spacing[:, None]
        return matrices, middle + rows[:, 1 : 1 + ndim] * SHIFT_SHARE * self.radius / spacing


def _evenly(count: int, width: int) -> Array:
    """Rows that spread evenly from -1 to 1, the first of them zeros. Unlike random ones, they never change."""
    rows: Array = 2 * ((np.arange(count)[:, None] * _IRRATIONALS[:width] + 0.5) % 1) - 1
    return rows
