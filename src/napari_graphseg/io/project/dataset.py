"""Exporting all the cases of a folder: as a training set for Cellpose, StarDist or nnU-Net, and as one table."""

import itertools
import json
import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...grid import Array
from ...monitor import Monitor
from ..arrays.views import view
from ..atomic import atomic, check_free, check_not_source
from ..cases import MANIFEST, CaseFiles, cases_in, images_folder
from ..image import SPACE, Image
from ..reading import read_image
from ..table import Row, write_table
from .batch.replay import find_image
from .case import read_channels, stacked
from .commands.base import PathLike
from .project import Project
from .records.image import Frame
from .records.masks import clipped

LAYOUTS = {"cellpose": "Cellpose", "stardist": "StarDist", "nnunet": "nnU-Net"}
WHICH = ("done", "begun", "all")
LARGEST_SAMPLE = 2**29  # Voxels of one frame, which each of these programs loads whole.
UNNAMED = "object"  # nnU-Net's class for objects that have neither a class nor a name.


@dataclass
class Summary:
    """The names of the cases that were exported, why each other one was left out, and what else to know."""

    exported: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)  # Those of `left_out` that were asked for.


def export_cases(
    folder: PathLike,
    to: PathLike | None = None,
    layout: str = "cellpose",
    *,
    table: PathLike | None = None,
    cases: Sequence[CaseFiles] | None = None,
    which: str = "begun",
    by: str | None = None,
    label_set: str | None = None,
    overwrite: bool = False,
    monitor: Monitor | None = None,
) -> Summary:
    """Write a training set, a table, or both. A case's labels are its project's or, without objects there, its mask's.

    Args:
        to: a new folder for the training set. With `overwrite`, it may be an earlier export that nothing was added to.
        layout: "cellpose", "stardist" or "nnunet".
        table: a CSV file with a row for each object, and a column for its case.
        cases: if not `cases_in(folder)`.
        which: "done"; "begun", which includes those; or "all", which adds those that only have a mask.
        by: "id" or "class". By default ids for Cellpose and StarDist, and classes for nnU-Net.
        label_set: its name. By default the lowest by id, and by class all, with a higher covering a lower.
    """
    if layout not in LAYOUTS or which not in WHICH or by not in (None, "id", "class") or not (to or table):
        raise InputError(f"Give a folder or a table to write, a layout of {', '.join(LAYOUTS)}, and cases of {WHICH}.")
    folder, monitor, summary = images_folder(Path(folder)), monitor or Monitor(), Summary()
    cases = cases_in(folder) if cases is None else cases
    to, table = (Path(path).expanduser().absolute() if path else None for path in (to, table))
    _check_destinations(folder, cases, to, table, overwrite)
    summary.left_out = {case.name: why for case in cases if (why := _why_not(case, which))}
    chosen, rows = [case for case in cases if case.name not in summary.left_out], dict[str, list[Row]]()
    with ExitStack() as stack:
        writer = None
        if to is not None:
            (draft := stack.enter_context(atomic(to, overwrite=True))).mkdir()
            by = by or ("class" if layout == "nnunet" else "id")
            writer = _Writer(draft, layout, _Values(chosen, by == "class", layout == "nnunet"), label_set)
        for number, case in enumerate(chosen):
            monitor.report(f"Exporting {case.name}", number / len(chosen))
            try:
                with _annotation(case) as project:
                    own = [replace(row, case=case.name) for row in project.table(monitor.silent())] if table else []
                    if writer is not None:
                        writer.add(case, project, monitor)
                    rows[case.name] = own
            except InputError as error:
                summary.left_out[case.name] = str(error)
        summary.left_out |= writer.finish(folder, summary.notes) if writer else {}
        summary.left_out = {case.name: summary.left_out[case.name] for case in cases if case.name in summary.left_out}
        summary.exported = [name for name in rows if name not in summary.left_out]
        summary.failed = [case.name for case in chosen if case.name in summary.left_out]
        if not summary.exported:
            reasons = [f"{name}: {summary.left_out[name]}" for name in (summary.failed or list(summary.left_out))[:3]]
            raise InputError(" ".join([f"{folder} has no case to export.", *reasons]))
        measured = [row for name in summary.exported for row in rows[name]]
        if table is not None:
            is_inside = writer is not None and table.parent == to
            write_table(draft / table.name if is_inside else table, measured, overwrite)
        if writer is not None:
            files = sorted(_contents(draft))
            _write_json(draft / MANIFEST, {"cases": summary.exported, "left_out": summary.left_out, "files": files})
    return summary


