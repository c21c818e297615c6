"""Tightening for a count of work, so that a test proves as much on a slow machine as on a fast one."""

import math

import napari_graphseg as gs


class Budget(gs.Monitor):
    """Cancels once it has been checked `steps` times: before each advance of the bound, and within long cuts."""

    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def check(self):
        self.steps -= 1
        if self.steps < 0:
            raise gs.Cancelled

    def report(self, *_):
        """Reports come by the clock, so they must not count."""


def tightened(result, steps):
    return result.tighten(math.inf, Budget(steps))
