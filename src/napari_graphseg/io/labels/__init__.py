"""Labels in and out.

`label_image` writes a plain image of ids. `segmentation` adds names, classes and colours, and `exchange` reads and
writes those in any format. `runs`, `outlines` and `sidecar` are what several formats share.
"""
