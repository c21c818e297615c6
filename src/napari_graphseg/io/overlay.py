"""A picture of labels over their image."""

from pathlib import Path

import numpy as np
import PIL.Image
from skimage.color import label2rgb
from skimage.exposure import rescale_intensity
from skimage.segmentation import find_boundaries

from ..errors import InputError
from ..grid import Array

SMALLEST_SIDE = 512  # Pixels. Smaller images are enlarged, so that outlines do not hide them.
CONTRAST_PERCENTILES = (0.5, 99.5)


def write_overlay(path: Path, image: Array, labels: Array) -> None:
    """Write a PNG of the outlines of `labels` on the one-channel `image`; of a volume, the most labelled slice."""
    if image.shape != labels.shape or image.ndim not in (2, 3):
        raise InputError(
            f"An overlay needs a 2D or 3D image and labels of one shape, not {image.shape}, {labels.shape}."
        )
    if image.ndim == 3:
        fullest = np.count_nonzero(labels, axis=(1, 2)).argmax()
        image, labels = image[fullest], labels[fullest]
    image = image.astype(float)
    finite = np.isfinite(image)
    low, high = np.percentile(image[finite], CONTRAST_PERCENTILES) if finite.any() else (0, 1)
    grey = rescale_intensity(np.where(finite, image, low), (low, high), (0.0, 1.0))
    zoom = max(1, SMALLEST_SIDE // max(image.shape))
    grey, labels = (plane.repeat(zoom, axis=0).repeat(zoom, axis=1) for plane in (grey, labels))
    outlines = labels * find_boundaries(labels, mode="inner")
    picture = np.where(outlines[..., None] != 0, label2rgb(outlines), grey[..., None])
    PIL.Image.fromarray(np.rint(255 * picture).astype(np.uint8)).save(path)
