"""Files in and out.

`reading` gives an `Image`, by the table of `formats`, and `placement` lays a second file on its grid. `cases` finds the
images of a folder and their masks. `labels`, `table`, `swc` and `tracks` write what was found, each through `atomic`.
"""
