"""The viewer's layers: their axes, geometry and voxels, and those that the plugin makes."""
