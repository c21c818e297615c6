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
