"""The cases of a folder: the files of each, its existing mask, and how far it has come. No image is opened."""

import json
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from ..errors import InputError
from .atomic import atomic
from .channel_files import ChannelFiles, groups_by_name, groups_by_pattern
from .formats import format_of, is_zarr
from .labels.exchange import IMPORT_SUFFIXES
from .project import SUFFIX, places, project_of
from .reading import images_in, natural_order, read_image, stem_of

NOTES = "graphseg-cases.json"
MANIFEST = "graphseg-export.json"  # Marks a folder that cases were exported to.

_SUFFIXES = sorted(set(IMPORT_SUFFIXES) - {".json"}, key=len, reverse=True)
_ALWAYS_MASKS = re.compile(r"(.+?)_(labels|cp_masks|masks|seg)")
# These could also end the name of an image, so they count only beside the image that they are named after.
_MASKS = re.compile(r"(?:(.+?)_)?(labels?|cp_masks|masks?|seg|segmentation|classes|gt|truth|rois?|roiset)")
_BY_PRODUCTS = re.compile(r"(.+?)_((labels|classes)_.+|overlay|proposal_\d+|flows|cp_outlines|cp_output|outlines)")
_IMAGE_WORD = re.compile(r"_(img|image|raw)$")
_MASK_FOLDER = re.compile(r"(labels?|masks?|segs?|segmentations?|annotations?|gt|ground_?truth)(tr|ts)?")

_Masks: TypeAlias = dict[str, list[Path]]  # By the `_key` of the name of the case that they may belong to.


class CaseState(StrEnum):
    NOT_BEGUN = "not begun"
    BEGUN = "begun"
    DONE = "done"


@dataclass(frozen=True)
class CaseFiles:
    """One case. It is begun once it has a project.

    Attributes:
        name: unique in its folder.
        files: its image, or one for each channel.
        channels: the word that tells each of several files from the others, such as "flair".
    """

    name: str
    files: tuple[Path, ...]
    channels: tuple[str, ...] = ()
    mask: Path | None = None
    project: Path | None = None
    is_done: bool = False

    @property
    def state(self) -> CaseState:
        return CaseState.DONE if self.is_done else CaseState.NOT_BEGUN if self.project is None else CaseState.BEGUN


@dataclass(frozen=True)
class FolderNotes:
    """What a folder's `graphseg-cases.json` holds.

    Attributes:
        channels: a pattern for each file of a case, such as "*_red.tif". Other files go by the usual names of
            channels, unless there are no patterns: then each file is a case.
        masks: where a case's mask lies, from the folder of its image, such as "../truth/{case}.png".
        done: the names of the cases that are done.
    """

    channels: tuple[str, ...] | None = None
    masks: str = ""
    done: tuple[str, ...] = ()

    @classmethod
    def read(cls, folder: Path) -> "FolderNotes":
        if not (path := folder / NOTES).exists():
            return cls()
        try:
            notes = cls(**json.loads(path.read_text("utf-8-sig")))
            channels = None if notes.channels is None else _words(notes.channels)
            return cls(channels, _words([notes.masks])[0], _words(notes.done))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"Cannot read {path}: {error}. Correct the file, or delete it.") from error

    def write(self, folder: Path) -> None:
        with atomic(folder / NOTES, overwrite=True) as draft:
            draft.write_text(json.dumps(asdict(self), indent=1, ensure_ascii=False), "utf-8")


def cases_in(folder: str | PathLike[str], notes: FolderNotes | None = None) -> list[CaseFiles]:
    """The cases of a folder of images, of a folder with a folder for each case, or of a data set, in order.

    Args:
        folder: of images, of a folder for each case, or with `images` or `imagesTr` in it.
        notes: take the place of the folder's own.

    Returns:
        For each case its `name`, `files`, existing `mask`, `project` and `state`.

    Example:
        >>> waiting = [case.name for case in cases_in("scans") if not case.is_done]
    """
    folder = images_folder(Path(folder))
    notes = notes or FolderNotes.read(folder)
    if notes.masks and "{case}" not in notes.masks and "{stem}" not in notes.masks and "/" in notes.masks:
        raise InputError(f"The masks {notes.masks} would be one file for all cases. Put {{case}} where the name goes.")
    try:
        cases, of_masks = _cases_of(folder, notes, _mask_folders(folder.parent)), _mask_folders(folder)
        nested = [case for inner in _folders_in(folder) if (case := _only_case(inner, notes, of_masks))]
    except OSError as error:
        raise InputError(f"Cannot list {error.filename or folder}: {error.strerror}.") from error
    taken, layouts = {file for case in cases for file in case.files}, Counter(map(_layout, nested))
    cases += [case for case in nested if not taken or (layouts[_layout(case)] > 1 and case.files[0] not in taken)]
    names = Counter(case.name.casefold() for case in cases)
    cases = [replace(case, name=case.files[0].name) if names[case.name.casefold()] > 1 else case for case in cases]
    batched = {path.stem for near in places.batch_folders(folder) for path in near.glob(f"*{SUFFIX}")}
    done = set(notes.done)
    return [replace(case, project=_project(case, batched), is_done=case.name in done) for case in cases]


