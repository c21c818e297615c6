import numpy as np
import scenes
from scenes import ball
from scipy import ndimage
from skimage.draw import line_nd


def photograph(mask, seed=0):
    return (40 + 150 * scenes.photograph(mask, 0.03, seed)).astype(np.uint8)


def dice(labels, truth):
    return scenes.dice(np.asarray(labels) != 0, truth)


def tubes(shape, *lines, radius=1.6):
    off_centre = np.ones(shape, bool)
    for start, end in lines:
        off_centre[line_nd(start, end, endpoint=True)] = False
    return ndimage.distance_transform_edt(off_centre) <= radius


LEFT, RIGHT = ball((64, 96), (30, 24), 12), ball((64, 96), (34, 70), 12)
LEFT_BOX, RIGHT_BOX = ((16, 10), (44, 38)), ((20, 56), (48, 84))
DISCS = photograph(LEFT | RIGHT)
BALL = ball((32, 48, 56), (15, 22, 30), 9)
VOLUME = photograph(BALL)
ROOT, FORK, TIP, TWIG = (40, 8), (40, 60), (40, 110), (8, 92)
TRUNK, BRANCH = tubes((64, 120), (ROOT, TIP)), tubes((64, 120), (FORK, TWIG))
FORKED = photograph(TRUNK | BRANCH)


MARKERS = dict(zip("RLAPIS", range(500, 1100, 100), strict=True))


def write_patient(path, stored="LPS", turn=0, steps=(1, 1.25, 1.5)):
    """A CT of a ball with a marker on each of the patient's sides, whose voxel order ITK changes to `stored`."""
    import SimpleITK as sitk

    x, y, z = (np.arange(-(24 // step), 24 // step + 1) * step for step in steps)
    places = np.stack(np.meshgrid(z, y, x, indexing="ij")[::-1], axis=-1)
    values = np.where(np.linalg.norm(places, axis=-1) < 22, 40, -1000).astype(np.int16)
    for number, value in enumerate(MARKERS.values()):
        values[np.linalg.norm(places - np.eye(3)[number // 2] * (15 if number % 2 else -15), axis=-1) < 5] = value
    volume = sitk.GetImageFromArray(values)
    volume.SetSpacing(steps)
    volume.SetOrigin((-30, 12, 100))
    cos, sin = np.cos(np.radians(turn)), np.sin(np.radians(turn))
    volume.SetDirection((cos, -sin, 0, sin, cos, 0, 0, 0, 1))
    sitk.WriteImage(sitk.DICOMOrient(volume, stored), path)
    return path
