"""The commands and their options."""

import math
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..series.methods import COSEGMENTATION, DIRECTIONS
from ..settings import Settings

_EXITS = "Exit codes: 0 done, 2 bad input, 3 some objects or images failed, 4 replay differs, 130 interrupted."
_POINTS = "Coordinates are voxel indices in array order: y,x or z,y,x."


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="napari-graphseg", description="Segment and trace with a proven optimality gap.", epilog=_EXITS
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, add_options in (
        ("segment", "find objects in one image from boxes and clicks", _segment),
        ("trace", "follow filaments in one image through clicks", _trace),
        ("propose", "list the objects that one image may hold", _propose),
        ("propagate", "follow labels through a time-lapse, or through the slices of a stack", _propagate),
        ("cosegment", "find the object that several images have in common", _cosegment),
        ("train", "fit a scorer for cosegment to images that you have annotated", _train),
        ("batch", "segment or trace many images, on this computer or a cluster", _batch),
        ("replay", "solve a project's objects again, and compare them bit for bit", _replay),
    ):
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.", epilog=_EXITS)
        add_options(command)
        command.add_argument("--axes", help="the role of each axis of the image, such as TYX or ZCYX")
        command.add_argument("--overwrite", action="store_true", help="replace results that exist")
        command.add_argument("--json", action="store_true", help="print the report as JSON")
        command.add_argument("-q", "--quiet", action="store_true", help="print only problems")
    return parser


def chosen_settings(options: Namespace) -> dict[str, Any]:
    """Those that were given. Raises `InputError` for a value out of range."""
    chosen = {s.name: value for s in fields(Settings) if (value := getattr(options, s.name, None)) is not None}
    Settings(**chosen)
    return chosen


def _segment(command: ArgumentParser) -> None:
    prompts = _add_image(command, "Each box is an object, and so is each click outside all boxes.")
    repeated = {"action": "append", "default": []}
    for flag, count, form, text in (
        ("--box", 2, "START:STOP", "a half-open box around an object, such as 10,20:50,60"),
        ("--click", 1, "POINT", "a voxel of an object"),
        ("--background", 1, "POINT", "a voxel that is not of the nearest object"),
        ("--connect", 1, "POINT", "a voxel that is joined to the nearest object"),
    ):
        prompts.add_argument(flag, type=_point if count == 1 else _box, metavar=form, help=text, **repeated)
    prompts.add_argument("--one-object", action="store_true", help="all prompts mark the same object")
    prompts.add_argument("--prior", type=Path, metavar="FILE", help="another tool's labels or probabilities, to refine")
    prompts.add_argument("--template", type=Path, metavar="FILE", help="the mask of an object of the same shape")
    prompts.add_argument("--reading", type=_count, metavar="N", help="take the Nth best other reading of the prompts")
    prompts.add_argument(
        "--find-more",
        type=_count,
        nargs="?",
        const=sys.maxsize,
        metavar="N",
        help="add the objects that look like the last one: the N likest, or all",
    )
    _add_outputs(command, "default: IMAGE_labels in the current folder")
    _add_settings(command)


def _trace(command: ArgumentParser) -> None:
    prompts = _add_image(command, "Each path or line is a filament, and so are all clicks together.")
    prompts.add_argument("--click", type=_point, action="append", default=[], metavar="POINT", help="in their order")
    _add_outputs(command, "default: IMAGE_labels in the current folder, with an SWC file beside it")


def _propose(command: ArgumentParser) -> None:
    command.add_argument("image", type=Path, metavar="IMAGE")
    command.add_argument("--count", type=_count, default=10, metavar="N", help="how many at most (default: 10)")
    _add_folder(command)
    _add_geometry(command)


def _propagate(command: ArgumentParser) -> None:
    command.add_argument("image", type=Path, metavar="IMAGE", help="its time is followed or, without one, its depth")
    command.add_argument("labels", type=Path, metavar="LABELS", help="of one frame, or of all with the rest empty")
    command.add_argument("--frame", type=int, metavar="N", help="the frame that the labels are taken for, from 0")
    command.add_argument("--direction", choices=DIRECTIONS, default=DIRECTIONS[0], type=str.lower)
    command.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: IMAGE_labels in this folder")
    _add_geometry(command, has_time=False)


def _cosegment(command: ArgumentParser) -> None:
    command.add_argument("images", type=Path, nargs="+", metavar="IMAGE", help="images, or folders of them")
    about = " ".join(f"[{name}] {text}" for name, text in COSEGMENTATION.items())
    command.add_argument("--method", choices=COSEGMENTATION, type=str.lower, help=about)
    command.add_argument("--scorer", type=Path, metavar="FILE", help="from the train command, for the method objects")
    command.add_argument(
        "--prompts", metavar="PATTERN", help="such as {folder}/{stem}.csv, for the images that have one"
    )
    _add_folder(command)
    _add_geometry(command)


