"""Labels of a flat image as a grey PNG, as Cellpose and most training code read them."""

import math
from pathlib import Path

import numpy as np
import PIL.Image

from ...errors import InputError
from ..image import Image
from ..segmentation import Segmentation

MOST_PIXELS = 2**26  # Pillow takes much larger pictures for attacks.


def refusal(like: Image) -> str:
    if like.time_points * like.sizes.get("Z", 1) > 1:
        return f"a PNG holds one plane, and {like.name} has several. Export as .tif."
    if math.prod(like.spatial_shape) > MOST_PIXELS:
        return f"{like.name} has more than {MOST_PIXELS:,} pixels, too many for a PNG. Export as .ome.zarr or .geojson."
    return ""


def write_segments(path: Path, segmentation: Segmentation, like: Image) -> None:
    (layer,) = segmentation.layers
    values = np.asarray(layer.data).reshape(layer.data.shape[-2:])
    if (dtype := np.min_scalar_type(int(values.max()))).itemsize > 2:
        raise InputError(f"A PNG holds labels up to 65,535, not {values.max():,}. Export as .tif, or by class.")
    PIL.Image.fromarray(values.astype(dtype)).save(path, "PNG")
