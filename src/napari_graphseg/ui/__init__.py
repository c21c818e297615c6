"""The napari side. Only `widgets` imports Qt: the rest runs on a `ViewerModel`, with no window."""
