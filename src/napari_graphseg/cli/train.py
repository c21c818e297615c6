"""`train`: a scorer for object cosegmentation, from folders of annotated images."""

from argparse import Namespace
from pathlib import Path

from ..errors import InputError
from ..grid import Array
from ..io.atomic import atomic, check_free
from ..io.image import alike_frames
from ..io.images import Frame, read_image
from ..io.labels import ids_in
from ..series.objects import train_scorer
from .files import beside, listed_images
from .outcome import Exit, Outcome
from .plan import chosen_time
from .progress import progress_bar, shown_on
from .source import Source, open_image


def run(options: Namespace) -> Outcome:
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
    return Outcome(Exit.OK, facts, [f"Wrote {options.output}, from {len(frames):,} images."])


def _annotated(folder: Path, options: Namespace) -> list[tuple[Frame, Array]]:
    group = []
    for path in listed_images([folder]):
        if (labels := beside(options.labels, path)).exists():
            image, mask = open_image(Source(path, options.axes, options.spacing)), ids_in(read_image(labels))
            if mask.shape != image.spatial_shape:
                raise InputError(f"{labels.name} has shape {mask.shape}, but {image.name} has {image.spatial_shape}.")
            group.append((image.frame(chosen_time(options.time, image)), mask))
    if len(group) < 2:
        raise InputError(f"{folder} has {len(group)} image(s) with a mask, and needs two. Check --labels.")
    return group
