"""The values that a project stores: masks, the image's description, and how each object came about."""
