"""PNG, JPEG and BMP. Their dots per inch are for printing, so they give no spacing."""

from pathlib import Path

import imagecodecs
import numpy as np
import PIL.Image

from ...errors import InputError
from ..image import Image
from ..views import LazyArray

_CONVERSIONS = {"1": "L", "LA": "L", "P": "RGB", "PA": "RGB", "CMYK": "RGB", "YCbCr": "RGB"}
_DEPTH_AT = 24  # The byte of a PNG that gives the bits of a sample.


def read(path: Path) -> Image:
    try:
        with PIL.Image.open(path) as picture:
            picture.info.pop("transparency", None)
            if picture.format == "PNG" and picture.mode in ("RGB", "RGBA") and _has_16_bits(path):
                return _deep_png(path)
            indices = np.array(picture) if picture.mode == "P" else None
            pixels = np.array(picture.convert(_CONVERSIONS[picture.mode]) if picture.mode in _CONVERSIONS else picture)
    except PIL.Image.DecompressionBombError as error:
        raise InputError(f"{path} has too many pixels for its format. Convert it to TIFF or OME-Zarr.") from error
    return Image(pixels, "YXS"[: pixels.ndim], indices=indices)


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