def _train(command: ArgumentParser) -> None:
    command.add_argument(
        "groups", type=Path, nargs="+", metavar="FOLDER", help="each with images of one kind of object"
    )
    command.add_argument(
        "--labels",
        default="{folder}/{stem}_labels.tif",
        metavar="PATTERN",
        help="each image's mask (default: %(default)s). Images without one are left out",
    )
    command.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the scorer, a .npz file")
    _add_geometry(command)


def _batch(command: ArgumentParser) -> None:
    command.add_argument("images", type=Path, nargs="+", metavar="IMAGE", help="images, or folders of them")
    _add_folder(command)
    command.add_argument(
        "--prompts",
        default="{folder}/{stem}.csv",
        metavar="PATTERN",
        help="each image's CSV, JSON or project file (default: %(default)s, beside the image)",
    )
    command.add_argument("--trace", action="store_true", help="the prompts mark filaments")
    command.add_argument("--overlay", action="store_true", help="also write a PNG of each result")
    where = command.add_mutually_exclusive_group()
    where.add_argument("--workers", type=_count, metavar="N", help="local processes (default: one a core, up to 4)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="a dask cluster, whose workers see the same files")
    _add_geometry(command)
    _add_settings(command)


def _replay(command: ArgumentParser) -> None:
    command.add_argument("saved", type=Path, metavar="PROJECT", help="it is only read")
    command.add_argument("--image", type=Path, help="where the image is, if not where the project says")
    _add_outputs(command, "with the corrections made by hand")


def _add_image(command: ArgumentParser, rule: str) -> Any:
    command.add_argument("image", type=Path, metavar="IMAGE", help="TIFF, NIfTI, NRRD, DICOM, OME-Zarr, PNG and others")
    _add_geometry(command)
    prompts = command.add_argument_group("prompts", f"{_POINTS} {rule} Each option may be repeated.")
    prompts.add_argument(
        "--prompts",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a CSV of napari's Points or Shapes, a JSON file or a project",
    )
    return prompts


def _add_folder(command: ArgumentParser) -> None:
    command.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help="for the results")
    command.add_argument("--format", metavar="SUFFIX", help="of the labels, such as nii.gz (default: as the image)")


def _add_geometry(command: ArgumentParser, has_time: bool = True) -> None:
    if has_time:
        command.add_argument("--time", type=int, metavar="T", help="the time point, from 0, unless prompts name one")
    command.add_argument("--spacing", type=_point, metavar="Z,Y,X", help="the voxel's size, instead of the file's")


def _add_outputs(command: ArgumentParser, about_labels: str) -> None:
    outputs = command.add_argument_group("results")
    for flags, text in (
        (("-o", "--output"), f"labels as .tif, .ome.tif, .nii.gz, .nrrd or .ome.zarr ({about_labels})"),
        (("--table",), "a CSV of the objects' measurements"),
        (("--overlay",), "a PNG of the outlines on the fullest slice"),
        (("--swc",), "the centrelines of filaments"),
        (("--project",), "a project, to go on with in the viewer"),
    ):
        outputs.add_argument(*flags, type=Path, metavar="FILE", help=text)


def _add_settings(command: ArgumentParser) -> None:
    group = command.add_argument_group("settings")
    for setting in fields(Settings):
        about, kind = setting.metadata, type(setting.default)
        form: dict[str, Any] = {"action": BooleanOptionalAction}
        if "choices" in about:
            form = {"choices": about["choices"], "type": str.lower}
        elif kind is not bool:
            form = {"type": kind, "metavar": "N"}
        text = f"{about['tooltip']} (default: {setting.default})".replace("%", "%%")
        group.add_argument(f"--{setting.name.replace('_', '-')}", help=text, **form)


def _point(text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, re.split(r"\s*,\s*|\s+", text.strip("()[] "))))
    except ValueError:
        numbers = ()
    if len(numbers) not in (2, 3) or not all(map(math.isfinite, numbers)):
        raise ArgumentTypeError(f"{text!r} must be two or three numbers with commas between them, such as 10,20.5")
    return numbers


def _box(text: str) -> tuple[tuple[float, ...], ...]:
    if text.count(":") != 1:
        raise ArgumentTypeError(f"{text!r} must be two corners with a colon between them, such as 10,20:50,60")
    return tuple(map(_point, text.split(":")))


def _count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 256):
        raise ArgumentTypeError(f"{text!r} must be a whole number from 1 to 256")
    return int(text)
