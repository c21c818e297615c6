"""`propagate`: labels on some frames or slices, followed through the others."""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import zarr

from ..errors import InputError
from ..grid import Array
from ..io.images import Image, read_image
from ..io.labels import ids_in, write_labels
from ..io.project import Certificate
from ..series.propagation import follow
from . import outputs
from .outcome import Exit, Outcome
from .progress import progress_bar, shown_on
from .source import Source, open_image

FLAGGED = 5  # frames


def run(options: Namespace) -> Outcome:
    image = open_image(Source(options.image, options.axes, options.spacing))
    path = (options.output or Path(outputs.labels_name(options.image.absolute()))).expanduser()
    outputs.check({"labels": path}, [options.image, options.labels], options.overwrite)
    axes = image.axes.replace("C", "").replace("S", "")
    along = "T" if image.time_points > 1 else "Z"
    if image.sizes.get(along, 1) < 2:
        raise InputError(f"{image.name} has one frame and one slice. Give a time-lapse or a stack, or state --axes.")
    series, spacing, channel_axis = _series(image, along)
    known = _known(read_image(options.labels), image, along, options.frame)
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
    lines = [*image.notes, *(f"Followed {len(frames):,} frames. The least certain are:",) * bool(frames)]
    lines += [f"  frame {f['frame']}: doubt {f['doubt']:.2f}, {f['objects']:,} objects" for f in doubtful]
    facts = {"image": str(image.path), "notes": image.notes, "given": sorted(known), "frames": frames}
    return Outcome(Exit.OK, facts | {"files": {"labels": str(path)}}, [*lines, f"Wrote {path}"])


def _series(image: Image, along: str) -> tuple[list[Any], Any, int | None]:
    """The frames, which stay lazy, with their spacing and channel axis."""
    if along == "Z":
        image = image.with_axes(image.axes.translate(str.maketrans("ZT", "TZ")))
    frames = [image.frame(index) for index in range(image.time_points)]
    return [frame.pixels for frame in frames], frames[0].spacing, frames[0].channel_axis


def _known(labels: Image, image: Image, along: str, frame: int | None) -> dict[int, Array]:
    """The frames that hold labels. The file is one frame, or all of them."""
    sizes = {letter: size for letter, size in image.sizes.items() if letter == along or letter in "ZYX"}
    one, values = tuple(size for letter, size in sizes.items() if letter != along), ids_in(labels).squeeze()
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
