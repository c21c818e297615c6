"""A decoding plugin for pydicom on imagecodecs, which is several times quicker at lossless JPEG than pylibjpeg."""

from contextlib import suppress
from functools import cache
from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels.decoders.base import get_decoder

PLUGIN = "napari-graphseg"
SYNTAXES = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)


@cache
def plugin_for(syntax: uid.UID) -> str:
    """The name to give pydicom; empty where it decodes by itself."""
    if not is_available(syntax):
        return ""
    decoder = get_decoder(syntax)
    with suppress(ValueError):  # Another thread has added it.
        decoder.add_plugin(PLUGIN, (__name__, decode.__name__))
    return PLUGIN


def is_available(syntax: str) -> bool:
    return syntax in SYNTAXES


def decode(encoded: bytes, runner: Any) -> bytearray:
    """One frame. Colours stay as they are stored, for pydicom to convert, but JPEG 2000 undoes its own transform."""
    if runner.transfer_syntax in uid.JPEGTransferSyntaxes:
        colours = "RGB" if runner.samples_per_pixel == 3 else None
        frame = imagecodecs.jpeg8_decode(encoded, colorspace=colours, outcolorspace=colours)
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        frame = imagecodecs.jpegls_decode(encoded)
    else:
        frame = imagecodecs.jpeg2k_decode(encoded)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    runner.set_options(bits_allocated=8 * frame.itemsize, planar_configuration=0)
    return bytearray(frame.tobytes())  # pydicom corrects signs in place.
