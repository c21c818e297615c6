"""Classes of object, and the files that list them: our JSON, 3D Slicer's colour tables and ITK-SNAP's labels."""

import csv
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from ..errors import InputError
from .atomic import atomic
from .spreadsheets import is_blank_or_comment

LARGEST_VALUE = 2**16 - 1
LARGEST_FILE = 2**25  # bytes

_RGB = r"(?P<red>\d+)\s+(?P<green>\d+)\s+(?P<blue>\d+)"
_ITK_SNAP_LINE = re.compile(rf'(?P<value>\d+)\s+{_RGB}\s+[\d.,]+\s+[01]\s+[01]\s+"(?P<name>.*)"(\s*#.*)?')
_SLICER_LINE = re.compile(rf"(?P<value>\d+)\s+(?P<name>\S+( [^\s\d]\S*)*)\s+{_RGB}\s+\d+(\s*#.*)?")
_CSV_COLUMNS = ("LabelValue", "Color_R", "Color_G", "Color_B")

# Where in its file a class stands, such as "Line 3", and the arguments of its `LabelClass`.
_Entry: TypeAlias = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class LabelClass:
    """A kind of object, such as `LabelClass("liver", 1, "#dd8265")`.

    Attributes:
        value: what its voxels hold in labels that are exported by class, from 1 to 65535.
        colour: as "#rrggbb".
        key: the napari key that chooses it, such as "Shift-1", or empty.
        uid: its identity, which outlasts a new name or value. The files of other programs have none.
    """

    name: str
    value: int
    colour: str
    key: str = ""
    uid: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or len(self.name.strip().splitlines()) != 1:
            raise InputError(f"A class needs a name of one line, not {self.name!r}.")
        if isinstance(self.value, bool) or not isinstance(self.value, Integral) or not 1 <= self.value <= LARGEST_VALUE:
            raise InputError(
                f"The value of {self.name} must be a whole number from 1 to {LARGEST_VALUE}, not {self.value!r}."
            )
        if not isinstance(self.colour, str) or not re.fullmatch("#[0-9a-fA-F]{6}", self.colour):
            raise InputError(f"The colour of {self.name} must be written as #rrggbb, not {self.colour!r}.")
        if not isinstance(self.key, str) or not isinstance(self.uid, str):
            raise InputError(f'The key and the uid of {self.name} must be text, such as "Shift-1".')
        object.__setattr__(self, "name", " ".join(self.name.split()))
        object.__setattr__(self, "value", int(self.value))
        object.__setattr__(self, "colour", self.colour.lower())

    @property
    def rgb(self) -> tuple[int, ...]:
        """Red, green and blue, from 0 to 255."""
        return tuple(bytes.fromhex(self.colour[1:]))


def read_classes(path: str | PathLike[str]) -> tuple[LabelClass, ...]:
    """Read a list of classes.

    Args:
        path: a UTF-8 file: a JSON list, a Slicer colour table or an ITK-SNAP label file.

    Returns:
        The classes in the file's order, without that of value 0.

    Example:
        >>> names = [each.name for each in read_classes("organs.ctbl")]
    """
    path = Path(path).expanduser()
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path.name} is larger than {LARGEST_FILE >> 20} MB, so it is no list of classes.")
        text = unicodedata.normalize("NFC", path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not UTF-8 text. Save the list of classes as UTF-8.") from error
    parse = {".json": _json_entries, ".csv": _csv_entries}.get(path.suffix.lower(), _text_entries)
    found = []
    for where, fields in parse(text, path):
        if fields["value"] != 0:
            try:
                found.append((where, LabelClass(**fields)))
            except InputError as error:
                raise InputError(f"{where} of {path.name}: {error}") from error
    if not found and parse is not _json_entries:
        raise InputError(f"{path.name} lists no classes.")
    _check_distinct(found, path)
    return tuple(label_class for _, label_class in found)


def write_classes(path: str | PathLike[str], classes: Iterable[LabelClass], overwrite: bool = False) -> None:
    """Write JSON for .json, a Slicer colour table for .ctbl, and an ITK-SNAP label file for .txt or .label.

    Args:
        path: its suffix names the format. Only JSON holds keys and uids.
        classes: each with a value of its own.
        overwrite: whether a file that exists may be replaced.

    Example:
        >>> write_classes("organs.ctbl", [LabelClass("liver", 1, "#dd8265")])
    """
    path, classes = Path(path).expanduser(), tuple(classes)
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"Classes cannot be saved as {path.name}. End the name with one of {', '.join(_WRITERS)}.")
    _check_distinct([(f"Class {number}", each) for number, each in enumerate(classes, 1)], path)
    with atomic(path, overwrite) as draft:
        draft.write_text("\n".join(_WRITERS[path.suffix.lower()](classes)) + "\n", "utf-8")


