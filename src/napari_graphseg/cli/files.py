"""The files that a command reads and writes."""

import os
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ..errors import InputError
from ..io.atomic import atomic, check_not_source
from ..io.cases import CaseFiles
from ..io.formats import is_own_label_path
from ..io.image import Image
from ..io.labels.exchange import check_export, export_format
from ..io.labels.label_image import LABEL_SUFFIXES, default_labels_suffix
from ..io.project import SUFFIX, Project
from ..io.project.case import read_channels, stacked
from ..io.project.export import facts_of, files_for, fullest_plane
from ..io.reading import images_in, is_image, read_image, stem_of
from ..io.table import write_table
from ..io.tracks.files import check_tracks_destination

if TYPE_CHECKING:
    from ..learning.model import Model

# By kind: project, labels, table, branches, swc, overlay or tracks. A further set's labels have the kind "labels:NAME".
Outputs: TypeAlias = dict[str, Path]

_ENDINGS = {"project": SUFFIX, "table": ".csv", "branches": ".csv", "swc": ".swc", "overlay": ".png"}


def open_image(path: Path, options: Namespace) -> Image:
    """With the axes, spacing and unit that the options state."""
    image = read_image(path, options.axes)
    try:
        image.check_axes()
    except InputError as error:
        raise InputError(f"{error} The option is --axes.") from error
    if options.spacing is None and options.unit is None:
        return image
    steps = options.spacing or image.voxel_size or ()
    if "Z" in image.single_axes.values() and len(steps) == 3:
        steps = steps[1:]
    if len(steps) != len(image.spatial_axes) or min(steps) <= 0:
        raise InputError(f"--spacing must be a positive number for each of {image.name}'s axes {image.spatial_axes}.")
    given = dict(zip(image.spatial_axes, steps, strict=True)) if options.spacing else {}
    return image.with_spacing(given, options.unit or image.unit)


def open_case(case: CaseFiles, options: Namespace) -> Image:
    """With all its files as channels."""
    first = open_image(case.files[0], options)
    if len(case.files) == 1:
        return first
    grid = read_image(case.files[0], options.axes)  # The others lie where their files say, whatever --spacing is.
    image = stacked([first, *(read_channels(file, grid) for file in case.files[1:])])
    return image.with_channel_names(case.channels) if len(case.channels) == image.sizes["C"] else image


def model_of(options: Namespace) -> "Model | None":
    if options.model is None:
        return None
    from ..learning.model import load_model  # Loads numba.

    return load_model(options.model)


def listed_images(paths: Iterable[Path]) -> list[Path]:
    """Each once. Anything but a plain folder is taken for an image, so that it is reported if it is none."""
    images = []
    for path in map(Path.absolute, paths):
        found = [path] if not path.is_dir() or is_image(path) else images_in(path)
        if not found:
            raise InputError(f"{path} holds no images.")
        images += found
    return list(dict.fromkeys(images))


def beside(pattern: str, image: Path) -> Path:
    return Path(pattern.replace("{stem}", stem_of(image)).replace("{folder}", str(image.parent))).absolute()


def refuse_namesakes(images: Iterable[Path]) -> None:
    for name, count in Counter(stem_of(image).lower() for image in images).items():
        if count > 1:
            raise InputError(f"{count} images are called {name}, so their results would collide. Rename them.")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error


def labels_name(
    image: Path, format: str | None = None, word: str = "labels", suffixes: Sequence[str] = LABEL_SUFFIXES
) -> str:
    suffix = f".{format.lower().lstrip('.')}" if format else default_labels_suffix(image)
    if suffix not in suffixes:
        raise InputError(f"--format must be one of {', '.join(suffixes)}, not {format}.")
    return f"{stem_of(image.absolute())}_{word}{suffix}"


def asked_for(options: Namespace) -> Outputs:
    paths = {"labels": options.output} | {kind: getattr(options, kind, None) for kind in (*_ENDINGS, "tracks")}
    return {kind: path for kind, path in paths.items() if path is not None}


def with_label_sets(outputs: Outputs, project: Project, by: str) -> Outputs:
    """By id, each further label set has a file of its own."""
    if by != "id" or "labels" not in outputs:
        return outputs
    _, *further = files_for(project, outputs["labels"], range(len(project.label_sets))).items()
    return outputs | {f"labels:{project.label_sets[number]}": path for path, (number,) in further}


def check_outputs(outputs: Outputs, inputs: Sequence[Path], overwrite: bool) -> None:
    """Refuse now what could not be written once the work is done."""
    for kind, path in outputs.items():
        check_not_source(path, inputs)
        if not os.access(path.resolve().parents[is_own_label_path(path)], os.W_OK):
            raise InputError(f"Cannot write {path}: its folder does not exist, or is write-protected.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another name, or give --overwrite.")
        if kind == "tracks":
            check_tracks_destination(path, overwrite)
        elif kind not in _ENDINGS:
            check_export(path, None, overwrite)
        elif path.suffix.lower() != _ENDINGS[kind] or path.is_dir():
            raise InputError(f"The {kind} cannot be saved as {path.name}. Name a file that ends in {_ENDINGS[kind]}.")


def write_outputs(
    outputs: Outputs, project: Project, overwrite: bool, by: str, label_set: int | None = None
) -> dict[str, Any]:
    """Write the files that have anything to hold, and return the facts about them and the objects."""
    rows, written = project.table(), {}
    for kind, path in sorted(outputs.items(), key=lambda output: output[0] != "project"):
        if (kind in ("swc", "branches") and not project.trees()) or (kind == "overlay" and not rows):
            continue
        if kind == "project":
            project.save_copy(path, overwrite)
        elif kind == "table":
            write_table(path, rows, overwrite)
        elif kind == "branches":
            project.export_branches(path, overwrite)
        elif kind == "tracks":
            project.export_tracks(path, label_set or 0, overwrite)
        elif kind == "swc":
            project.export_swc(path, overwrite)
        elif kind == "overlay":
            from ..io.overlay import write_overlay  # scikit-image's file module is slow to import.

            with atomic(path, overwrite) as draft:
                write_overlay(draft, *fullest_plane(project))
        else:
            is_whole = by == "class" or export_format(path).holds_layers
            chosen = label_set if is_whole else kind.partition(":")[2] or label_set or 0
            project.export_labels(path, by, chosen, overwrite)
        written[kind] = str(path)
    image, objects = project.case.image, [facts_of(project, row) for row in rows]
    return {"image": str(image.path), "notes": image.notes, "objects": objects, "files": written}
