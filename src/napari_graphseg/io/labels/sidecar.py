"""The list of names and colours that lies beside an image of labels, as ITK-SNAP and 3D Slicer read it."""

import re
from dataclasses import replace
from pathlib import Path

from ...errors import InputError
from ..atomic import check_free
from ..classes import LARGEST_VALUE, LabelClass, read_classes, write_classes
from ..reading import stem_of
from .segmentation import NOTE_KEY, Segment, Segmentation, hex_colour, read_note, retitled

ENDINGS = (".label.txt", ".label", ".ctbl", "_ColorTable.ctbl", ".txt")  # After the labels' stem. The first is written.
_NOTE = re.compile(rf"^# {NOTE_KEY}:(.*)$", re.MULTILINE)
_ENTRY = re.compile(r"^[ \t]*[1-9]", re.MULTILINE)


def label_file_for(labels: Path, segmentation: Segmentation, overwrite: bool) -> Path | None:
    """None if there is nothing to list and no list to bring up to date. Only a list of our own is replaced unasked."""
    path = labels.with_name(stem_of(labels) + ENDINGS[0])
    if not path.exists():
        return path if any(segment.name or segment.class_name for segment in segmentation.segments) else None
    check_free(path, (overwrite and labels.exists()) or (path.is_file() and bool(_notes(path))))
    return path


def write_label_file(path: Path, segmentation: Segmentation) -> None:
    """ITK-SNAP's label descriptions. Comments keep what those cannot: classes, exact names, and ids above 65,535."""
    shown = [own for own in segmentation.segments if own.label <= LARGEST_VALUE]
    write_classes(path, (LabelClass(own.title, own.label, hex_colour(own.rgb)) for own in shown))
    notes = [segmentation.note(own) for own in segmentation.segments] or [""]  # An empty one marks the list as ours.
    with path.open("a", encoding="utf-8") as stream:
        stream.writelines(f"# {NOTE_KEY}: {note}\n" for note in notes)


def with_label_file(segmentation: Segmentation, labels: Path) -> Segmentation:
    """With the segments of the first list that lies beside its file."""
    for ending in ENDINGS:
        if (path := labels.with_name(stem_of(labels) + ending)).is_file():
            try:
                return _described(segmentation, path)
            except InputError:
                if ending != ".txt":  # Any notes on the case may have that name.
                    raise
    return segmentation


def _described(segmentation: Segmentation, path: Path) -> Segmentation:
    notes = [read_note(note.strip()) for note in _notes(path)]
    segments = {noted.label: noted for noted, _ in notes if noted.label}
    lists_none = notes and not _ENTRY.search(path.read_text("utf-8", "replace"))  # Ours, with no id that fits a line.
    for entry in () if lists_none else read_classes(path):
        noted = segments.get(entry.value, Segment(0))
        segments[entry.value] = replace(retitled(noted, entry.name, entry.colour), label=entry.value)
    layers = range(len(segmentation.layers))
    described = tuple(replace(segment, layer=layer) for layer in layers for segment in segments.values())
    return replace(segmentation, segments=described, layer_names=(notes[0][1],) if notes and len(layers) == 1 else ())


def _notes(path: Path) -> list[str]:
    return _NOTE.findall(path.read_text("utf-8", "replace"))
