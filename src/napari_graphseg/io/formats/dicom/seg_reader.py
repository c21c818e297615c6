"""Reading DICOM-SEG, whether binary, fractional or a label map.

Frames may come in any order, and empty ones may be left out. Those that lie on planes of the annotated image go there.
Otherwise they make a grid of their own, which is then placed like any other file.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from highdicom.color import CIELabColor
from pydicom import Dataset
from pydicom.config import disable_value_validation
from pydicom.sr.coding import Code

from ....errors import InputError
from ....grid import Array, Region
from ...image import ORDER, SPACE, Image
from ...labels.segmentation import Segment, Segmentation, hex_colour, layers_in
from ...reading import read_image
from .planes import SEGMENTATIONS, DicomFile, DicomPlane
from .series import UNEVENNESS, Stack, is_parallel, source_of

CREATOR, OWN_GROUP, OWN_FACTS = "napari-graphseg", 0x0063, 0x01  # The private attribute of a segment.
TISSUE = Code("85756007", "SCT", "Tissue")  # The type of a segment that has no class.
SAME_PLANE = 0.05  # Pixels.
MOST_VOXELS = 2**33  # Of a grid that is made from the frames' positions.


class _Patch(NamedTuple):
    """The pixels of one segment in one plane, which is numbered through time and depth."""

    plane: int
    region: Region
    mask: Array


@disable_value_validation()
def read_segments(path: Path, like: Image) -> Segmentation:
    file = DicomFile.read(path) if path.is_file() else None
    if file is None or file.kind not in SEGMENTATIONS:
        return Segmentation(layers_in(read_image(path)))
    _check(file)
    stack = source_of(like)
    if stack is not None and (places := _places_on(stack, file)) is not None:
        grid = like.blank("".join(letter for letter in ORDER if letter in like.axes))
        grid = replace(grid, remarks=(), channel_names=(), path=path)
    else:
        grid, places = _own_grid(file, stack.step if stack else None)
    if stack is not None and _is_of_another_scan(file, stack):
        grid = replace(grid, remarks=(f"{path.name} was made on another scan than {like.name}. Check that it fits.",))
    return _segmentation(file, grid, places)


def read_labels(file: DicomFile) -> Image:
    """All segments in one image, in which a later layer covers an earlier."""
    _check(file)
    found = _segmentation(file, *_own_grid(file, None))
    labels, *others = found.layers
    for other in others:
        labels = replace(labels, data=np.where(other.data, other.data, labels.data))
    remarks = (f"Segments of {file.path.name} may overlap. Import it to keep each whole.",) if others else ()
    return replace(labels, remarks=remarks, modality="SEG")


def _check(file: DicomFile) -> None:
    header = file.header
    if not (file.has_pixels and header.get("SegmentSequence")):
        raise InputError(f"{file.path} is cut short or damaged: it has no segments or no frames.")
    if "TotalPixelMatrixRows" in header:
        raise InputError(f"{file.path} is the segmentation of a tiled DICOM slide, which is not read.")


def _is_of_another_scan(file: DicomFile, stack: Stack) -> bool:
    theirs, ours = file.header.get("FrameOfReferenceUID"), stack.first.get("FrameOfReferenceUID")
    return bool(theirs and ours and theirs != ours)


# Where the frames lie


def _places_on(stack: Stack, file: DicomFile) -> list[int] | None:
    """For each frame, the number of the image's plane that it matches pixel for pixel. None if any has none."""
    first, (times, depth, _) = stack.first, stack.planes.shape
    if any(file.header.get(keyword) != first.get(keyword) for keyword in ("Rows", "Columns")):
        return None
    named: dict[tuple[str, int], list[int]] = defaultdict(list)
    for (time, z, _), plane in np.ndenumerate(stack.planes):
        named[plane.get("SOPInstanceUID"), plane.index].append(time * depth + z)
    places = []
    for frame in file.planes:
        sources = [place for key in _sources(frame) for place in named.get(key, ())]
        if frame.position is not None and first.position is not None:
            size = min(first.calibration.size or (1.0,))
            along = np.zeros(3) if stack.step is None else stack.step / (stack.step @ stack.step)
            z = round(float((frame.position - first.position) @ along))
            if z not in range(depth) or not is_parallel(frame, first):
                return None
            if np.abs(frame.position - stack.planes[0, z, 0].position).max() > SAME_PLANE * size:
                return None
            if sources:
                time = sources[0] // depth
            elif stated_time := frame.number("TemporalPositionIndex"):
                time = int(stated_time) - 1
            else:
                time = 0 if times == 1 else -1
            sources = [time * depth + z] if time in range(times) else []
        if not sources:
            return None
        places.append(sources[0])
    if stack.step is not None and first.orientation is not None and (own := _stated_step(file)):
        # One frame for every few slices stands for them all, so it must be resampled.
        slices = own / abs(float(stack.step @ first.orientation[:, 0]))
        is_coarser = slices > 1.5 and not (np.subtract(places, places[0]) % round(slices)).any()
        return None if is_coarser else places
    return places


