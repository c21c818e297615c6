"""The commands and their options."""

import math
import os
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ..io.units import length_unit
from ..series.methods import COSEGMENTATION, DIRECTIONS
from ..settings import Settings

BESIDE_IMAGE = "{folder}/{stem}.csv"
_EXITS = "Exit codes: 0 done, 2 bad input, 3 some objects or images failed, 4 replay differs, 130 interrupted."
_POINTS = "Coordinates are voxel indices in array order: y,x or z,y,x."
_SEGMENTS = ".seg.nrrd, DICOM-SEG, a Fiji ROI set or GeoJSON"
_TRACKS = "GEFF, a Cell Tracking Challenge folder"
# For the commands that lack these options.
_UNSET = dict.fromkeys(("prior", "template", "reading", "find_more", "model"))
_UNSET |= dict.fromkeys(("one_object", "trace", "tree", "prune_doubtful"), False)


class Command(NamedTuple):
    """`function` is named with its module in this package, which is imported only when the command runs."""

    function: str
    add_options: Callable[[ArgumentParser], None]
    summary: str


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="napari-graphseg", description="Segment and trace with a proven optimality gap.", epilog=_EXITS
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, add_options, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.", epilog=_EXITS)
        command.set_defaults(drawn=[], **_UNSET)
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
    _add_drawn(prompts, "box", "a half-open box around an object, such as 10,20:50,60")
    _add_drawn(prompts, "click", "a voxel of an object")
    _add_drawn(prompts, "background", "a voxel that is not of the nearest object")
    _add_drawn(prompts, "connect", "a voxel that is joined to the nearest object")
    prompts.add_argument("--one-object", action="store_true", help="all prompts mark the same object")
    prompts.add_argument(
        "--prior", type=_path, metavar="FILE", help="another tool's labels or probabilities, to refine"
    )
    prompts.add_argument("--template", type=_path, metavar="FILE", help="the mask of an object of the same shape")
    prompts.add_argument(
        "--reading", type=_count, metavar="N", help="take the Nth best other candidate for the prompts"
    )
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
    _add_drawn(prompts, "click", "in their order")
    _add_tree(prompts)
    command.set_defaults(trace=True)
    _add_outputs(command, "default: IMAGE_labels in the current folder, with an SWC file beside it")


def _propose(command: ArgumentParser) -> None:
    command.add_argument("image", type=_path, metavar="IMAGE")
    command.add_argument("--count", type=_count, default=10, metavar="N", help="how many at most (default: 10)")
    _add_folder(command)
    _add_geometry(command)


def _propagate(command: ArgumentParser) -> None:
    command.add_argument("image", type=_path, metavar="IMAGE", help="its time is followed or, without one, its depth")
    command.add_argument("labels", type=_path, metavar="LABELS", help="of one frame, or of all with the rest empty")
    command.add_argument("--frame", type=int, metavar="N", help="the frame that the labels are taken for, from 0")
    command.add_argument("--direction", choices=DIRECTIONS, default=DIRECTIONS[0], type=str.lower)
    command.add_argument("-o", "--output", type=_path, metavar="FILE", help="default: IMAGE_labels in this folder")
    _add_geometry(command, has_time=False)


def _track(command: ArgumentParser) -> None:
    about = "a time-lapse, a folder of those, or a folder with a file for each time point"
    command.add_argument("image", type=_path, metavar="IMAGE", help=about)
    about = "cells to begin with, in one frame or several: a file, or such as {folder}/{stem}_first.tif. Default: found"
    command.add_argument("--labels", metavar="PATTERN", help=about)
    command.add_argument("--frame", type=int, metavar="N", help="the frame to begin with, from 0")
    about = "all cells of their kind (default), or only these and their descendants"
    command.add_argument("--finds", choices=("cells", "descendants"), default="cells", type=str.lower, help=about)
    command.add_argument("--ctc", action="store_true", help="also write a Cell Tracking Challenge folder, NAME_RES")
    command.add_argument("--geff", action="store_true", help="also write NAME.geff")
    _add_folder(command)
    _add_geometry(command, has_time=False)


