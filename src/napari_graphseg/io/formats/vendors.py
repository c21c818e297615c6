"""The formats of microscope makers, through bioio, which has a package for each."""

from importlib import import_module
from pathlib import Path

from ...errors import InputError
from ..image import SPACE, Image, stated
from ..units import MICROMETRE

PACKAGES = {".czi": "bioio-czi", ".nd2": "bioio-nd2", ".lif": "bioio-lif", ".dv": "bioio-dv", ".r3d": "bioio-dv"}


def read(path: Path) -> Image:
    package = PACKAGES[path.suffix.lower()]
    try:
        bioio, plugin = import_module("bioio"), import_module(package.replace("-", "_"))
    except ModuleNotFoundError as error:
        raise InputError(
            f"Reading {path.name} needs bioio and {package}, of the microscopy extra. "
            f"Install them with: pip install bioio {package}"
        ) from error
    file = bioio.BioImage(path, reader=plugin.Reader)
    axes = "".join(letter for letter in "TCZYXS" if letter in file.dims.order)
    sizes = dict(zip(SPACE, file.physical_pixel_sizes, strict=True))
    spacing = stated({letter: size and abs(size) for letter, size in sizes.items()}, axes)
    unit = MICROMETRE if spacing else None
    if interval := file.time_interval:
        spacing["T"] = interval.total_seconds()
    count = len(file.scenes)
    remarks = (f"{path.name} holds {count} images, of which {file.scenes[0]} is read.",) if count > 1 else ()
    image = Image(file.get_image_dask_data(axes), axes, spacing, unit, remarks=remarks)
    return image.with_channel_names([str(name) for name in file.channel_names])
