"""All the objects of one kind in an image."""
