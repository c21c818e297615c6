"""The Cell Tracking Challenge's folders: a TIFF of ids for each time point, and a text file of the tracks."""

import itertools
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...grid import Array
from ..labels.label_image import read_ids
from ..reading import read_image
from .lineage import Lineage, TrackedLabels, renumbered, stretches

LISTS = ("res_track.txt", "man_track.txt")
HIGHEST_LABEL = 2**16 - 1
_MASK = re.compile(r"(?:mask|man_track)([0-9]+)\.tiff?", re.IGNORECASE)


class _Track(NamedTuple):
    """A line of the text file. It has no gaps: a cell that comes back is the only child of its earlier part."""

    label: int
    first: int
    last: int
    parent: int


def is_ctc(folder: Path) -> bool:
    return any((folder / name).is_file() for name in LISTS)


def holds_only_ctc(folder: Path) -> bool:
    """Whether replacing the folder would lose nothing but exported tracks."""
    return all(file.name == LISTS[0] or re.fullmatch(r"mask[0-9]+\.tif", file.name) for file in folder.iterdir())


def write_ctc(folder: Path, tracked: TrackedLabels) -> None:
    """Ids are kept, unless one is too large for 16 bits."""
    import tifffile  # Slow to import.

    lineage = tracked.lineage
    runs = {id: stretches(times) for id, times in lineage.times.items()}
    if (total := sum(map(len, runs.values()))) > HIGHEST_LABEL:
        raise InputError(f"That format holds {HIGHEST_LABEL:,} tracks, and these are {total:,}. Export them as GEFF.")
    free = (label for label in itertools.count(1) if label not in runs)
    tracks, latest, labels_at = [], dict[int, int](), defaultdict[int, dict[int, int]](dict)
    for id in lineage.founders:
        parent = latest.get(lineage.parents.get(id, 0), 0)
        for first, last in runs[id]:
            label = next(free) if id in latest or id > HIGHEST_LABEL else id
            tracks.append(_Track(label, first, last, parent))
            latest[id] = parent = label
            for time in range(first, last + 1):
                labels_at[time][id] = label
    folder.mkdir()
    (folder / LISTS[0]).write_text("".join(" ".join(map(str, track)) + "\n" for track in sorted(tracks)), "ascii")
    digits = max(3, len(str(tracked.length)))
    for time in range(tracked.length):
        labels = renumbered(tracked.labels_at(time), labels_at[time]).astype(np.uint16)
        tifffile.imwrite(folder / f"mask{time:0{digits}}.tif", labels, compression="lzw", photometric="minisblack")


def read_ctc(folder: Path) -> TrackedLabels:
    """An only child that begins after a gap is the same cell as its parent."""
    listing = next(folder / name for name in LISTS if (folder / name).is_file())
    tracks = _read_tracks(listing)
    masks = {int(match[1]): file for file in folder.iterdir() if (match := _MASK.fullmatch(file.name))}
    length = 1 + max(max(masks, default=0), *(track.last for track in tracks.values()))
    if (missing := next((time for time in range(length) if time not in masks), None)) is not None:
        raise InputError(f"{folder} has no mask of time point {missing}, such as mask{missing:03}.tif.")
    children = Counter(track.parent for track in tracks.values())
    cells, parents, times = dict[int, int](), {}, defaultdict[int, list[int]](list)
    labels_of = defaultdict[int, dict[int, int]](dict)
    for label, first, last, parent in sorted(tracks.values(), key=lambda track: track.first):
        is_same = parent and children[parent] == 1 and first > tracks[parent].last + 1
        cell = cells[label] = cells[parent] if is_same else label
        if parent and not is_same:
            parents[cell] = cells[parent]
        times[cell] += range(first, last + 1)
        for time in range(first, last + 1):
            labels_of[time][label] = cell

    def labels_at(time: int) -> Array:
        labels = read_ids(read_image(masks[time]))
        if odd := (set(np.unique(labels).tolist()) - {0}) ^ labels_of[time].keys():
            raise InputError(
                f"{masks[time].name} and {listing.name} disagree on whether time point {time} has track {min(odd)}."
            )
        return renumbered(labels, labels_of[time])

    return TrackedLabels(Lineage(dict(times), parents), length, labels_at)


def _read_tracks(path: Path) -> dict[int, _Track]:
    tracks: dict[int, _Track] = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not (words := line.split()):
            continue
        where = f"Line {number} of {path.name}"
        if len(words) != 4 or not all(re.fullmatch(r"[0-9]{1,18}", word) for word in words):
            raise InputError(f"{where} must be four whole numbers: label, first frame, last frame, and parent or 0.")
        track = _Track(*map(int, words))
        if not track.label or track.label in tracks:
            raise InputError(f"{where} has the label {track.label}. Each track needs one of its own, from 1 up.")
        if track.last < track.first:
            raise InputError(f"{where} ends in frame {track.last}, before it begins in frame {track.first}.")
        tracks[track.label] = track
    if not tracks:
        raise InputError(f"{path} lists no tracks.")
    for label, first, _, parent in tracks.values():
        if parent and (parent not in tracks or tracks[parent].last >= first):
            fault = "does not end before it" if parent in tracks else "is not listed"
            raise InputError(f"In {path.name}, track {label} has the parent {parent}, which {fault}.")
    return tracks
