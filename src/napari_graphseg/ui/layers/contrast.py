"""Display windows: which values are black and white."""

import math
from typing import Any

import numpy as np

from ...grid import Array
from ...io.image import Image

Limits = tuple[float, float]  # Low and high.

# Width and level, in Hounsfield units.
PRESETS = {"Soft tissue": (400, 40), "Liver": (150, 60), "Lung": (1500, -600), "Bone": (1800, 400), "Brain": (80, 40)}
HOUNSFIELD_RANGE = (-1024, 3071)
AIR, TISSUE, BELOW_AIR = (-1050, -850), (-200, 200), (-1450, -1100)  # Scanners pad with values further below.
LEAST_AIR, LEAST_TISSUE = 0.005, 0.03  # Shares of the voxels.
AUTO_PERCENTILES = (0.5, 99.5)
SAMPLED_SLICES, SAMPLED_SIDE = 3, 256
DRAG_PIXELS = 200  # A drag this long doubles the width, or moves the level by half of it.


def preset(name: str) -> Limits:
    width, level = PRESETS[name]
    return level - width / 2, level + width / 2


def sample_values(data: Any) -> Array:
    """Finite values from a few slices, so that little of a lazy array is read."""
    *stack, rows, columns = data.shape
    plane = tuple(slice(None, None, math.ceil(side / SAMPLED_SIDE)) for side in (rows, columns))
    shares = np.arange(1, SAMPLED_SLICES + 1) / (SAMPLED_SLICES + 1)
    places = {tuple(int(share * size) for size in stack) for share in shares}
    values = np.concatenate([np.asarray(data[(*place, *plane)], float).ravel() for place in places])
    finite: Array = values[np.isfinite(values)]
    return finite


def is_ct(file: Image | None, data: Any) -> bool:
    """By the file's word, or else by the values: there is air and tissue, and next to nothing just below air."""
    if file is not None and file.modality:
        return file.modality == "CT"
    if np.dtype(data.dtype).kind not in "if" or not (values := sample_values(data)).size:
        return False
    air, tissue, below = (np.mean((values >= low) & (values <= high)) for low, high in (AIR, TISSUE, BELOW_AIR))
    return bool(air >= LEAST_AIR and tissue >= LEAST_TISSUE and below < air / 10)


def auto_window(data: Any) -> Limits:
    values = sample_values(data)
    if not values.size:
        return 0, 1
    low, high = np.percentile(values, AUTO_PERCENTILES).tolist()
    return (low, high) if low < high else (low, max(float(values.max()), low + 1))


def display_for(file: Image, data: Any) -> dict[str, Any]:
    """The attributes with which a grey layer of `file` opens. `data` is its coarsest level."""
    looks: dict[str, Any] = {"interpolation2d": "linear"} if file.is_medical else {}
    if file.is_inverted:
        looks["colormap"] = "gray_r"
    if file.window is not None and file.window[0] < file.window[1]:
        looks["contrast_limits"] = file.window
    elif is_ct(file, data):
        looks["contrast_limits"] = preset("Soft tissue")
    elif file.is_medical:
        looks["contrast_limits"] = auto_window(data)
    return looks


def dragged(window: Limits, right: float, down: float) -> Limits:
    """After a drag of so many pixels: to the right is wider, and down is darker."""
    width = window[1] - window[0]
    level = sum(window) / 2 + width / 2 * down / DRAG_PIXELS
    width *= 2 ** (right / DRAG_PIXELS)
    return level - width / 2, level + width / 2
