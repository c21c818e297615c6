"""Write the tutorials' generated images to `graphseg-output/tutorials`: `python docs/make_samples.py`."""

import runpy
from pathlib import Path

import nibabel
import numpy as np
import tifffile
from scipy import ndimage

ROOT = Path(__file__).parents[1]
dividing_cells = runpy.run_path(ROOT / "tests/movies.py")["dividing_cells"]

CT_SHAPE, CT_STEPS = (56, 128, 160), (4.0, 2.2, 2.2)
ORGANS = {  # Ellipsoids, each over those before it: the middle and the radii in voxels, and Hounsfield units.
    "fat": ((28, 64, 80), (400, 54, 74), -100),
    "muscle": ((28, 64, 80), (400, 48, 67), 45),
    "cavity": ((28, 61, 80), (400, 40, 61), -90),
    "liver": ((32, 54, 48), (19, 25, 25), 110),
    "stomach": ((34, 42, 100), (12, 12, 17), 20),
    "spleen": ((31, 70, 123), (12, 16, 10), 100),
    "kidney": ((24, 85, 105), (12, 10, 8), 170),
    "aorta": ((28, 72, 84), (400, 5, 5), 210),
    "vertebra": ((28, 90, 80), (400, 10, 11), 500),
}


def write_nuclei(folder):
    """Returns the true labels."""
    field = dividing_cells(3, (256, 256), length=1, count=60, radius=11.0)
    pixels = (400 + 1000 * field.frames[0]).astype(np.uint16)
    tifffile.imwrite(folder / "nuclei.tif", pixels, imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    return field.labels[0]


def write_movie(folder):
    """Returns the true labels."""
    movie = dividing_cells(1, (160, 160), length=18, count=8, radius=10.0, speed=0.2, cycle=16)
    pixels, about = (400 + 1000 * movie.frames).astype(np.uint16), {"axes": "TYX", "unit": "um", "finterval": 1800}
    tifffile.imwrite(folder / "dividing_cells.tif", pixels, imagej=True, resolution=(2, 2), metadata=about)
    return movie.labels


def write_phantom(folder):
    random, values = np.random.default_rng(0), np.full(CT_SHAPE, -1000.0)
    bends = ndimage.gaussian_filter(random.normal(size=(3, *CT_SHAPE)), (0, 8, 12, 12), mode="wrap")
    places = np.moveaxis(np.indices(CT_SHAPE) + 1.2 * bends / bends.std(), 0, -1)
    for middle, radii, value in ORGANS.values():
        values[np.linalg.norm((places - middle) / radii, axis=-1) < 1] = value
    values = ndimage.gaussian_filter(values, 0.7) + random.normal(0, 12, CT_SHAPE)
    scan = nibabel.Nifti1Image(values.T.astype(np.int16), np.diag([-CT_STEPS[2], -CT_STEPS[1], CT_STEPS[0], 1]))
    nibabel.save(scan, folder / "phantom.nii.gz")


if __name__ == "__main__":
    output = Path("graphseg-output/tutorials")
    output.mkdir(parents=True, exist_ok=True)
    for write in (write_nuclei, write_phantom, write_movie):
        write(output)
    print(f"Wrote {output}")
