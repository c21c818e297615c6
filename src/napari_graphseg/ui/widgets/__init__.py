"""The views: they show a controller's state and pass on what the annotator does."""

from ..warmup import pause_collection

pause_collection()  # napari imports this package only to open a widget, and the imports that follow gain most.
