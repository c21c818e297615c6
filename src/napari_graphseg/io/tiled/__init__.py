"""Finding all objects of an image file tile by tile, as stages of tasks that share only files."""
