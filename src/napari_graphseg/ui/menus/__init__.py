"""What napari's File menu calls."""
