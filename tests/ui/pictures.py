import numpy as np
import scenes
from scenes import ball


def photograph(mask, seed=0):
    return (40 + 150 * scenes.photograph(mask, 0.03, seed)).astype(np.uint8)


def dice(labels, truth):
    return scenes.dice(np.asarray(labels) != 0, truth)


LEFT, RIGHT = ball((64, 96), (30, 24), 12), ball((64, 96), (34, 70), 12)
LEFT_BOX, RIGHT_BOX = ((16, 10), (44, 38)), ((20, 56), (48, 84))
DISCS = photograph(LEFT | RIGHT)
BALL = ball((32, 48, 56), (15, 22, 30), 9)
VOLUME = photograph(BALL)
