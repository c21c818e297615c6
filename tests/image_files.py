"""Small files, written by each format's own library."""

import locale

import numpy as np
import SimpleITK as sitk
import tifffile
import zarr
from scipy.spatial.transform import Rotation

FLIPPED = np.diag([1.0, -1, -1])
TURNED = Rotation.from_euler("z", 25, degrees=True).as_matrix()
OBLIQUE = Rotation.from_euler("xyz", (10, -20, 30), degrees=True).as_matrix() * [-1, 1, 1]
SAGITTAL = np.array([[0.0, 0, -1], [1, 0, 0], [0, -1, 0]])


def noise(*shape):
    return np.random.default_rng(0).integers(0, 4096, shape, np.uint16)


def write_itk(path, data, direction=FLIPPED):
    volume = sitk.GetImageFromArray(data)
    volume.SetSpacing((0.5, 0.75, 2))
    volume.SetOrigin((-30, 12.5, 7))
    volume.SetDirection(direction.ravel())
    sitk.WriteImage(volume, path)
    return volume


def write_dicom(folder, data, series="1", step=(0, 0, 2.5)):
    """Slices with no suffix, whose names are not in their order."""
    writer, files, before = sitk.ImageFileWriter(), [], locale.setlocale(locale.LC_ALL)
    writer.KeepOriginalImageUIDOn()
    writer.SetImageIO("GDCMImageIO")
    for number, plane in enumerate(data):
        picture = sitk.GetImageFromArray(plane)
        picture.SetSpacing((0.5, 0.5))
        position = "\\".join(map(str, number * np.array(step)))
        tags = {"0008|0060": "CT", "0020|000d": "1.2.3", "0020|000e": f"1.2.3.{series}", "0020|0032": position}
        for tag, value in (tags | {"0020|0037": "1\\0\\0\\0\\1\\0"}).items():
            picture.SetMetaData(tag, value)
        files.append(folder / f"IM{series}{number * 3 % 7}")
        writer.SetFileName(str(files[-1]))
        writer.Execute(picture)
    locale.setlocale(locale.LC_ALL, before)  # ITK's DICOM writer leaves the whole process in the C locale.
    return files


def write_ome_zarr(path, data, zarr_format=3):
    """CZYX, with two levels."""
    axes = [{"name": "c", "type": "channel"}, *({"name": a, "type": "space", "unit": "micrometer"} for a in "zyx")]
    datasets = [
        {
            "path": f"s{level}",
            "coordinateTransformations": [
                {"type": "scale", "scale": [1, 2, 0.5 * 2**level, 0.5 * 2**level]},
                {"type": "translation", "translation": [0, 10, 20 + level / 4, 30 + level / 4]},
            ],
        }
        for level in range(2)
    ]
    pyramid = {"axes": axes, "datasets": datasets}
    old, new = {"multiscales": [pyramid | {"version": "0.4"}]}, {"ome": {"version": "0.5", "multiscales": [pyramid]}}
    group = zarr.create_group(path, zarr_format=zarr_format, attributes=old if zarr_format == 2 else new)
    for level in range(2):
        group.create_array(f"s{level}", data=data[..., :: 2**level, :: 2**level])


def write_ome_set(folder, data, companion=False):
    """CYX, with a file for each channel. With `companion`, the description has a file of its own."""
    paths = [folder / f"part{channel}.ome.tif" for channel in range(len(data))]
    planes = "".join(
        f'<TiffData FirstC="{n}" IFD="0" PlaneCount="1"><UUID FileName="{path.name}">urn:uuid:{n}</UUID></TiffData>'
        for n, path in enumerate(paths)
    )
    channels = "".join(f'<Channel ID="Channel:0:{n}" Name="dye {n}" SamplesPerPixel="1"/>' for n in range(len(data)))
    sizes = 'SizeC="{}" SizeY="{}" SizeX="{}" SizeZ="1" SizeT="1"'.format(*data.shape)
    pixels = f'<Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" {sizes}>{channels}{planes}</Pixels>'
    xml = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">{}</OME>'
    body, master = f'<Image ID="Image:0">{pixels}</Image>', folder / "set.companion.ome"
    if companion:
        master.write_text(xml.format(99, body))
        body = f'<BinaryOnly MetadataFile="{master.name}" UUID="urn:uuid:99"/>'
    for number, path in enumerate(paths):
        tifffile.imwrite(path, data[number], description=xml.format(number, body), metadata=None)
    return [*paths, master] if companion else paths