def images_folder(folder: Path) -> Path:
    """The folder itself or, of a data set, the one that holds its images."""
    folder = Path(os.path.normpath(folder.expanduser().absolute()))
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    inner = next((folder / name for name in ("imagesTr", "images") if (folder / name).is_dir()), None)
    return folder if inner is None or images_in(folder) else inner


def case_of(file: Path) -> tuple[Path, list[CaseFiles], CaseFiles]:
    """The folder of cases that an image belongs to, its cases, and the image's own."""
    file = Path(os.path.normpath(file.absolute()))
    if format_of(file.parent) is format_of(file) is not None:  # One slice stands for its series.
        file = file.parent
    folder = file.parent
    cases = cases_in(folder)
    if len(cases) == 1 and any(_has_twin(cases[0].files[0], other) for other in _folders_in(folder.parent)):
        around = cases_in(folder.parent)
        if any(file in case.files for case in around):
            folder, cases = folder.parent, around
    for case in cases:
        if file in case.files:
            return folder, cases, case
    raise InputError(f"{file.name} is not among the cases of its folder. It is named as a mask, or in another format.")


def mark_done(folder: str | PathLike[str], name: str, is_done: bool = True) -> None:
    """Note in the folder's `graphseg-cases.json` that the case of this name is done, or is not."""
    notes = FolderNotes.read(folder := images_folder(Path(folder)))
    done = {*notes.done, name} if is_done else set(notes.done) - {name}
    replace(notes, done=tuple(sorted(done))).write(folder)


def is_named_as_mask(path: Path) -> bool:
    """Whether its name, its folder or its format leaves no doubt of that."""
    is_in_masks = _MASK_FOLDER.fullmatch(path.parent.name.lower())
    return bool(is_in_masks or _ALWAYS_MASKS.fullmatch(_key(_stem(path))) or holds_segments(path))


def own_labels(image: Path) -> list[Path]:
    """Those in an OME-Zarr's own `labels` group."""
    if is_zarr(image):
        from .formats.ome_labels import labels_in  # zarr is slow to import.

        with suppress(InputError):  # Opening the case tells of a damaged image.
            return labels_in(read_image(image))
    return []


def _cases_of(folder: Path, notes: FolderNotes, beside: dict[Path, _Masks]) -> list[CaseFiles]:
    """Those whose first file lies in this very folder. The folders of masks `beside` it are listed once for all."""
    images = [file for file in images_in(folder) if not holds_segments(file)]
    likely = [file for file in images if not _MASKS.fullmatch(_key(_stem(file)))]
    owners = {key for case in _grouped(likely, notes) for key in _keys(case)} | {_key(folder.name), ""}
    images = [file for file in images if not _is_derived(_key(_stem(file)), owners)]
    cases = _grouped(images, notes)
    if notes.masks:
        named = {_by_pattern(case, notes.masks) for case in cases}
        cases = _grouped([file for file in images if file not in named], notes)
        return [replace(case, mask=_by_pattern(case, notes.masks)) for case in cases]
    places = _masks_near(folder, sorted(set(_files_in(folder)) - set(images)), beside)
    # A case with a folder of its own may have a mask that is named after the folder, or only segmentation.nii.gz.
    more = [_key(folder.name), ""] if len(cases) == 1 else []
    paired = []
    for case in cases:
        masks = [mask for key in (*_keys(case), *more) for place in places for mask in place.get(key, ())]
        paired.append(replace(case, mask=next(iter(masks or own_labels(case.files[0])), None)))
    return paired


def _grouped(images: Sequence[Path], notes: FolderNotes) -> list[CaseFiles]:
    groups = [*groups_by_pattern(images, notes.channels or ())]
    taken = {file for _, group in groups for file in group}
    groups += [] if notes.channels == () else groups_by_name([file for file in images if file not in taken])
    by_file: dict[Path, tuple[str, ChannelFiles]] = {file: (name, group) for name, group in groups for file in group}
    cases = {}
    for file in images:
        name, group = by_file.get(file, (stem_of(file), {file: ""}))
        channels = tuple(group.values()) if file in by_file else ()
        cases[next(iter(group))] = CaseFiles(name or file.parent.name, tuple(group), channels)
    return list(cases.values())