def _sources(frame: DicomPlane) -> Iterator[tuple[str, int]]:
    """The instances and frames that this one was derived from."""
    for source in frame.get("SourceImageSequence") or ():
        numbers = np.atleast_1d(source.get("ReferencedFrameNumber") or 1)
        yield from ((source.get("ReferencedSOPInstanceUID"), int(number) - 1) for number in numbers)


def _stated_step(file: DicomFile) -> float:
    return abs(file.planes[0].number("SpacingBetweenSlices") or 0)


def _own_grid(file: DicomFile, image_step: Array | None) -> tuple[Image, list[int]]:
    """An image of zeros that spans the frames, and the number of each frame's plane in it."""
    frames, first = file.planes, file.planes[0]
    times = np.array([int(frame.number("TemporalPositionIndex") or 1) - 1 for frame in frames])
    size = first.calibration.size
    spacing = dict(zip("YX", size or (), strict=False))
    origin, direction = {}, np.eye(3)
    if first.orientation is not None and size and all(frame.position is not None for frame in frames):
        if not all(is_parallel(frame, first) for frame in frames):
            raise InputError(f"The frames of {file.path} differ in orientation or pixel size.")
        start, step, depths = _depths(file, first.orientation[:, 0], image_step)
        origin, spacing["Z"] = dict(zip(SPACE, start.tolist(), strict=True)), float(np.linalg.norm(step))
        direction = np.column_stack([step / spacing["Z"], first.orientation[:, 1:]])
    elif times.any() or len({source for frame in frames for source in _sources(frame)}) <= 1:
        depths = np.zeros(len(frames), int)
    else:
        raise InputError(f"{file.path} states no positions. Import it into the DICOM image that it was made on.")
    sizes = {"T": int(times.max()) + 1, "Z": int(depths.max()) + 1, "Y": file.header.Rows, "X": file.header.Columns}
    if np.prod(list(sizes.values()), dtype=float) > MOST_VOXELS:
        raise InputError(f"The frames of {file.path} lie too far apart to be one volume.")
    axes = "".join(letter for letter in ORDER if letter in "YX" or sizes[letter] > 1)
    zeros = np.broadcast_to(0, [sizes[letter] for letter in axes])
    grid = Image(zeros, axes, spacing, "mm" if size else None, origin, direction, file.path, is_medical=bool(origin))
    return grid, (times * sizes["Z"] + depths).tolist()