def new_folder(parent: Path, name: str, layout: str) -> Path:
    """A free name for a training set. nnU-Net wants a number that no other data set in `parent` has."""
    if layout == "nnunet":
        number = next(number for number in itertools.count(1) if not any(parent.glob(f"Dataset{number:03}*")))
        return parent / f"Dataset{number:03}_{_safe(name)}"
    paths = (parent / f"{name}_{layout}_{number}".removesuffix("_1") for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _safe(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name)


def _check_destinations(
    folder: Path, cases: Sequence[CaseFiles], to: Path | None, table: Path | None, overwrite: bool
) -> None:
    sources = [path for case in cases for path in (*case.files, case.mask, case.project) if path is not None]
    for path in filter(None, (to, table)):
        check_not_source(path, sources)
        if not os.access(path.parent, os.W_OK) and path.parent != to:
            raise InputError(f"Cannot write {path}: its folder does not exist, or is write-protected.")
    if table is not None:
        check_free(table, overwrite)
        if table.suffix.lower() != ".csv":
            raise InputError(f"The table cannot be saved as {table.name}. Name a file that ends in .csv.")
    if to is None or not to.exists() or (to.is_dir() and not any(to.iterdir()) and to != folder):
        return
    listed: set[str] | None = None
    with suppress(OSError, ValueError, KeyError, TypeError):
        listed = {MANIFEST, *json.loads((to / MANIFEST).read_text("utf-8"))["files"]}
    if listed is None or _contents(to) - listed:
        raise InputError(f"{to} holds files that no export wrote, and is not replaced. Choose a new folder.")
    check_free(to, overwrite)


def _contents(folder: Path) -> set[str]:
    files = (path for path in folder.rglob("*") if not path.is_dir() and path.name != ".DS_Store")
    return {path.relative_to(folder).as_posix() for path in files}


def _why_not(case: CaseFiles, which: str) -> str:
    if case.is_done or (which != "done" and case.project) or (which == "all" and case.mask):
        return ""
    if case.project is not None:
        return "It is not marked done."
    return "It is not begun." if case.mask is None else "It has a mask, but is neither begun nor marked done."


@contextmanager
def _annotation(case: CaseFiles) -> Iterator[Project]:
    """In memory, with the case's channels in the case's order, and the folder's classes."""
    if case.project is None:
        if (image := read_image(case.files[0])).is_labels:
            raise InputError("It holds labels, not an image.")
        project = Project.create(None, image)
    else:
        with Project(case.project) as saved:
            find_image(saved)
            project = saved.snapshot()
    with project:
        project.adopt_classes(project.folder_classes() or project.classes)
        if len(case.files) > 1:
            project.attach(_with_channels(project, case))
        if case.mask is not None and project.next_id == 1:
            project.import_labels(case.mask)
        if not project.names() and not case.is_done:
            raise InputError("It has no objects, and is not marked done.")
        yield project


def _with_channels(project: Project, case: CaseFiles) -> Image:
    own, now = read_image(project.image.path or case.files[0], project.image.axes), project.case.image
    image = stacked([own if file == own.path else read_channels(file, own) for file in case.files])
    names = case.channels if len(case.channels) == len(image.channel_names) else image.channel_names
    levels = zip((image, *image.coarser), (now, *now.coarser), strict=False)  # These have a corrected spacing.
    first, *coarser = (replace(at, data=new.data, axes=new.axes, channel_names=names) for new, at in levels)
    return replace(first, coarser=tuple(coarser))


class _Values:
    """What each object's voxels hold. A class is known by its name, and nnU-Net wants values without gaps."""

    def __init__(self, cases: Sequence[CaseFiles], by_class: bool, is_consecutive: bool) -> None:
        self.by_class, self._is_consecutive = by_class, is_consecutive
        self.values: dict[str, int] = {}
        self.changed: list[str] = []
        classes = []
        for path in (case.project for case in cases if case.project and by_class):
            with suppress(InputError), Project(path) as project:  # One that is damaged is reported in its turn.
                classes += [*(project.folder_classes() or project.classes)]
        for known in sorted(classes, key=lambda known: known.value):
            self._value_of(known.name, known.value)

    def of(self, project: Project, ids: Sequence[int]) -> dict[int, int]:
        if not self.by_class:
            if self._is_consecutive:
                self.values |= {f"label {id}": id for id in range(1, min(max(ids, default=0), 2**16) + 1)}
            return {id: id for id in ids}
        classes, values, names = {own.value: own for own in project.classes}, project.class_values(), project.names()
        if classes and (bare := [id for id in ids if not values[id]]):
            raise InputError(f"Some objects have no class: {', '.join(map(str, bare[:5]))}. Classify them.")
        titles = {id: classes[values[id]].name if values[id] else names[id] or UNNAMED for id in ids}
        return {id: self._value_of(titles[id], values[id]) for id in sorted(ids, key=values.__getitem__)}

    def _value_of(self, name: str, own: int) -> int:
        name = next((known for known in self.values if known.casefold() == name.casefold()), name)
        if name not in self.values:
            is_kept = own and not self._is_consecutive and own not in self.values.values()
            self.values[name] = own if is_kept else max(self.values.values(), default=0) + 1
            if own and own != self.values[name]:
                self.changed.append(f"{name} {own} is {self.values[name]}")
        return self.values[name]


class _Writer:
    """Lays out the cases in a folder, and takes out again those that fail or do not go with the others."""

    def __init__(self, folder: Path, layout: str, values: _Values, label_set: str | None) -> None:
        self._folder, self._layout, self._values, self._label_set = folder, layout, values, label_set
        self._files: dict[str, list[Path]] = {}
        self._kinds: dict[str, tuple[int, tuple[str, ...]]] = {}  # By case, its dimensions and its channels.
        self._notes: set[str] = set()

    def add(self, case: CaseFiles, project: Project, monitor: Monitor) -> None:
        image, sets = project.case.level, self._sets_of(project)
        if (voxels := math.prod(image.spatial_shape)) > LARGEST_SAMPLE:
            raise InputError(f"It has {voxels:,} voxels, and a training image may have {LARGEST_SAMPLE:,}.")
        if project.image.level:
            self._notes.add("An image with several levels is exported at the level that was annotated.")
        values = self._values.of(project, [id for id in project.names() if project.set_of(id) in sets])
        frames = sorted({place.frame for number in sets for place in project.places(number)})
        if not frames and not case.is_done:
            raise InputError("It has no objects in that label set, and is not marked done.")
        stem, self._files[case.name] = _safe(case.name), []
        try:
            for frame in frames or [(0,) * len(project.image.frames)]:
                monitor.check()
                time = project.image.time_of(frame)
                name = f"{stem}_t{time:03}" if image.time_points > 1 else stem
                labels = view(_labels_of(project, frame, sets, values), image.spatial_axes, _ordered(image), {})
                write = self._write_volumes if self._layout == "nnunet" else self._write_pairs
                write(case.name, name, image, _channels_of(image, time), labels)
        except InputError:
            self._remove(case.name)
            raise
        count = len(_channels_of(image, 0))
        stated = () if project.image.more_files or case.channels else image.channel_names  # Or those are file names.
        named = case.channels if len(case.channels) == count else stated
        self._kinds[case.name] = len(image.spatial_axes), _channel_names(named, count, image.modality)

    def finish(self, source: Path, notes: list[str]) -> dict[str, str]:
        """Returns why further cases were left out."""
        notes += sorted(self._notes)
        if self._values.changed:
            notes.append(f"Class values had gaps or clashed, so {', '.join(self._values.changed)}.")
        if UNNAMED in self._values.values:
            notes.append(f"Objects with no class or name are of the class “{UNNAMED}”. By id, each id is a class.")
        if self._layout != "nnunet" or not self._kinds:
            return {}
        shapes = {name: (ndim, _plain(channels)) for name, (ndim, channels) in self._kinds.items()}
        usual = max(counts := Counter(shapes.values()), key=lambda shape: (counts[shape], len(shape[1])))
        odd = {name: shape for name, shape in shapes.items() if shape != usual}
        for name in odd:
            self._remove(name)
        channels = next(self._kinds[name][1] for name in shapes if name not in odd)
        description = {
            "channel_names": {str(n): name for n, name in enumerate(_as_described(channels, source))},
            "labels": {"background": 0, **(self._values.values or {UNNAMED: 1})},
            "numTraining": len([*(self._folder / "labelsTr").iterdir()]),
            "file_ending": ".nii.gz",
        }
        _write_json(self._folder / "dataset.json", description)
        return {name: f"It is {_told(shape)}, and most cases are {_told(usual)}." for name, shape in odd.items()}

    def _sets_of(self, project: Project) -> list[int]:
        if self._label_set is not None:
            return [project.find_set(self._label_set)]
        sets = [number for number in range(len(project.label_sets)) if number == 0 or project.places(number)]
        if len(sets) > 1 and not self._values.by_class:
            self._notes.add("The masks hold the lowest label set alone. Export each other set by its name.")
        return sets if self._values.by_class else [0]

    def _write_pairs(self, case: str, name: str, _: Image, channels: list[Any], labels: Array) -> None:
        import tifffile  # Slow to import.

        pixels = np.stack([np.asarray(own[...]) for own in channels], axis=-1)
        samples: list[tuple[str, int | slice]] = [(name, slice(None))]
        if self._layout == "cellpose" and labels.ndim == 3:
            self._notes.add("Cellpose trains on planes, so each slice that has objects is a pair.")
            slices = np.flatnonzero(labels.any(axis=(1, 2))).tolist() or [len(labels) // 2]
            samples = [(f"{name}_z{z:03}", z) for z in slices]
        for own, key in samples:
            is_flat = self._layout == "cellpose"
            paths = (f"{own}.tif", f"{own}_masks.tif") if is_flat else (f"images/{own}.tif", f"masks/{own}.tif")
            values = pixels[key] if len(channels) > 1 else pixels[key][..., 0]
            for path, data in zip(paths, (values, labels[key]), strict=True):
                planar = "contig" if data.ndim > labels[key].ndim else None
                tifffile.imwrite(self._new(case, path), data, photometric="minisblack", planarconfig=planar)

    def _write_volumes(self, case: str, name: str, image: Image, channels: list[Any], labels: Array) -> None:
        from ..formats import nifti  # Slow to import.

        placed = replace(image, axes=_ordered(image), coarser=())
        for number, channel in enumerate(channels):
            dtype = np.promote_types(channel.dtype, np.float32 if channel.dtype.kind == "f" else np.uint8)
            path = self._new(case, f"imagesTr/{name}_{number:04}.nii.gz")
            nifti.write(path, replace(placed, data=channel), dtype.newbyteorder("="), intent="none")
        nifti.write(self._new(case, f"labelsTr/{name}.nii.gz"), replace(placed, data=labels), labels.dtype)

    def _new(self, case: str, name: str) -> Path:
        if (path := self._folder / name).exists():
            raise InputError(f"Another case has the file {name} already. Rename one of them.")
        path.parent.mkdir(exist_ok=True)
        self._files[case].append(path)
        return path

    def _remove(self, case: str) -> None:
        for path in self._files.pop(case):
            path.unlink(missing_ok=True)


def _labels_of(project: Project, frame: Frame, sets: Sequence[int], values: dict[int, int]) -> Array:
    ids = np.array([0, *sorted(values)], np.uint64)
    dtype = np.min_scalar_type(max([2**16 - 1, *values.values()]))
    lookup = np.array([values.get(id, 0) for id in ids.tolist()], dtype)
    labels = np.zeros(project.image.shape, dtype)
    for label_set in sets:
        for place in project.places(label_set, frame):
            region = clipped(place.origin, labels.shape)[0]
            block = project.labels(frame, label_set)[region]
            np.copyto(labels[region], lookup[np.searchsorted(ids, block)], where=block != 0)
    return labels


def _ordered(image: Image) -> str:
    return "".join(letter for letter in SPACE if letter in image.axes)


def _channels_of(image: Image, time: int) -> list[Any]:
    pixels, _, channel_axis = image.frame(time)
    if channel_axis is None:
        return [view(pixels, image.spatial_axes, _ordered(image), {})]
    return [view(pixels, f"{image.spatial_axes}C", _ordered(image), {"C": n}) for n in range(pixels.shape[-1])]


def _channel_names(named: Sequence[str], count: int, modality: str) -> tuple[str, ...]:
    """nnU-Net scales a channel that is called CT in its own way."""
    if count == 1 and modality:
        return (modality,)
    return tuple(name or f"{number:04}" for number, name in enumerate(named or [""] * count))


def _as_described(channels: Sequence[str], source: Path) -> list[str]:
    """Numbered channels have the names that the data set which they came from gives them."""
    described: dict[str, str] = {}
    with suppress(OSError, ValueError, KeyError, TypeError):
        described = dict(json.loads((source.parent / "dataset.json").read_text("utf-8"))["channel_names"])
    return [described.get(str(int(name)), f"channel {int(name)}") if _is_number(name) else name for name in channels]


def _is_number(name: str) -> bool:
    return re.fullmatch(r"0\d{3}", name) is not None


def _plain(channels: Sequence[str]) -> tuple[str, ...]:
    """One channel is one channel, whatever its file calls it."""
    return tuple(name.casefold() for name in channels) if len(channels) > 1 else ("",)


def _told(shape: tuple[int, tuple[str, ...]]) -> str:
    return f"{shape[0]}D with " + (f"the channels {', '.join(shape[1])}" if len(shape[1]) > 1 else "one channel")


def _write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=1), "utf-8")
