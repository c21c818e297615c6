"""The choices for work across images. This loads nothing heavy, so that menus and options can list them."""

DIRECTIONS = "both", "forwards", "backwards"

# Method -> when to use it. The letters are the models of Vicente (2011, §5.3).
COSEGMENTATION = {
    "auto": "Start here: any number of images, each with one or a few objects of the same kind.",
    "objects": "The method behind auto: a trained scorer, which can be your own, chooses one proposal an image.",
    "d": "Colours alone, for any number of images: the object's are shared, and the backgrounds differ.",
    "a": "Two images of the very same object, at the same size, on different backgrounds. Proves a gap.",
    "b": "As a, but less tolerant of changes in the object's size and colours.",
    "qpbo": "Model b by roof duality, for two tiny images. It seldom decides many voxels.",
    "c": "Two images in one exact cut, which rewards every colour that is common in both.",
}