def _check_distinct(classes: Sequence[tuple[str, LabelClass]], path: Path) -> None:
    for field in ("value", "key", "uid"):
        first: dict[object, str] = {}
        for where, label_class in classes:
            own = getattr(label_class, field)
            if own and own in first:
                raise InputError(
                    f"{where} of {path.name} repeats the {field} {own} of {first[own].lower()}. "
                    "Give each class its own."
                )
            first[own] = where


def _json_entries(text: str, path: Path) -> Iterator[_Entry]:
    try:
        entries = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path.name} is not JSON: {error}.") from error
    example = '{"name": "liver", "value": 1, "colour": "#dd8265"}'
    if not isinstance(entries, list):
        raise InputError(f"{path.name} is not a list of classes, such as [{example}].")
    needed = {"name", "value", "colour"}
    for number, fields in enumerate(entries, 1):
        if not isinstance(fields, dict) or not needed <= fields.keys() <= needed | {"key", "uid"}:
            raise InputError(f'Class {number} of {path.name} must look like {example}. It may add "key" and "uid".')
        yield f"Class {number}", fields


def _text_entries(text: str, path: Path) -> Iterator[_Entry]:
    """Both programs use .txt, and scripts often leave out the header, so the lines themselves tell them apart."""
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        if found := _ITK_SNAP_LINE.fullmatch(line):
            name = found["name"]
        elif found := _SLICER_LINE.fullmatch(line):
            name = found["name"].replace("_", " ")
        else:
            raise InputError(
                f"Line {number} of {path.name} is neither a Slicer colour, such as 1 liver 221 130 101 255, "
                'nor an ITK-SNAP label, such as 1 221 130 101 1 1 1 "liver".'
            )
        yield _entry(number, path, name, *found.group("value", "red", "green", "blue"))


def _csv_entries(text: str, path: Path) -> Iterator[_Entry]:
    lines = [f"{line}\n" for line in text.split("\n")]
    top = next((place for place, line in enumerate(lines) if "labelvalue" in line.lower()), 0)
    delimiter = max(",;\t", key=lines[top].count)  # A spreadsheet saves with its locale's.
    reader = csv.reader(lines[top:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        header = [cell.strip().lower() for cell in next(reader)]
        if wanting := [column for column in _CSV_COLUMNS if header.count(column.lower()) != 1]:
            raise InputError(f"{path.name} is not a Slicer colour table, which has one column {wanting[0]}.")
        for row in reader:
            cells, number = [cell.strip() for cell in row], top + reader.line_num
            if is_blank_or_comment(cells):
                continue
            if any(cells[len(header) :]):
                raise InputError(f"Line {number} of {path.name} has more cells than the header.")
            named = dict(zip(header, cells, strict=False))
            term = f"{named.get('typemodifier_codemeaning', '')} {named.get('type_codemeaning', '')}"
            numbers = (named.get(column.lower(), "") for column in _CSV_COLUMNS)
            yield _entry(number, path, named.get("name") or term, *numbers)
    except csv.Error as error:
        raise InputError(f"Line {top + reader.line_num} of {path.name} is not CSV: {error}.") from error


def _entry(line: int, path: Path, name: str, *numbers: str) -> _Entry:
    """From the value, red, green and blue as they are written. Both programs allow a class with no name."""
    for text in numbers:
        if not re.fullmatch(r"\d{1,9}(\.0)?", text):
            raise InputError(f"Line {line} of {path.name} has {text[:40]!r} where a whole number from 0 belongs.")
    value, *rgb = (int(float(text)) for text in numbers)
    if max(rgb) > 255:
        raise InputError(f"Line {line} of {path.name} has {max(rgb)} in its colour. The most is 255.")
    return f"Line {line}", {"name": name.strip() or f"Label {value}", "value": value, "colour": f"#{bytes(rgb).hex()}"}


def _json_lines(classes: Sequence[LabelClass]) -> Iterator[str]:
    yield json.dumps([asdict(label_class) for label_class in classes], indent=2, ensure_ascii=False)


def _slicer_lines(classes: Sequence[LabelClass]) -> Iterator[str]:
    yield from ("# Color table file", f"# {len(classes) + 1} values", "0 Background 0 0 0 0")
    for each in classes:
        yield "{} {} {} {} {} 255".format(each.value, "_".join(each.name.split()), *each.rgb)


def _itk_snap_lines(classes: Sequence[LabelClass]) -> Iterator[str]:
    yield from ("# ITK-SnAP Label Description File", "# IDX -R- -G- -B- -A- VIS MSH LABEL")
    yield '    0   0   0   0   0   0   0 "Clear Label"'
    for each in classes:  # ITK-SNAP ends a name at its first double quote.
        yield '{:5} {:3} {:3} {:3}   1   1   1 "{}"'.format(each.value, *each.rgb, each.name.replace('"', "'"))


_WRITERS: dict[str, Callable[[Sequence[LabelClass]], Iterator[str]]] = {
    ".json": _json_lines,
    ".ctbl": _slicer_lines,
    ".txt": _itk_snap_lines,
    ".label": _itk_snap_lines,
}
