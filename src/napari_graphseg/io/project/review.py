"""The review queue: which objects a person should look at, and in what order."""

from collections.abc import Iterable
from typing import NamedTuple

from ...result import LIKELY_GOOD
from .reader import ProjectReader
from .records.image import Frame
from .storage.change import Change


class ReviewItem(NamedTuple):
    """An object in one frame. `expected_dice` is None if it was never estimated, or has been edited since."""

    id: int
    frame: Frame
    expected_dice: float | None
    is_reviewed: bool

    @property
    def rank(self) -> tuple[float, int, Frame]:
        """The least likely to be right come first. Those without an estimate lie between the doubtful and the good."""
        return LIKELY_GOOD if self.expected_dice is None else self.expected_dice, self.id, self.frame


class ReviewQueue:
    """Whatever has voxels and is not reviewed waits here, however it was made.

    Each object is read once. To keep a queue while the project changes, add `update` to the project's listeners.
    """

    def __init__(self, project: ProjectReader) -> None:
        self.project = project
        self._items: dict[int, list[ReviewItem]] = {}

    def items(self, id: int) -> list[ReviewItem]:
        """One for each frame that holds the object, reviewed or not."""
        if id not in self._items:
            project, record = self.project, self.project.record(id)
            self._items[id] = [
                ReviewItem(id, frame, project.expected_dice(record, frame), project.is_reviewed(id, frame))
                for frame in project.frames_of(id)
            ]
        return self._items[id]

    def waiting(self, ids: Iterable[int] | None = None) -> list[ReviewItem]:
        """What is not reviewed, of these objects or of all, in the order of `ReviewItem.rank`."""
        items = (item for id in (self.project.names() if ids is None else ids) for item in self.items(id))
        return sorted((item for item in items if not item.is_reviewed), key=lambda item: item.rank)

    def update(self, change: Change) -> None:
        if change.touches("estimate/") or change.touches("image"):
            self._items.clear()
        for id in change.ids:
            self._items.pop(id, None)
