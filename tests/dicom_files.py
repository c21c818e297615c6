"""Small DICOM files, with only the attributes that a test names."""

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, EnhancedMRImageStorage, ExplicitVRLittleEndian, generate_uid

AXIAL = [1, 0, 0, 0, 1, 0]
SAGITTAL = [0, 1, 0, 0, 0, -1]
OBLIQUE = [0.8, 0.6, 0, -0.36, 0.48, 0.8]


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def picture(pixels, kind=CTImageStorage, colours="MONOCHROME2", **attributes):
    dataset = item(SOPClassUID=kind, StudyInstanceUID="1.2.3", SeriesInstanceUID="1.2.3.1", Modality="CT")
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.set_pixel_data(pixels, colours, 8 * pixels.itemsize)
    dataset.update(attributes)
    return dataset


def save(dataset, path):
    path.parent.mkdir(exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def slices(data, orientation=AXIAL, step=None, **attributes):
    step = 2.5 * np.cross(orientation[:3], orientation[3:]) if step is None else np.array(step)
    place = {"ImageOrientationPatient": orientation, "PixelSpacing": [0.5, 0.75], "FrameOfReferenceUID": "1.2.3.9"}
    return [
        picture(plane, ImagePositionPatient=((10, -20, 30) + number * step).round(6).tolist(), **place | attributes)
        for number, plane in enumerate(data)
    ]


def save_all(datasets, folder):
    """Under names that have no suffix, and are not in their order."""
    for dataset in datasets:
        save(dataset, folder / generate_uid(entropy_srcs=[repr(dataset.PixelData), dataset.SeriesInstanceUID])[-12:])
    return folder


def enhanced(frames, depths, groups=None, **attributes):
    """`groups` has each frame's further functional groups."""
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=AXIAL)],
        PixelMeasuresSequence=[item(PixelSpacing=[0.5, 0.75])],
    )
    own = [
        item(PlanePositionSequence=[item(ImagePositionPatient=[1, 2, depth])], **more)
        for depth, more in zip(depths, groups or [{}] * len(depths), strict=True)
    ]
    attributes |= {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": own}
    return picture(frames, EnhancedMRImageStorage, Modality="MR", FrameOfReferenceUID="1.2.3.9", **attributes)


def values(*shape, dtype=np.uint16):
    return np.random.default_rng(0).integers(0, 250, shape).astype(dtype)
