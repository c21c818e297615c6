"""A project: the one owner of an image's annotation. Every change is one of its commands."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ...errors import InputError
from ...grid import Array, Region
from ...monitor import Monitor
from ...prompts import Box, Occupied, Prompt, Seeds
from ...settings import Settings
from ...tracing.growth import TreeClicks
from ...tracing.tree import Tree
from ..atomic import check_not_source
from ..image import SPACE, Image
from ..labels.exchange import check_export, export_format, write_segmentation
from ..reading import is_image, read_image
from ..tracks.files import write_tracks
from . import export, places
from .case import as_annotated, with_values_of
from .commands.base import PathLike
from .commands.importing import ImportCommands
from .commands.levels import LevelCommands
from .commands.proofreading import ProofreadingCommands
from .commands.proposals import ProposalCommands
from .commands.trees import TreeCommands
from .learning.finding import find_all
from .records.excerpts import watch
from .records.image import Frame, ImageInfo
from .records.masks import Mask
from .records.models import digest_of_model, unpacked
from .records.objects import Candidate, Traced, TracedTree
from .review import ReviewItem, ReviewQueue
from .storage.database import SUFFIX, Database
from .tracking.cells import tracker_for
from .tracking.series import Series
from .tree_space import TreeSpace

if TYPE_CHECKING:
    from ...learning import Model
    from ..table import Row

REPORTED_ROWS = 50  # Objects that are measured between two reports of progress.


class Project(ImportCommands, LevelCommands, ProofreadingCommands, ProposalCommands, TreeCommands):
    """Opens the project at `path` or, given an image file, the image's project, which is begun beside it if need be.

    There is no saving: a command is on the disk when it returns, and `undo` takes it back. One that raises `InputError`
    has changed nothing. Its cost depends on the voxels that it touches, and not on how many objects there are.

    Args:
        path: a .graphseg file, or an image.
        autosave: whether a project that has no file, or whose file fails, goes on in the autosave folder.

    Attributes:
        listeners: each is called with every `Change`, once that is saved.
        trouble: why the latest changes are in memory only; empty if they are saved.
        remark: why the project has left its file for an autosave.

    Example:
        with gs.Project("cells.tif") as project:
            project.add_class("nucleus")
            project.segment([gs.Box((10, 10), (40, 40))], label_class="nucleus")
            project.export_labels("nuclei.tif", by="class")
    """

    def __init__(self, path: PathLike, autosave: bool = False) -> None:
        path = Path(path).expanduser().absolute()
        if path.suffix.lower() == SUFFIX or not is_image(path):
            self._open(Database(path, autosave), None, autosave)
            return
        image = read_image(path)
        found = project_of(path) or places.beside(path)
        if not found.exists():
            Project.create(found, image).close()
        self._open(Database(found, autosave), None, autosave)
        try:
            image = with_values_of(self.image, as_annotated(self.image, image))
            info = ImageInfo.of(image, min(self.image.level, len(image.coarser)))
            self.check_image(replace(info, frames=self.image.frames) if image.time_points == 1 else info)
            self.image = replace(self.image, path=path)
            self.join_folder()
        except BaseException:
            self.close()
            raise

    @classmethod
    def create(
        cls,
        path: PathLike | None,
        image: ImageInfo | Image | Array,
        overwrite: bool = False,
        notes: dict[str, Any] | None = None,
        autosave: bool = False,
    ) -> Self:
        """Begin a project.

        Args:
            path: its file; None keeps it in memory.
            image: what it annotates. An array is an image with two or three spatial axes.
            overwrite: whether a file at `path` is replaced.
            notes: for `set_note`.
            autosave: as for opening one.
        """
        if not isinstance(image, ImageInfo | Image):
            if len(image.shape) not in (2, 3):
                raise InputError(f"An array of shape {image.shape} does not say what its axes are. Give a file.")
            image = Image(image, SPACE[-len(image.shape) :])
        project = cls.__new__(cls)
        project._open(
            Database(None, autosave), image if isinstance(image, ImageInfo) else ImageInfo.of(image), autosave
        )
        try:
            if isinstance(image, Image):
                project.attach(image)
            project.relink(project.image)
            for key, value in (notes or {}).items():
                project.set_note(key, value)
            if path is not None:
                project.save_as(path, overwrite)
        except BaseException:
            project.close()
            raise
        return project

    # Solving and accepting in one

    def segment(
        self,
        prompts: Iterable[Prompt],
        frame: Frame | int = (),
        *,
        name: str = "",
        label_class: str | int | None = None,
        label_set: str | int = 0,
        monitor: Monitor | None = None,
        **settings: Any,
    ) -> int:
        """Solve the prompts as `gs.segment` does, accept the object and return its id.

        If the prompts mark several objects, the others have the ids that follow. Other objects keep their voxels.

        Args:
            frame: the time point, if the image has several.
            label_class, label_set: each by its name or number.
            settings: those of `gs.Settings`, such as `method`.
        """
        from ...segmenter import Segmenter  # Loads numba.

        at, number = self._frame(frame), self.find_set(label_set)
        model = self.model_for("masks", self.find_class(label_class))
        if "model" in settings:
            raise InputError("A project keeps the models that it solves with. Give this one to use_model first.")
        segmenter = Segmenter(*self.case.pixels(at), model=unpacked(model), **settings)
        self._catch_up()
        given = watch([Occupied(self.labels(at, number)), *prompts])
        result = segmenter.solve(given, monitor)
        found = Candidate.each(self.case.scene(at), given, Settings(**settings), result, digest_of_model(model))
        if not found and (owner := self._owner(given, at, number)) is not None:
            raise InputError(f"Those prompts lie in {self.title(owner)}. To nest an object, give another label_set.")
        return self.accept([replace(own, name=name) for own in found.values()], at, label_class, number)[0]

    def trace(
        self,
        points: ArrayLike,
        frame: Frame | int = (),
        *,
        name: str = "",
        label_class: str | int | None = None,
        label_set: str | int = 0,
        monitor: Monitor | None = None,
    ) -> int:
        """Trace a filament through the points as `gs.trace` does, accept it and return its id."""
        at = self._frame(frame)
        candidate = self.trace_candidate(points, at, monitor, self.find_class(label_class))
        return self.accept([replace(candidate, name=name)], at, label_class, label_set)[0]

    def trace_tree(
        self,
        root: ArrayLike,
        tips: ArrayLike | None = None,
        frame: Frame | int = (),
        *,
        keep_doubtful: bool = True,
        name: str = "",
        label_class: str | int | None = None,
        label_set: str | int = 0,
        monitor: Monitor | None = None,
    ) -> int:
        """Trace a tree as `gs.trace_tree` does, accept it and return its id."""
        at = self._frame(frame)
        candidate = self.tree_candidate(
            TreeClicks.of(root, tips, keep_doubtful), at, monitor, self.find_class(label_class)
        )
        return self.accept([replace(candidate, name=name)], at, label_class, label_set)[0]

    def trace_candidate(
        self, points: ArrayLike, frame: Frame, monitor: Monitor | None = None, value: int = 0
    ) -> Candidate:
        """The filament through these points by the model of a class, ready to be accepted. The project is only read."""
        from ...tracing.tracer import trace  # Loads numba.

        (pixels, spacing, channel_axis), model = self.case.pixels(frame), self.model_for("traces", value)
        found = trace(pixels, points, spacing, channel_axis, model=unpacked(model), monitor=monitor)
        step = Traced.of(self.case.scene(frame), points, found, digest_of_model(model))
        return Candidate((step,), trees=(step.tree(frame, TreeSpace.of(self).coarseness),))

    def tree_candidate(
        self, clicks: TreeClicks, frame: Frame, monitor: Monitor | None = None, value: int = 0
    ) -> Candidate:
        """The tree that these clicks make with the model of a class, ready to be accepted. The project is only read."""
        from ...tracing.tree_tracer import TreeTracer  # Loads numba.

        model = self.model_for("traces", value)
        result, space = TreeTracer(*self.case.pixels(frame), unpacked(model)).trace(clicks, monitor), TreeSpace.of(self)
        tree = replace(space.stored(result.tree.scaled(space.spacing)), frame=frame)
        step = TracedTree.of(self.case.scene(frame), clicks, result, digest_of_model(model))
        return Candidate((step,), trees=(tree,))

    def learn(self, label_class: str | int | None = None, monitor: Monitor | None = None) -> "Model | None":
        """Learn a class if enough has changed, as the viewer does by itself, and return the model that it then has.

        The examples are the objects that a person made, corrected or reviewed, here and in the latest other images of
        the folder. The class's new objects are solved with the model.
        """
        from .learning.survey import Survey  # It opens other projects.

        self._catch_up()
        with Survey(self, value := self.find_class(label_class), monitor or Monitor()) as survey:
            if survey.is_due():
                survey.learn()
        if survey.learned is not self.learned(value):
            self.set_learned(survey.learned, value)
        return unpacked(survey.learned.model)

    def find_all(
        self,
        frame: Frame | int = (),
        region: Region | None = None,
        *,
        label_class: str | int | None = None,
        label_set: str | int = 0,
        monitor: Monitor | None = None,
    ) -> int:
        """Propose the class's other objects as `gs.segment_all` does, and return how many. See `accept_proposals`.

        Args:
            region: slices of the frame, if only a part is to be searched.
        """
        at, value, number = self._frame(frame), self.find_class(label_class), self.find_set(label_set)
        self._catch_up()
        proposals = find_all(self, at, region, value, number, monitor or Monitor())
        self.set_proposals(proposals)
        return proposals.count

    def track(
        self,
        frame: Frame | int = (),
        labels: ArrayLike | None = None,
        *,
        finds: str | None = None,
        direction: str = "both",
        from_slice: tuple[int, int] | None = None,
        label_class: str | int | None = None,
        label_set: str | int = 0,
        monitor: Monitor | None = None,
    ) -> list[int]:
        """Carry the objects of a frame to the others, as one undo step, and return their ids.

        Each frame is saved as it is done. What was made or corrected by hand stays. See `lineage` for the divisions.

        Args:
            finds: "cells" for all of their kind, "descendants" for these and their daughters, or "shapes" to follow
                these with no divisions. By default shapes in a medical image, and descendants of a lone object.
            labels: of that frame or slice, to be copied in and tracked in place of its objects. They get the class.
            from_slice: an axis and an index, to go through the frame's slices from that one.
        """
        at, image = self._frame(frame), self.image
        series = Series.of_slices(image.shape, at, *from_slice) if from_slice else Series.of_frames(image.frames, at)
        tracker = tracker_for(self, series, direction, self.find_set(label_set), finds, labels)
        tracker.begin(labels, self.find_class(label_class))
        if not tracker.ids:
            raise InputError(f"{series.start.name} has no objects to track. Segment some there, or give labels.")
        for update in tracker.advances(monitor or Monitor()):
            tracker.write(update)
        return sorted(tracker.ids)

    def review_queue(self) -> list[ReviewItem]:
        """Each object and frame that awaits `mark_reviewed`, the least likely to be right first."""
        self._catch_up()
        return ReviewQueue(self).waiting()

    # Exports

    def table(self, monitor: Monitor | None = None) -> list["Row"]:
        """A row of measurements for each object and frame. `row.cells()` gives its values by column."""
        self._catch_up()
        ids, rows = sorted(self.ids()), list["Row"]()
        for row in export.rows_of(self, ids):
            if monitor is not None and len(rows) % REPORTED_ROWS == 0:
                monitor.report("Measuring", bisect_left(ids, row.id) / len(ids))
            rows.append(row)
        return rows

    def export_table(self, path: PathLike, overwrite: bool = False, monitor: Monitor | None = None) -> None:
        """Write `table` as CSV. It never replaces the project or a file of the image, even with `overwrite`."""
        from ..table import write_table

        write_table(self._destination(path), self.table(monitor), overwrite)

    def export_branches(self, path: PathLike, overwrite: bool = False) -> None:
        """Write `branches` as a CSV file."""
        from ..table import write_table

        write_table(self._destination(path), self.branches(), overwrite)

    def export_labels(
        self,
        path: PathLike,
        by: str = "id",
        label_set: str | int | None = None,
        overwrite: bool = False,
        label_file: bool = True,
    ) -> list[Path]:
        """Write the objects in the format that the suffix names, so that they overlay the image, and return the files.

        Args:
            path: may also be `IMAGE.zarr/labels/NAME`, among the labels of an OME-Zarr image.
            by: "id", or "class" for the value of each object's class.
            label_set: None for all. Where a format cannot hold objects that overlap, a higher set covers a lower by
                class; by id, each further set goes to a file of its own, whose name ends with the set's.
            label_file: whether NIfTI labels get a list of their names and colours beside them.
        """
        if by not in ("id", "class"):
            raise InputError(f'Labels are exported by "id" or by "class", not by {by!r}.')
        path = self._destination(path)
        if by == "class":
            self.join_folder()  # Another case may have changed a value.
        sets = range(len(self.label_sets)) if label_set is None else [self.find_set(label_set)]
        files: Mapping[Path, Sequence[int]] = {path: sets} if by == "class" else export.files_for(self, path, sets)
        image, may_replace = self.case.image, overwrite and path.exists()
        for file in files:
            check_export(self._destination(file), image, overwrite if file == path else may_replace)
        written = []
        for file, own in files.items():
            segmentation = export.segmentation_of(self, own, by == "class", export_format(file).holds_layers)
            written += write_segmentation(file, segmentation, image, overwrite, label_file)
        return written

    def export_tracks(self, path: PathLike, label_set: str | int = 0, overwrite: bool = False) -> None:
        """Write a set's tracks as GEFF if the name ends in .geff, or else as a Cell Tracking Challenge folder."""
        write_tracks(self._destination(path), self.tracked_labels(label_set), self.case.level, overwrite)

    def export_swc(self, path: PathLike, overwrite: bool = False, trees: Sequence[Tree] | None = None) -> None:
        """Write the project's trees or else `trees`, which are in voxels of the full image."""
        from ..swc import swc_in, write_swc

        image = self.case.image.measurable()
        swc = export.swc_of(self) if trees is None else swc_in(trees, image.voxel_size, image.unit)
        write_swc(self._destination(path), swc, overwrite)

    def _owner(self, prompts: Iterable[Prompt], frame: Frame, label_set: int) -> int | None:
        """The object that holds the middle of a box, or most of the seeds of an object."""
        for prompt in prompts:
            if isinstance(prompt, Box):
                return self.covering(frame, Mask.of_voxels([np.add(prompt.start, prompt.stop) // 2]), label_set)
            if isinstance(prompt, Seeds) and prompt.label:
                return self.covering(frame, Mask.of_voxels(prompt.points), label_set)
        return None

    def _destination(self, path: PathLike) -> Path:
        self._catch_up()
        check_not_source(file := Path(path).expanduser(), [*self.sources(), *filter(None, [self.path])])
        return file


def project_of(image: Path) -> Path | None:
    """The project that opens together with this file: the viewer's, or else one that a batch made."""
    if places.beside(image).exists():
        return places.beside(image)
    for path in places.batch_projects(image):
        with suppress(InputError), Project(path) as project:
            if project.image.path is not None and project.image.path.resolve() == image.resolve():
                return path
    return None
