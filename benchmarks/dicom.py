"""CPU time to open a 512 x 512 x 600 CT series, beside SimpleITK's, and to write and read a DICOM-SEG of it."""

import tempfile
import time
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom.examples
import SimpleITK as sitk
from pydicom.encaps import encapsulate

from napari_graphseg.io.labels.exchange import read_segmentation, write_segmentation
from napari_graphseg.io.labels.segmentation import Segmentation, empty_layer
from napari_graphseg.io.reading import read_image


def timed(name, work):
    start = time.process_time()
    result = work()
    print(f"{name}: {time.process_time() - start:.1f} s")
    return result


def write_series(folder, is_compressed):
    """pydicom's example slice, enlarged, which has the long header of a real scanner."""
    dataset = pydicom.dcmread(pydicom.examples.get_path("ct"))
    pixels = np.kron(dataset.pixel_array, np.ones((4, 4))) + np.random.default_rng(0).integers(0, 30, (512, 512))
    pixels = pixels.astype(np.uint16)
    dataset.set_pixel_data(pixels, "MONOCHROME2", 12)
    if is_compressed:
        dataset.PixelData = encapsulate([bytes(imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=12))])
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
    folder.mkdir()
    for z in range(600):
        dataset.SOPInstanceUID, dataset.ImagePositionPatient = pydicom.uid.generate_uid(), [0, 0, z]
        dataset.save_as(folder / f"{z}.dcm")


def read_with_itk(folder):
    return sitk.GetArrayFromImage(sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))))


def five_organs(image):
    layer = empty_layer(image)
    z, y, x = np.ogrid[-1:1:200j, -1:1:160j, -1:1:160j]
    for number in range(5):
        top, left = number * 100, number % 3 * 165
        layer.data.paint(np.s_[top : top + 200, left : left + 160, 100:260], (z**2 + y**2 + x**2 < 1) * (number + 1))
    return Segmentation((layer,))


with tempfile.TemporaryDirectory() as temporary:
    for name in ("lossless JPEG", "uncompressed"):
        write_series(folder := Path(temporary, name), name != "uncompressed")
        timed(f"Open, {name}, SimpleITK", partial(read_with_itk, folder))
        image = timed(f"Open, {name}", partial(read_image, folder))
    path = Path(temporary, "organs.seg.dcm")
    timed("Write DICOM-SEG", partial(write_segmentation, path, five_organs(image), image))
    timed("Read DICOM-SEG", partial(read_segmentation, path, image))
