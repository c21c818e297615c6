"""PNG, JPEG and BMP, whose dots per inch are for printing and give no spacing; and labels as a grey PNG."""

import math
from pathlib import Path

import imagecodecs
import numpy as np
import PIL.Image

from ...errors import InputError
from ..arrays.views import LazyArray
from ..image import Image
from ..labels.segmentation import Segmentation

_CONVERSIONS = {"1": "L", "LA": "L", "P": "RGB", "PA": "RGB", "CMYK": "RGB", "YCbCr": "RGB"}
_DEPTH_AT = 24  # The byte of a PNG that gives the bits of a sample.
MOST_PIXELS = 2**26  # Pillow takes much larger pictures for attacks.


def read(path: Path) -> Image:
    try:
        with PIL.Image.open(path) as picture:
            picture.info.pop("transparency", None)
            if picture.format == "PNG" and picture.mode in ("RGB", "RGBA") and _has_16_bits(path):
                return _deep_png(path)
            count = getattr(picture, "n_frames", 1) if picture.format == "PNG" else 1
            indices = np.array(picture) if picture.mode == "P" else None
            pixels = np.array(picture.convert(_CONVERSIONS[picture.mode]) if picture.mode in _CONVERSIONS else picture)
    except PIL.Image.DecompressionBombError as error:
        raise InputError(f"{path} has too many pixels for its format. Convert it to TIFF or OME-Zarr.") from error
    remarks = (f"{path.name} is an animation of {count} frames, of which the first is read.",) if count > 1 else ()
    return Image(pixels, "YXS"[: pixels.ndim], indices=indices, remarks=remarks)


def _has_16_bits(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(_DEPTH_AT + 1)[_DEPTH_AT] == 16


def _deep_png(path: Path) -> Image:
    """Pillow would cut its colours, or its grey with alpha, to 8 bits."""
    pixels = imagecodecs.png_decode(path.read_bytes())
    if pixels.shape[-1] == 2:
        return Image(pixels[..., 0], "YX")
    former = LazyArray(pixels.shape, np.uint8, lambda region: pixels[region] >> 8)
    return Image(pixels, "YXS", header={"former_values": former})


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
