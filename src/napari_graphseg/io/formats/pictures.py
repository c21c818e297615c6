"""PNG, JPEG and BMP. Their dots per inch are for printing, so they give no spacing."""

from pathlib import Path

import numpy as np
import PIL.Image

from ...errors import InputError
from ..image import Image

_CONVERSIONS = {"1": "L", "LA": "L", "P": "RGB", "PA": "RGB", "CMYK": "RGB", "YCbCr": "RGB"}


def read(path: Path) -> Image:
    try:
        with PIL.Image.open(path) as picture:
            picture.info.pop("transparency", None)
            pixels = np.array(picture.convert(_CONVERSIONS[picture.mode]) if picture.mode in _CONVERSIONS else picture)
    except PIL.Image.DecompressionBombError as error:
        raise InputError(f"{path} has too many pixels for its format. Convert it to TIFF or OME-Zarr.") from error
    return Image(pixels, "YXS"[: pixels.ndim])
