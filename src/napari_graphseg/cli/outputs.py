"""The files that a command writes, and its report on them."""

import os
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

from ..errors import InputError
from ..io.atomic import atomic
from ..io.images import Image, stem_of, suffix_of
from ..io.labels import LABEL_SUFFIXES, check_destination, write_labels
from ..io.project import SUFFIX, Project
from ..io.project.export import facts_of, fullest_plane, labels_of, rows_of, swc_of
from ..io.swc import write_swc
from ..io.table import write_table

Outputs: TypeAlias = dict[str, Path]  # By kind: labels, table, overlay, swc or project.

_ENDINGS = {"table": ".csv", "overlay": ".png", "swc": ".swc", "project": SUFFIX}


def asked_for(options: Namespace) -> Outputs:
    paths = {"labels": options.output} | {kind: getattr(options, kind) for kind in _ENDINGS}
    return {kind: path.expanduser() for kind, path in paths.items() if path is not None}


def labels_name(image: Path, format: str | None = None, word: str = "labels") -> str:
    """In the format asked for, or the image's own, or else the nearest that can hold its geometry."""
    suffix = format and f".{format.lower().lstrip('.')}"
    if suffix and suffix not in LABEL_SUFFIXES:
        raise InputError(f"--format must be one of {', '.join(LABEL_SUFFIXES)}, not {format}.")
    own = suffix_of(image) or (".ome.zarr" if any((image / n).exists() for n in ("zarr.json", ".zgroup")) else "")
    nearest = ".tif" if own in (".png", ".jpg", ".jpeg", ".bmp") else ".ome.tif" if own in (".btf", ".lsm") else ".nrrd"
    return f"{stem_of(image)}_{word}{suffix or (own if own in LABEL_SUFFIXES else nearest)}"


def check(outputs: Outputs, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse now what could not be written once the work is done."""
    given = [path.resolve() for path in inputs]
    for kind, path in outputs.items():
        if any(place.is_relative_to(path.resolve()) for place in given):
            raise InputError(f"{path} is an input of this command, and is not replaced. Choose another name.")
        if not os.access(path.resolve().parent, os.W_OK):
            raise InputError(f"Cannot write {path}: its folder does not exist, or is write-protected.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another name, or give --overwrite.")
        if kind == "labels":
            check_destination(path, None, overwrite)
        elif path.suffix.lower() != _ENDINGS[kind] or path.is_dir():
            raise InputError(f"The {kind} cannot be saved as {path.name}. Name a file that ends in {_ENDINGS[kind]}.")


def write(outputs: Outputs, project: Project, image: Image, overwrite: bool) -> dict[str, Any]:
    """Write the files, and return the facts about them and the objects."""
    rows = [row for id in project.names() for row in rows_of(project, image, id)]
    written = {}
    for kind in filter(outputs.__contains__, ("project", "labels", "table", "swc", "overlay")):
        path = outputs[kind]
        if kind == "project":
            project.save_copy(path, overwrite)
        elif kind == "labels":
            write_labels(path, labels_of(project, image), image, overwrite)
        elif kind == "table":
            write_table(path, rows, overwrite)
        elif kind == "swc":
            if not (swc := swc_of(project, image)).trees:
                continue
            write_swc(path, swc, overwrite)
        elif rows:
            _write_overlay(path, project, image, overwrite)
        else:
            continue
        written[kind] = str(path)
    objects = [facts_of(project, row) for row in rows]
    return {"image": str(image.path), "notes": image.notes, "objects": objects, "files": written}


def describe(facts: dict[str, Any]) -> list[str]:
    lines = list(facts["notes"])
    for found in facts["objects"]:
        parts = [f"{found['voxels']:,} voxels"]
        if found["length"] is not None:
            parts.append(f"{found['length']:,.1f} {found['unit']} long")
        if found["gap"] is not None:
            parts.append(f"gap {found['gap']:,.0f}")
        verdicts = dict.fromkeys(certificate["verdict"] for certificate in found["certificates"])
        parts.append(found["method"] if found["edited"] or len(verdicts) != 1 else next(iter(verdicts)))
        lines.append(f"{found['id']:>4} {found['name']}".rstrip() + f": {', '.join(parts)}")
    return lines + [f"Wrote {path}" for path in facts["files"].values()]


def _write_overlay(path: Path, project: Project, image: Image, overwrite: bool) -> None:
    from ..io.overlay import write_overlay  # scikit-image's file module is slow to import.

    with atomic(path, overwrite) as draft:
        write_overlay(draft, *fullest_plane(project, image))
