"""DICOM images and DICOM-SEG.

`detection` tells the files, `planes` reads the header of each frame, `series` sorts the frames into a stack, and
`reader` makes an image of that.
"""
