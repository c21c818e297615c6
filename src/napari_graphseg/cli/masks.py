"""Writing one mask a file, for the commands whose masks are not objects of one project."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..io.images import Image
from ..io.labels import write_labels
from ..io.project import Certificate
from ..result import Result
from . import outputs
from .files import make_folder
from .outcome import Exit, Outcome


def check(paths: Iterable[Path], inputs: Sequence[Path], options: Namespace) -> None:
    make_folder(options.output)
    for path in paths:
        outputs.check({"labels": path}, inputs, options.overwrite)


def write(found: Iterable[tuple[Path, Image, Result]], overwrite: bool) -> Outcome:
    masks, lines = [], []
    for path, image, result in found:
        write_labels(path, result.labels, image, overwrite)
        voxels, certificate = int((result.region_labels != 0).sum()), Certificate.of(result).facts()
        masks.append({"image": str(image.path), "file": str(path), "voxels": voxels, "certificate": certificate})
        gap = "" if result.gap is None else f"gap {result.gap:,.0f}, "
        lines += [*image.notes, f"{path}: {voxels:,} voxels, {gap}{result.verdict}"]
    return Outcome(Exit.OK, {"masks": masks}, list(dict.fromkeys(lines)) or ["Nothing stands out in the image."])
