"""One module for each family of formats.

`read(path)` returns an `Image`. `write(path, labels, dtype)` takes labels as an `Image` whose axes are in the order
T, Z, Y, X, and never loads all of them.
"""
