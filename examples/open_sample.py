"""Open napari on the sample volume, with the dock ready to segment."""

import napari

viewer = napari.Viewer()
viewer.open_sample("napari-graphseg", "nuclei")
viewer.window.add_plugin_dock_widget("napari-graphseg", "Segment")
napari.run()