def _depths(file: DicomFile, normal: Array, image_step: Array | None) -> tuple[Array, Array, Array]:
    """The lowest frame's position, the step between slices, and each frame's slice.

    Gaps between frames may be empty slices, so the step is the file's own or the image's if all frames lie on it.
    """
    positions = np.array([frame.position for frame in file.planes])
    heights = positions @ normal
    start, rise = positions[heights.argmin()], np.ptp(heights)
    gaps = np.diff(np.unique(heights.round(2)))
    slope = (positions[heights.argmax()] - start) / rise if len(gaps) else normal
    distances = [_stated_step(file), 0 if image_step is None else abs(image_step @ normal)]
    distances += [gaps.min() if len(gaps) else file.planes[0].number("SliceThickness") or 0]
    for distance in filter(None, distances):
        depths = np.rint((heights - heights.min()) / distance).astype(int)
        step = slope * (rise / depths.max() if depths.any() else distance)
        if np.abs(positions - start - depths[:, None] * step).max() < UNEVENNESS * distance:
            return start, step, depths
    if len(gaps):
        raise InputError(f"The frames of {file.path} do not lie on one even stack.")
    raise InputError(
        f"{file.path} has one slice and states no thickness. Import it into the image that it was made on."
    )


# What they hold


def _segmentation(file: DicomFile, grid: Image, places: Sequence[int]) -> Segmentation:
    """A segment goes to the first layer in which it overlaps no other, beginning with the one that it came from."""
    patches, segments = _patches(file, places), []
    names: dict[int, str] = {}
    items = [item for item in file.header.SegmentSequence if item.SegmentNumber in patches]
    described = [(*_described(item), patches[item.SegmentNumber]) for item in items]
    dtype = np.min_scalar_type(max((segment.label for segment, *_ in described), default=0))
    shape = int(np.prod(grid.data.shape[:-2])), file.header.Rows, file.header.Columns
    layers: dict[int, Array] = defaultdict(lambda: np.zeros(shape, dtype))
    for segment, layer_name, own in described:
        number = segment.layer
        while any(layers[number][patch.plane][patch.region][patch.mask].any() for patch in own):
            number += 1
        for patch in own:
            layers[number][patch.plane][patch.region][patch.mask] = segment.label
        segments.append(replace(segment, layer=number))
        names.setdefault(number, layer_name)
    numbers = range(max(names, default=0) + 1)
    images = tuple(replace(grid, data=layers[number].reshape(grid.data.shape), is_labels=True) for number in numbers)
    layer_names = tuple(names.get(number, "") for number in numbers)
    return Segmentation(images, tuple(segments), layer_names if any(layer_names) else ())


def _patches(file: DicomFile, places: Sequence[int]) -> dict[int, list[_Patch]]:
    """By the number of their segment."""
    header, patches = file.header, defaultdict(list)
    kind, background = header.get("SegmentationType"), header.get("PixelPaddingValue") or 0
    for values, frame, place in zip(file.frames(), file.planes, places, strict=False):
        if kind == "LABELMAP":
            masks = {number: values == number for number in np.unique(values[values != background]).tolist()}
        else:
            highest = (header.get("MaximumFractionalValue") or 1) if kind == "FRACTIONAL" else 1
            masks = {int(frame.number("ReferencedSegmentNumber") or 1): values >= (highest + 1) // 2}
        for number, mask in masks.items():
            if len(rows := np.flatnonzero(mask.any(axis=1))):
                columns = np.flatnonzero(mask[rows[0] : rows[-1] + 1].any(axis=0))
                region = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
                patches[number].append(_Patch(place, region, mask[region].copy()))
    return dict(patches)


def _described(item: Dataset) -> tuple[Segment, str]:
    """The segment, and the name of its layer."""
    if CREATOR in item.private_creators(OWN_GROUP):
        facts = json.loads(item.get_private_item(OWN_GROUP, OWN_FACTS, CREATOR).value)
        layer_name = facts.pop("layer_name")
        return Segment(**facts), layer_name
    lab = item.get("RecommendedDisplayCIELabValue")
    colour = hex_colour(CIELabColor.from_dicom_value(lab).to_rgb(clip=True)) if lab else ""
    kind = (item.get("SegmentedPropertyTypeCodeSequence") or [Dataset()])[0]
    meaning = str(kind.get("CodeMeaning") or "")
    class_name = "" if meaning == TISSUE.meaning else meaning
    return Segment(int(item.SegmentNumber), 0, str(item.get("SegmentLabel") or ""), colour, class_name), ""
