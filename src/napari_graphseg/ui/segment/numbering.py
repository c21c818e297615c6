"""Which prompt belongs to which object, when several are worked on at once."""

from dataclasses import replace

import numpy as np

from ...grid import Array
from ...prompts import Box, Outline, Prompt, Seeds
from ..marking.marks import Mark


class Numbering:
    """Labels prompts in the order in which they were made.

    Each box, outline and object click begins an object, except that the first click in a box belongs to that box.
    So one click corrects what a box found, and two part it. A stroke adds to the object that was marked last.
    """

    def __init__(self) -> None:
        self._count = self._latest = 0
        self._unclicked: list[Box | Outline] = []

    def label(self, prompt: Prompt, mark: Mark, is_painted: bool) -> Prompt:
        """`is_painted` says that the mark is paint on the preview, whose colour names its object."""
        if isinstance(prompt, Box | Outline):
            fence = replace(prompt, label=self._begin())
            self._unclicked.append(fence)
            return fence
        if not isinstance(prompt, Seeds) or not prompt.label:
            return prompt
        if is_painted:
            self._count = max(self._count, mark.value)
            return Seeds(prompt.points, mark.value)
        if mark.kind != "click":
            return Seeds(prompt.points, self._latest or self._begin())
        for fence in reversed(self._unclicked):
            if fence.label is not None and _holds(fence, prompt.points[0]):
                self._unclicked.remove(fence)
                self._latest = fence.label
                return Seeds(prompt.points, fence.label)
        return Seeds(prompt.points, self._begin())

    def _begin(self) -> int:
        self._count = self._latest = self._count + 1
        return self._count


def _holds(fence: Box | Outline, voxel: Array) -> bool:
    if isinstance(fence, Box):
        return bool(((voxel >= fence.start) & (voxel < fence.stop)).all())
    local = voxel - np.array(fence.origin)
    return bool(((local >= 0) & (local < fence.mask.shape)).all() and fence.mask[tuple(local)])
