"""Normalised correlation of an image with small pictures, in any window and over all channels."""

import numpy as np
from scipy import fft

from ..grid import Array


class Correlator:
    """Keeps the Fourier transforms of `pixels`, (channels, *shape).

    Where the image varies by less than `faint_share` of a picture, their correlation counts for less.
    """

    def __init__(self, pixels: Array, faint_share: float) -> None:
        self._shape, self._faint = pixels.shape[1:], faint_share**2
        self._lengths = [fft.next_fast_len(size, real=True) for size in self._shape]
        self._values, self._squares = (fft.rfftn(a, self._lengths) for a in (pixels, np.square(pixels).sum(axis=0)))

    def __call__(self, picture: Array, window: Array) -> Array:
        """For each place of the picture's first voxel at which all of it fits. Only the mask `window` is compared."""
        count, axes = int(window.sum()), tuple(range(1, picture.ndim))
        centred = window * (picture - (picture * window).sum(axes, keepdims=True) / count)
        own = float(np.square(centred).sum()) + 1e-9
        pattern, weights = (fft.rfftn(a.astype(np.float32), self._lengths).conj() for a in (centred, window))
        fitting = tuple(map(slice, np.subtract(self._shape, window.shape) + 1))
        product, sums, squares = (
            fft.irfftn(spectrum, self._lengths)[..., *fitting]
            for spectrum in ((self._values * pattern).sum(axis=0), self._values * weights, self._squares * weights)
        )
        spread = np.maximum(squares - np.square(sums).sum(axis=0) / count, 0) + self._faint * own
        correlation: Array = product * np.sqrt((1 + self._faint) / (spread * own), dtype=np.float32)
        return correlation
