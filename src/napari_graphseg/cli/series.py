"""The commands whose masks are not objects of a project: `propagate`, `cosegment`, `train` and `propose`."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import zarr

from ..errors import InputError
from ..grid import Array
from ..io.atomic import atomic, check_free
from ..io.image import Frame, Image, alike_frames
from ..io.labels.label_image import check_destination, read_ids, write_labels
from ..io.placement import placed_like
from ..io.project import Certificate
from ..io.project.batch.planning import Prompting, chosen_time, make_plan
from ..io.reading import read_image
from ..prompts import Prompt
from ..result import Result
from ..segmenter import Segmenter
from ..series import cosegmentation
from ..series.objects import Scorer, train_scorer
from ..series.propagation import follow
from .files import beside, check_outputs, labels_name, listed_images, make_folder, open_image, refuse_namesakes
from .report import Exit, Report, progress_bar, shown_on

FLAGGED = 5  # frames


def propagate(options: Namespace) -> Report:
    image = open_image(options.image, options)
    path = options.output or Path(labels_name(options.image))
    given = read_image(options.labels)
    check_outputs({"labels": path}, [*image.files, *given.files], options.overwrite)
    check_destination(path, image, options.overwrite)
    axes = image.axes.replace("C", "").replace("S", "")
    along = "T" if image.time_points > 1 else "Z"
    if image.sizes.get(along, 1) < 2:
        raise InputError(f"{image.name} has one frame and one slice. Give a time-lapse or a stack, or state --axes.")
    series, spacing, channel_axis = _series(image, along)
    # One slice goes where its file says, unless --frame says where.
    is_placed_slice = given.is_medical and image.is_medical and options.frame is None
    is_whole = len(given.spatial_axes) == len(image.spatial_axes) and not given.depth_is_assumed
    if given.voxel_size and (is_whole or is_placed_slice):
        given = placed_like(given, image, is_labels=True)
    known = known_frames(given, image, along, options.frame)
    frames: list[dict[str, Any]] = []
    with TemporaryDirectory() as folder, progress_bar(options, len(series) - len(known), "frame") as bar:
        shape, chunks = [image.sizes[a] for a in axes], [1 if a == along else image.sizes[a] for a in axes]
        whole: Any = zarr.create_array(folder, shape=shape, chunks=chunks, dtype=np.result_type(*known.values()))

        def keep(frame: int, labels: Array) -> None:
            whole[tuple(frame if a == along else slice(None) if a in "ZYX" else 0 for a in axes)] = labels

        for frame, labels in known.items():
            keep(frame, labels)
        for step in follow(series, known, spacing, channel_axis, direction=options.direction, monitor=shown_on(bar)):
            keep(step.frame, step.labels)
            certificate = step.result and Certificate.of(step.result).facts()
            objects = int(np.count_nonzero(np.unique(step.labels)))
            frames.append({"frame": step.frame, "objects": objects, "doubt": step.doubt, "certificate": certificate})
            bar.update()
        write_labels(path, whole, image, options.overwrite)
    doubtful = sorted(frames, key=lambda facts: -facts["doubt"])[:FLAGGED]
    lines = image.notes + ([f"Followed {len(frames):,} frames. The least certain are:"] if frames else [])
    lines += [f"  frame {f['frame']}: doubt {f['doubt']:.2f}, {f['objects']:,} objects" for f in doubtful]
    facts = {"image": str(image.path), "notes": image.notes, "given": sorted(known), "frames": frames}
    return Report(Exit.OK, facts | {"files": {"labels": str(path)}}, [*lines, f"Wrote {path}"])


def _series(image: Image, along: str) -> tuple[list[Any], Any, int | None]:
    """The frames, which stay lazy, with their spacing and channel axis."""
    if along == "Z":
        image = image.with_axes(image.axes.translate(str.maketrans("ZT", "TZ")))
    frames = [image.frame(index) for index in range(image.time_points)]
    return [frame.pixels for frame in frames], frames[0].spacing, frames[0].channel_axis


def known_frames(labels: Image, image: Image, along: str, frame: int | None) -> dict[int, Array]:
    """The frames that hold labels. The file is one frame, or all of them."""
    sizes = {letter: size for letter, size in image.sizes.items() if letter == along or letter in "ZYX"}
    one, values = tuple(size for letter, size in sizes.items() if letter != along), read_ids(labels).squeeze()
    if (frame or 0) not in range(sizes[along]):
        raise InputError(f"--frame must be from 0 to {sizes[along] - 1}, not {frame}.")
    if values.shape == tuple(size for size in one if size > 1):
        frames = {frame or 0: values.reshape(one)}
    elif values.shape == tuple(size for size in sizes.values() if size > 1):
        frames = dict(enumerate(np.moveaxis(values.reshape(*sizes.values()), list(sizes).index(along), 0)))
    else:
        raise InputError(
            f"{labels.name} has shape {tuple(labels.data.shape)}. Give labels of one frame of {image.name}, "
            f"of shape {one}, or of all, of shape {tuple(sizes.values())}."
        )
    if not (known := {index: ids for index, ids in frames.items() if frame in (None, index) and ids.any()}):
        raise InputError(f"{labels.name} holds no object{'' if frame is None else f' in frame {frame}'}. Mark one.")
    return known


def cosegment(options: Namespace) -> Report:
    listed = {path: options.output / labels_name(path, options.format) for path in listed_images(options.images)}
    # The results of an earlier run may lie among the images of a folder.
    earlier = {path.resolve() for path in listed.values()} - {path.resolve() for path in options.images}
    files = {path: result for path, result in listed.items() if path.resolve() not in earlier}
    refuse_namesakes(files)
    images = [open_image(path, options) for path in files]
    prompt_files = [beside(options.prompts, path) for path in files] if options.prompts else []
    prompts = {n: _prompts(path, images[n], options.time) for n, path in enumerate(prompt_files) if path.exists()}
    if prompt_files and not prompts:
        raise InputError(f"No image has prompts. One would be {prompt_files[0]}: check --prompts.")
    scorer = options.scorer and Scorer.load(options.scorer)
    frames = alike_frames([image.frame(chosen_time(options.time, image)) for image in images])
    _check_masks(files.values(), images, options)
    with progress_bar(options, 1, "group") as bar:
        results = cosegmentation.cosegment(
            [frame.pixels for frame in frames],
            frames[0].channel_axis,
            options.method or "auto",
            prompts=prompts,
            spacing={index: frame.spacing for index, frame in enumerate(frames)},
            names=[image.name for image in images],
            scorer=scorer,
            monitor=shown_on(bar),
        )
    return _write_masks(zip(files.values(), images, results, strict=True), options.overwrite)


def _prompts(path: Path, image: Image, time: int | None) -> list[Prompt]:
    segmenter = Segmenter(*image.frame(chosen_time(time, image)))
    tasks = make_plan(Prompting([path], time=time, as_one=True), image).tasks
    return [prompt for task in tasks for prompt in task.all_prompts(image.spatial_shape, segmenter.deepen)]


def train(options: Namespace) -> Report:
    if options.output.suffix.lower() != ".npz":
        raise InputError(f"A scorer cannot be saved as {options.output.name}. Name a file that ends in .npz.")
    check_free(options.output, options.overwrite)
    groups = [_annotated(folder, options) for folder in options.groups]
    frames = alike_frames([frame for group in groups for frame, _ in group])
    pixels = (frame.pixels for frame in frames)
    with atomic(options.output, options.overwrite) as draft, progress_bar(options, 1, "scorer") as bar:
        examples = [[(next(pixels), mask) for _, mask in group] for group in groups]
        train_scorer(examples, frames[0].channel_axis, frames[0].spacing, monitor=shown_on(bar)).save(draft)
    facts = {"images": len(frames), "files": {"scorer": str(options.output)}}
    return Report(Exit.OK, facts, [f"Wrote {options.output}, from {len(frames):,} images."])


def _annotated(folder: Path, options: Namespace) -> list[tuple[Frame, Array]]:
    group = []
    for path in listed_images([folder]):
        if (labels := beside(options.labels, path)).exists():
            image = open_image(path, options)
            mask = read_ids(placed_like(read_image(labels), image, is_labels=True))
            if mask.shape != image.spatial_shape:
                raise InputError(f"{labels.name} has shape {mask.shape}, but {image.name} has {image.spatial_shape}.")
            group.append((image.frame(chosen_time(options.time, image)), mask))
    if len(group) < 2:
        raise InputError(f"{folder} has {len(group)} image(s) with a mask, and needs two. Check --labels.")
    return group


def propose(options: Namespace) -> Report:
    image = open_image(options.image, options)
    names = (labels_name(options.image, options.format, f"proposal_{n + 1}") for n in range(options.count))
    paths = [options.output / name for name in names]
    segmenter = Segmenter(*image.frame(chosen_time(options.time, image)))
    _check_masks(paths, [image], options)
    with progress_bar(options, 1, "image") as bar:
        results = segmenter.propose((), options.count, shown_on(bar))
    return _write_masks(
        ((path, image, result) for path, result in zip(paths, results, strict=False)), options.overwrite
    )


def _check_masks(paths: Iterable[Path], images: Iterable[Image], options: Namespace) -> None:
    make_folder(options.output)
    inputs = [file for image in images for file in image.files]
    check_outputs({f"labels:{path}": path for path in paths}, inputs, options.overwrite)


def _write_masks(found: Iterable[tuple[Path, Image, Result]], overwrite: bool) -> Report:
    masks, lines = [], []
    for path, image, result in found:
        write_labels(path, result.labels, image, overwrite)
        voxels, certificate = int((result.region_labels != 0).sum()), Certificate.of(result).facts()
        masks.append({"image": str(image.path), "file": str(path), "voxels": voxels, "certificate": certificate})
        gap = "" if result.gap is None else f"gap {result.gap:,.0f}, "
        lines += [*image.notes, f"{path}: {voxels:,} voxels, {gap}{result.verdict}"]
    return Report(Exit.OK, {"masks": masks}, list(dict.fromkeys(lines)) or ["Nothing stands out in the image."])