def _masks_near(folder: Path, others: Iterable[Path], beside: dict[Path, _Masks]) -> list[_Masks]:
    """Those beside the images, led by the ones that hold names, and then those of each folder of masks."""
    part = folder.name.lower().removeprefix("images") if folder.name.lower() in ("imagestr", "imagests") else None
    own = [f for f in others if _MASKS.fullmatch(_key(_stem(f))) or (holds_segments(f) and f.suffix != ".zip")]
    places = [_by_key(sorted(own, key=_rank))]
    for inner, masks in (_mask_folders(folder) | beside).items():
        if inner != folder and (found := _MASK_FOLDER.fullmatch(inner.name.lower())) and found[2] in (None, part):
            places.append(masks)
    return places


def _by_key(files: Iterable[Path]) -> _Masks:
    masks = defaultdict(list)
    for file in files:
        found = _MASKS.fullmatch(key := _key(_stem(file)))
        masks[(found[1] or "") if found else key].append(file)
    return masks


def _rank(mask: Path) -> tuple[bool, bool]:
    return not holds_segments(mask), not _key(_stem(mask)).endswith("_labels")


def _is_derived(key: str, owners: set[str]) -> bool:
    """Whether a file is a mask, or something else that was made from an image."""
    found = _MASKS.fullmatch(key) or _BY_PRODUCTS.fullmatch(key)
    return bool(_ALWAYS_MASKS.fullmatch(key) or (found and (found[1] or "") in owners))


def _by_pattern(case: CaseFiles, pattern: str) -> Path | None:
    first = case.files[0]
    named = pattern.replace("{case}", case.name).replace("{stem}", stem_of(first))
    path = Path(os.path.normpath(first.parent / Path(named).expanduser()))
    return path if path.exists() and path not in case.files else None


def _only_case(folder: Path, notes: FolderNotes, beside: dict[Path, _Masks]) -> CaseFiles | None:
    with suppress(PermissionError):
        if len(cases := _cases_of(folder, notes, beside)) == 1:
            return replace(cases[0], name=folder.name)
    return None


def _project(case: CaseFiles, batched: set[str]) -> Path | None:
    for file in case.files:
        if (places.beside(file).exists() or stem_of(file) in batched) and (path := project_of(file)):
            return path
    return None


def _layout(case: CaseFiles) -> str:
    """What the folders of a folder's cases have in common."""
    first = case.files[0]
    return re.sub(r"\d+", "", first.name.replace(first.parent.name, ""))


def _has_twin(file: Path, other: Path) -> bool:
    return other != file.parent and os.path.exists(other / file.name.replace(file.parent.name, other.name))  # noqa: PTH110


def _subfolders(folder: Path) -> list[Path]:
    found = (inner for inner in folder.glob("*/") if not inner.name.startswith("."))
    return sorted(found, key=natural_order)


def _mask_folders(folder: Path) -> dict[Path, _Masks]:
    named = (inner for inner in _subfolders(folder) if _MASK_FOLDER.fullmatch(inner.name.lower()))
    return {inner: _by_key(_files_in(inner)) for inner in named}


def _folders_in(folder: Path) -> Iterator[Path]:
    """Those that could hold a case."""
    for inner in _subfolders(folder):
        with suppress(OSError):  # It may be another user's.
            if not (_MASK_FOLDER.fullmatch(inner.name.lower()) or (inner / MANIFEST).exists() or format_of(inner)):
                yield inner


def _files_in(folder: Path) -> list[Path]:
    """Those whose names say that they may hold labels."""
    return sorted(file for file in folder.glob("[!.]*") if _stem(file) != file.name)


def holds_segments(file: Path) -> bool:
    """Whether its suffix is that of a format which holds no images."""
    return len(_stem(file)) < len(stem_of(file))


def _stem(path: Path) -> str:
    return next((path.name[: -len(suffix)] for suffix in _SUFFIXES if path.name.lower().endswith(suffix)), path.name)


def _key(name: str) -> str:
    """Programs differ in letter case, in separators and in how they store accents."""
    return re.sub(r"[ .-]", "_", unicodedata.normalize("NFC", name).casefold())


def _keys(case: CaseFiles) -> list[str]:
    """The names that its mask may begin with."""
    keys = [_key(name) for name in (case.name, *map(stem_of, case.files), case.files[0].name)]
    return list(dict.fromkeys([*keys, _IMAGE_WORD.sub("", keys[0])]))


def _words(values: object) -> tuple[str, ...]:
    if not isinstance(values, list | tuple) or not all(isinstance(value, str) for value in values):
        raise TypeError(f"{values!r} is not a list of names")
    return tuple(values)
