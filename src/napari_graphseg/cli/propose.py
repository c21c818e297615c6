"""`propose`: the objects that an image may hold. They can overlap, so each gets a file."""

from argparse import Namespace

from ..segmenter import propose
from . import masks, outputs
from .outcome import Outcome
from .plan import chosen_time
from .progress import progress_bar, shown_on
from .source import Source, open_image


def run(options: Namespace) -> Outcome:
    image = open_image(Source(options.image, options.axes, options.spacing))
    names = (outputs.labels_name(options.image, options.format, f"proposal_{n + 1}") for n in range(options.count))
    paths = [options.output / name for name in names]
    pixels, spacing, channel_axis = image.frame(chosen_time(options.time, image))
    masks.check(paths, [options.image], options)
    with progress_bar(options, 1, "image") as bar:
        results = propose(pixels, (), spacing, channel_axis, count=options.count, monitor=shown_on(bar))
    return masks.write(((path, image, result) for path, result in zip(paths, results, strict=False)), options.overwrite)
