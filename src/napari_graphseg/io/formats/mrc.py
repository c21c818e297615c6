"""MRC and CCP4 maps, of electron microscopy."""

import warnings
from pathlib import Path
from typing import Any

import mrcfile
import numpy as np
from mrcfile.utils import data_dtype_from_header, data_shape_from_header

from ..arrays.blocks import LARGEST_LOADED
from ..arrays.views import mapped, view
from ..image import SPACE, Image, stated

SERIES = (".mrcs", ".st", ".ali")  # Particles and tilt series, whose sections are no slices.
IMOD_STAMP = 1146047817
IMOD_FIELDS_AT = 152  # The byte at which IMOD has its stamp and then its flags.


def read(path: Path) -> Image:
    # Microscopes and older programs leave out the stamps that mrcfile warns of.
    with warnings.catch_warnings(action="ignore"), mrcfile.open(path, permissive=True, header_only=True) as file:
        header = file.header
    dtype, shape = _dtype(header), data_shape_from_header(header)
    data: Any = np.memmap(path, dtype, "r", header.nbytes + int(header.nsymbt), shape)
    data = np.array(data) if data.nbytes <= LARGEST_LOADED else data
    if not dtype.isnative or dtype.char == "e":  # Few libraries take half-precision floats.
        data = mapped(data, np.float32 if dtype.char == "e" else dtype.newbyteorder("="))
    order = [int(header[name]) for name in ("maps", "mapr", "mapc")]
    letters = "".join("XYZ"[number - 1] for number in order) if sorted(order) == [1, 2, 3] else SPACE
    sizes = {a: float(header.cella[a.lower()]) / max(int(header[f"m{a.lower()}"]), 1) for a in SPACE}
    spacing = stated(sizes, SPACE) if (sizes["X"], sizes["Y"]) != (1, 1) else {}  # 1 is what is written for unknown.
    origin = {a: float(header.origin[a.lower()]) for a in SPACE}
    if not any(origin.values()):
        starts = (header.nzstart, header.nystart, header.nxstart)
        origin = {a: int(start) * sizes[a] for a, start in zip(letters, starts, strict=True)}
    if len(shape) == 2 or path.suffix.lower() in SERIES:
        axes = "TYX"[-len(shape) :] if len(shape) < 4 else "TZYX"
    else:
        axes = "TZYX"[-len(shape) :]
        data = view(data, f"T{letters}"[-len(shape) :], axes, {})
    spacing = stated(spacing, axes)
    return Image(data, axes, spacing, "Å" if spacing else None, {a: origin[a] for a in spacing})


def _dtype(header: Any) -> np.dtype[Any]:
    """IMOD's bytes are unsigned unless a flag says otherwise."""
    dtype: np.dtype[Any] = data_dtype_from_header(header)
    stamp, flags = np.frombuffer(header.tobytes(), header.mode.dtype, 2, IMOD_FIELDS_AT)
    return np.dtype(np.uint8) if dtype == np.int8 and stamp == IMOD_STAMP and not flags & 1 else dtype