def _cosegment(command: ArgumentParser) -> None:
    command.add_argument("images", type=_path, nargs="+", metavar="IMAGE", help="images, or folders of them")
    about = " ".join(f"[{name}] {text}" for name, text in COSEGMENTATION.items())
    command.add_argument("--method", choices=COSEGMENTATION, type=str.lower, help=about)
    command.add_argument("--scorer", type=_path, metavar="FILE", help="from the train command, for the method objects")
    command.add_argument(
        "--prompts", metavar="PATTERN", help="such as {folder}/{stem}.csv, for the images that have one"
    )
    _add_folder(command)
    _add_geometry(command)


def _train(command: ArgumentParser) -> None:
    command.add_argument(
        "groups", type=_path, nargs="+", metavar="FOLDER", help="each with images of one kind of object"
    )
    command.add_argument(
        "--labels",
        default="{folder}/{stem}_labels.tif",
        metavar="PATTERN",
        help="each image's mask (default: %(default)s). Images without one are left out",
    )
    command.add_argument("-o", "--output", type=_path, required=True, metavar="FILE", help="the scorer, a .npz file")
    _add_geometry(command)


def _learn(command: ArgumentParser) -> None:
    about = "projects, images with a project or a file of labels, or folders of those"
    command.add_argument("sources", type=_path, nargs="+", metavar="SOURCE", help=about)
    command.add_argument("-o", "--output", type=_path, required=True, metavar="FILE", help="the model, a .npz file")
    about = "learn only the objects of this class"
    command.add_argument("--class", dest="label_class", type=str.strip, default="", metavar="NAME", help=about)
    about = "what the files of labels hold: an id for each object (default), or a value for each class"
    command.add_argument("--by", choices=("id", "class"), default="id", type=str.lower, help=about)
    _add_patterns(command)
    _add_geometry(command, has_time=False)


