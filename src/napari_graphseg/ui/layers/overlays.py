"""Words at the edges of napari's canvas."""

from contextlib import suppress

from napari.components import ViewerModel
from napari.components.overlays import TextOverlay
from psygnal import EmitLoopError

LETTER_COLOUR, LETTER_POINTS = "#ffe9a8", 11


def show_text(viewer: ViewerModel, position: str, words: str) -> None:
    """In place of what the plugin showed at that position. No words hide it."""
    overlays, name = viewer.canvas.overlays, f"graphseg_{position}"
    if words and name not in overlays:
        overlays[name] = TextOverlay(position=position, color=LETTER_COLOUR, font_size=LETTER_POINTS)
    if words:
        overlays[name].text, overlays[name].visible = words, True
    elif name in overlays:
        with suppress(EmitLoopError):  # As napari closes, Qt deletes the canvas before the dock.
            overlays[name].visible = False
