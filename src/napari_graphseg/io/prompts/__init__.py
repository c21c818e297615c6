"""From what napari draws and saves to prompts: its CSV files, its shapes, and which of them mark one object."""