def _batch(command: ArgumentParser) -> None:
    command.add_argument("images", type=_path, nargs="+", metavar="IMAGE", help="images, or folders of them")
    _add_folder(command)
    command.add_argument(
        "--prompts",
        metavar="PATTERN",
        help=f"each image's CSV, JSON or project file (default: {BESIDE_IMAGE}, beside the image)",
    )
    about = "from the learn command. Without --prompts or --trace, all objects of its kind are found"
    command.add_argument("--model", type=_path, metavar="FILE", help=about)
    command.add_argument("--all", action="store_true", help="find all plain cells or nuclei, with no prompts or model")
    command.add_argument("--trace", action="store_true", help="the prompts mark filaments")
    _add_tree(command)
    command.add_argument("--overlay", action="store_true", help="also write a PNG of each result")
    where = command.add_mutually_exclusive_group()
    where.add_argument("--workers", type=_count, metavar="N", help="local processes (default: one a core, up to 4)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="a dask cluster, whose workers see the same files")
    _add_by(command)
    _add_geometry(command)
    _add_classes(command)
    _add_settings(command)


def _replay(command: ArgumentParser) -> None:
    _add_project(command)
    _add_outputs(command, "with the corrections made by hand")


def _export(command: ArgumentParser) -> None:
    _add_project(command, "it is only read. Or a folder, to export all its cases")
    _add_outputs(command, "default, if no file is named: IMAGE_labels in the current folder", has_project=False)
    command.add_argument("--label-set", metavar="NAME", help="the labels of this set alone")
    about = "the lineage and its labels: as GEFF if the name ends in .geff, or else a Cell Tracking Challenge folder"
    command.add_argument("--tracks", type=_path, metavar="PATH", help=about)
    command.set_defaults(by=None)  # nnU-Net's is by class.
    group = _add_patterns(command)
    group.add_argument(
        "--layout", choices=("cellpose", "stardist", "nnunet"), type=str.lower, help="of the folder that -o names"
    )
    group.add_argument(
        "--cases",
        choices=("done", "begun", "all"),
        default="begun",
        type=str.lower,
        help="those marked done; also those with a project (default); also those with only a mask",
    )


def _import(command: ArgumentParser) -> None:
    command.add_argument("saved", type=_path, metavar="PROJECT", help="or an image, whose project is begun if need be")
    command.add_argument(
        "labels", type=_path, nargs="+", metavar="LABELS", help=f"an image of ids, {_TRACKS}, {_SEGMENTS}"
    )


def _proofread(command: ArgumentParser) -> None:
    command.add_argument("image", type=_path, metavar="IMAGE")
    command.add_argument("labels", type=_path, metavar="LABELS", help=f"an image of ids, or {_SEGMENTS}")
    command.add_argument("--table", type=_path, metavar="FILE", help="a CSV with each object's expected Dice")
    command.add_argument("--project", type=_path, metavar="FILE", help="a project, to mend them in the viewer")
    _add_geometry(command, has_time=False)


def _cases(command: ArgumentParser) -> None:
    command.add_argument("folder", type=_path, metavar="FOLDER")
    command.add_argument("--done", nargs="+", default=[], metavar="CASE", help="mark these done")
    command.add_argument("--not-done", nargs="+", default=[], metavar="CASE", help="take that mark away")
    remember = "keep --channels and --masks in the folder, for the viewer and for export"
    _add_patterns(command).add_argument("--remember", action="store_true", help=remember)


COMMANDS = {
    "segment": Command("objects:segment", _segment, "find objects in one image from boxes and clicks"),
    "trace": Command("objects:trace", _trace, "follow filaments in one image through clicks"),
    "propose": Command("series:propose", _propose, "list the objects that one image may hold"),
    "propagate": Command("series:propagate", _propagate, "follow labels through a time-lapse, or through a stack"),
    "track": Command("tracking:track", _track, "track the cells of time-lapses through their divisions"),
    "cosegment": Command("series:cosegment", _cosegment, "find the object that several images have in common"),
    "train": Command("series:train", _train, "fit a scorer for cosegment to images that you have annotated"),
    "learn": Command("learn:learn", _learn, "make a model from projects, or from images with labels"),
    "batch": Command(
        "batch:batch", _batch, "segment or trace many images, or huge ones, on this computer or a cluster"
    ),
    "replay": Command("objects:replay", _replay, "solve a project's objects again, and compare them bit for bit"),
    "export": Command("objects:export", _export, "write a project's results, or a training set from a folder of cases"),
    "import": Command("objects:import_labels", _import, "take the objects of another program's labels into a project"),
    "proofread": Command("objects:proofread", _proofread, "list the likely merges, splits and misses in any labels"),
    "cases": Command("cases:cases", _cases, "list the cases of a folder, or mark them done"),
}


def _add_patterns(command: ArgumentParser) -> Any:
    group = command.add_argument_group("a folder of cases")
    channels = "the files of a case, such as '*_red.tif' '*_green.tif'. With none, each file is a case"
    group.add_argument("--channels", nargs="*", metavar="PATTERN", help=channels)
    group.add_argument("--masks", metavar="PATTERN", help="from the image's folder, such as '../truth/{case}.png'")
    return group


def _add_project(command: ArgumentParser, about: str = "it is only read") -> None:
    command.add_argument("saved", type=_path, metavar="PROJECT", help=about)
    command.add_argument("--image", type=_path, help="where the image is, if not where the project says")


def _add_drawn(prompts: Any, name: str, text: str) -> None:
    """All such options go to one list, so that their order is kept."""

    def parse(given: str) -> tuple[str, tuple[tuple[float, ...], ...]]:
        return name, _box(given) if name == "box" else (_point(given),)

    form = "START:STOP" if name == "box" else "POINT"
    prompts.add_argument(f"--{name}", type=parse, action="append", dest="drawn", metavar=form, help=text)


def _add_tree(command: Any) -> None:
    about = "the first point is a root, and the others are its tips. From a root alone, the whole arbor is proposed"
    command.add_argument("--tree", action="store_true", help=about)
    command.add_argument("--prune-doubtful", action="store_true", help="leave out that arbor's doubtful branches")


def _add_classes(command: ArgumentParser) -> None:
    group = command.add_argument_group("classes")
    named: dict[str, Any] = {"type": str.strip, "default": "", "metavar": "NAME"}
    group.add_argument("--class", dest="label_class", help="of the objects that have none; made if new", **named)
    group.add_argument("--classes", type=_path, metavar="FILE", help="a Slicer colour table or an ITK-SNAP label file")
    group.add_argument("--label-set", help="for the objects that have none; objects of two sets may overlap", **named)


def _add_by(command: Any) -> None:
    about = "what the labels hold: each object's id (default), or the value of its class"
    command.add_argument("--by", choices=("id", "class"), default="id", type=str.lower, help=about)


def _add_image(command: ArgumentParser, rule: str) -> Any:
    command.add_argument(
        "image", type=_path, metavar="IMAGE", help="TIFF, NIfTI, NRRD, DICOM, OME-Zarr, PNG and others"
    )
    _add_geometry(command)
    _add_classes(command)
    command.add_argument("--model", type=_path, metavar="FILE", help="from the learn command, or saved in the viewer")
    prompts = command.add_argument_group("prompts", f"{_POINTS} {rule} Each option may be repeated.")
    prompts.add_argument(
        "--prompts",
        type=_path,
        action="append",
        default=[],
        metavar="FILE",
        help="a CSV of napari's Points or Shapes, a JSON file or a project",
    )
    return prompts


def _add_folder(command: ArgumentParser) -> None:
    command.add_argument("-o", "--output", type=_path, required=True, metavar="FOLDER", help="for the results")
    command.add_argument("--format", metavar="SUFFIX", help="of the labels, such as nii.gz (default: as the image)")


def _add_geometry(command: ArgumentParser, has_time: bool = True) -> None:
    if has_time:
        command.add_argument("--time", type=int, metavar="T", help="the time point, from 0, unless prompts name one")
    command.add_argument("--spacing", type=_point, metavar="Z,Y,X", help="the voxel's size, instead of the file's")
    command.add_argument("--unit", type=_unit, help="of the spacing, such as um, nm or mm, instead of the file's")


def _add_outputs(command: ArgumentParser, about_labels: str, has_project: bool = True) -> None:
    outputs = command.add_argument_group("results")
    formats = ".tif, .ome.tif, .nii.gz, .nrrd, .ome.zarr, .png, .seg.nrrd, .dcm, .zip, .geojson, .stl, .ply or .obj"
    add_file = partial(outputs.add_argument, type=_path, metavar="FILE")
    add_file("-o", "--output", help=f"labels as {formats} ({about_labels})")
    add_file("--table", help="a CSV of the objects' measurements")
    add_file("--overlay", help="a PNG of the outlines on the fullest slice")
    add_file("--swc", help="the centrelines of filaments")
    add_file("--branches", help="a CSV of the measurements of their branches")
    if has_project:
        add_file("--project", help="a project, to go on with in the viewer")
    _add_by(outputs)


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


def _path(text: str) -> Path:
    """Not every shell expands a tilde, and none does in --output=~/labels.tif."""
    return Path(os.path.expanduser(text))  # noqa: PTH111  (Path's own raises for a name such as ~draft.tif)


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
    start, stop = map(_point, text.split(":"))
    if len(start) != len(stop):
        raise ArgumentTypeError(f"the corners of {text!r} must have the same number of coordinates")
    return start, stop


def _unit(text: str) -> str:
    if (unit := length_unit(text)) is None:
        raise ArgumentTypeError(f"{text!r} must be a unit of length, such as nm, um or mm")
    return unit


def _count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 256):
        raise ArgumentTypeError(f"{text!r} must be a whole number from 1 to 256")
    return int(text)
