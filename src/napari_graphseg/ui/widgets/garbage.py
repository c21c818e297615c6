"""Keeping Python's search for garbage short. With all of napari in it, it holds every thread for a quarter second."""

import gc

from qtpy.QtWidgets import QApplication, QWidget


def freeze(widget: QWidget) -> None:
    """Leave all that exists now out of the search until `thaw`, which must come before any layer is removed.

    Not with a second viewer, as its layers are removed unheard.
    """
    window = widget.window()
    if sum(type(other) is type(window) for other in QApplication.topLevelWidgets()) == 1:
        gc.freeze()


def thaw(_: object = None) -> None:
    gc.unfreeze()
