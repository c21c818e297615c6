"""Running the command line on small files."""

import json

import numpy as np
import tifffile
from scenes import ball, photograph

from napari_graphseg.cli import main

CENTRES = [(20, 20), (20, 39), (48, 60)]  # The first two touch.
TRUTH = [ball((70, 80), centre, 10) for centre in CENTRES]


def write_image(path, pixels, axes="YX"):
    metadata = {"axes": axes, "unit": "um", "spacing": 0.5}
    tifffile.imwrite(path, pixels.astype(np.float32), imagej=True, resolution=(2, 2), metadata=metadata)
    return path


def write_cells(path, seed=0):
    return write_image(path, photograph(np.any(TRUTH, axis=0), seed=seed))


def write_boxes(path, centres=CENTRES, lead=()):
    """As napari saves rectangles. `lead` is their place on the axes before the last two."""
    axes = ",".join(f"axis-{axis}" for axis in range(len(lead) + 2))
    rows = [
        ",".join(map(str, (index, "rectangle", vertex, *lead, y + down, x + right)))
        for index, (y, x) in enumerate(centres)
        for vertex, (down, right) in enumerate([(-12.4, -12.4), (-12.4, 12.4), (12.4, 12.4), (12.4, -12.4)])
    ]
    path.write_text("\n".join([f"index,shape-type,vertex-index,{axes}", *rows]))
    return path


def run(capsys, *arguments):
    """The exit code and the report."""
    code = main([*map(str, arguments), "--json"])
    return code, json.loads(capsys.readouterr().out)
