"""`cosegment`: the object that several images share."""

from argparse import Namespace
from pathlib import Path

from ..errors import InputError
from ..io.image import alike_frames
from ..io.images import Image
from ..prompts import Prompt
from ..segmenter import Segmenter
from ..series.cosegmentation import cosegment
from ..series.objects import Scorer
from . import masks, outputs
from .files import beside, listed_images, refuse_namesakes
from .outcome import Outcome
from .plan import Wishes, chosen_time, plan
from .progress import progress_bar, shown_on
from .solving import prompts_of
from .source import Source, open_image


def run(options: Namespace) -> Outcome:
    listed = {
        path: options.output / outputs.labels_name(path, options.format) for path in listed_images(options.images)
    }
    # The results of an earlier run may lie among the images of a folder.
    earlier = {path.resolve() for path in listed.values()} - {path.resolve() for path in options.images}
    files = {path: result for path, result in listed.items() if path.resolve() not in earlier}
    refuse_namesakes(files)
    images = [open_image(Source(path, options.axes, options.spacing)) for path in files]
    prompt_files = [beside(options.prompts, path) for path in files] if options.prompts else []
    prompts = {n: _prompts(path, images[n], options.time) for n, path in enumerate(prompt_files) if path.exists()}
    if prompt_files and not prompts:
        raise InputError(f"No image has prompts. One would be {prompt_files[0]}: check --prompts.")
    scorer = options.scorer and Scorer.load(options.scorer)
    frames = alike_frames([image.frame(chosen_time(options.time, image)) for image in images])
    masks.check(files.values(), list(files), options)
    with progress_bar(options, 1, "group") as bar:
        results = cosegment(
            [frame.pixels for frame in frames],
            frames[0].channel_axis,
            options.method or "auto",
            prompts=prompts,
            spacing={index: frame.spacing for index, frame in enumerate(frames)},
            names=[image.name for image in images],
            scorer=scorer,
            monitor=shown_on(bar),
        )
    return masks.write(zip(files.values(), images, results, strict=True), options.overwrite)


def _prompts(path: Path, image: Image, time: int | None) -> list[Prompt]:
    segmenter = Segmenter(*image.frame(chosen_time(time, image)))
    tasks = plan(Wishes([path], False, time, as_one=True), image)
    return [prompt for task in tasks for prompt in prompts_of(task, segmenter, image.spatial_shape, None)]
