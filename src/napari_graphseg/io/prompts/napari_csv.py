"""The CSV files that napari saves for Points and Shapes, also after a spreadsheet has saved them again."""

import csv
import io
import math
import re
import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...grid import Array
from ..spreadsheets import is_blank_or_comment

LARGEST_FILE = 2**28  # bytes
# The fewest and the most vertices of each shape.
VERTICES = {"rectangle": (4, 4), "ellipse": (4, 4), "line": (2, 2), "path": (2, math.inf), "polygon": (3, math.inf)}

_FIRST_AXIS = re.compile(r"axis[-_ ]?0\b", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # Either a fraction or thousands.


class Drawing(NamedTuple):
    """A napari shape or a "click", with its cells under label and class. `where` is for messages."""

    kind: str
    vertices: Array
    label: str
    where: str
    label_class: str = ""


class _Row(NamedTuple):
    where: str
    cells: dict[str, str]


def read_drawings(path: Path) -> list[Drawing]:
    """In the order of the column `index`, so that sorting the rows changes nothing."""
    rows, columns, delimiter = _read_table(path)
    axes = [f"axis{axis}" for axis in range(sum(bool(re.fullmatch(r"axis\d+", name)) for name in columns))]
    is_shapes = "shapetype" in columns or "vertexindex" in columns
    for name in (*axes, "index", "shapetype", "vertexindex") if is_shapes else axes:
        if name not in columns:
            raise InputError(f"{path.name} has no column {_spelled(name)}. Keep the columns that napari saved.")
    mark = _decimal_mark(rows, axes, delimiter)
    groups: dict[float, list[_Row]] = defaultdict(list)
    for row in rows:
        is_indexed = is_shapes or row.cells.get("index")  # Points that were typed in without one come last.
        groups[_whole(row, "index") if is_indexed else math.inf].append(row)
    ordered = [groups[index] for index in sorted(groups)]
    if is_shapes:
        return [_shape(group, axes, mark) for group in ordered]
    return [_drawing("click", [row], axes, mark) for group in ordered for row in group]


def _read_table(path: Path) -> tuple[list[_Row], list[str], str]:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path.name} is larger than {LARGEST_FILE >> 20} MB. Divide its prompts among files.")
        lines = io.StringIO(path.read_text("utf-8-sig", errors="replace")).readlines()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    top, delimiter, columns = _find_header(lines, path)
    reader, rows = csv.reader(lines[top + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True), []
    try:
        for fields in reader:
            where, cells = f"Line {top + 1 + reader.line_num} of {path.name}", [field.strip() for field in fields]
            if is_blank_or_comment(cells) or list(map(_column_name, cells)) == columns:
                continue
            if any(cells[len(columns) :]):
                raise InputError(
                    f"{where} has more cells than the header. With decimal commas, separate the cells by semicolons."
                )
            rows.append(_Row(where, dict(zip(columns, cells, strict=False))))
    except csv.Error as error:
        raise InputError(f"Line {top + 1 + reader.line_num} of {path.name} is not CSV: {error}.") from error
    if not rows:
        raise InputError(f"{path.name} has no rows below its header. Draw the prompts, and save the layer again.")
    return rows, columns, delimiter


def _find_header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    """Its line from 0, its delimiter and its columns. A title may stand above it."""
    for top, line in enumerate(lines):
        if len(line) >= csv.field_size_limit() or not _FIRST_AXIS.search(line):
            continue
        for delimiter in ",;\t|":
            columns = list(map(_column_name, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))))
            if "axis0" in columns and "axis1" in columns:
                for name in columns:
                    if re.fullmatch(r"axis\d+|label|class|shapetype|vertexindex", name) and columns.count(name) > 1:
                        raise InputError(f"{path.name} has two columns {_spelled(name)}. Remove one.")
                # napari saves features after its own columns, and one may be called index too.
                return top, delimiter, ["" if name in columns[:at] else name for at, name in enumerate(columns)]
    raise InputError(
        f"{path.name} has no header with the columns axis-0 and axis-1. Save a Points or Shapes layer from napari "
        "as CSV; from a spreadsheet, choose “CSV UTF-8”."
    )


def _column_name(cell: str) -> str:
    return re.sub(r"[-_#\s\ufeff]", "", cell.lower())


def _spelled(name: str) -> str:
    return re.sub(r"^(axis|shape|vertex)", r"\1-", name)


def _decimal_mark(rows: list[_Row], axes: list[str], delimiter: str) -> str:
    """The mark that the coordinates show beyond doubt. Between commas, napari's own is a point."""
    marked = [(row.where, text) for row in rows for axis in axes if re.search("[.,]", text := row.cells.get(axis, ""))]
    for _, text in marked:
        if not _GROUPED.fullmatch(text) or (delimiter == "," and "." in text):
            return "," if text.rfind(",") > text.rfind(".") else "."
    if marked:
        where, text = marked[0]
        raise InputError(
            f"{where} has {text}, which may be a fraction or thousands. Show the numbers with four decimals and "
            "no thousands separator, and save the file again."
        )
    return "."


def _coordinate(row: _Row, axis: str, mark: str) -> float:
    text = row.cells.get(axis, "")
    plain = text.replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}([,.'\s])\d{3}(\1\d{3})*" + re.escape(mark) + r"\d+", plain):
        plain = re.sub(rf"[^-\d{mark}]", "", plain)
    if re.fullmatch(rf"[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d\d?)?", plain[:99]) and len(plain) < 99:
        return float(plain.replace(",", "."))
    raise InputError(
        f"{row.where} has {text[:40]!r} under {_spelled(axis)}. It must be a number such as 12{mark}5, "
        "with the same decimal mark throughout the file."
    )


def _whole(row: _Row, column: str) -> int:
    text = row.cells.get(column, "")
    if not (found := re.fullmatch(r"(\d{1,15})([.,]0*)?", text)):
        raise InputError(f"{row.where} has {text[:40]!r} under {_spelled(column)}. It must be a whole number.")
    return int(found[1])


def _shape(rows: list[_Row], axes: list[str], mark: str) -> Drawing:
    rows = sorted(rows, key=lambda row: _whole(row, "vertexindex"))
    kind = rows[0].cells.get("shapetype", "").lower()
    for vertex, row in enumerate(rows):
        if (own := row.cells.get("shapetype", "").lower()) != kind or kind not in VERTICES:
            raise InputError(
                f"{row.where} has {own[:40]!r} under shape-type. "
                f"All rows of a shape must have the same one of {', '.join(VERTICES)}."
            )
        if _whole(row, "vertexindex") != vertex:
            raise InputError(f"{row.where} should be vertex {vertex} of its shape. A row is missing or comes twice.")
    if not VERTICES[kind][0] <= len(rows) <= VERTICES[kind][1]:
        raise InputError(f"{rows[0].where} begins a {kind} of {len(rows)} vertices. A row is missing or too many.")
    return _drawing(kind, rows, axes, mark)


def _drawing(kind: str, rows: list[_Row], axes: list[str], mark: str) -> Drawing:
    vertices = np.array([[_coordinate(row, axis, mark) for axis in axes] for row in rows])
    return Drawing(kind, vertices, _text(rows, "label"), rows[0].where, _text(rows, "class"))


def _text(rows: list[_Row], column: str) -> str:
    """The first cell of a shape that is not empty. A whole number loses its decimals."""
    text = next(filter(None, (row.cells.get(column) for row in rows)), "")
    if "\ufffd" in text:
        raise InputError(f"{rows[0].where} has a {column} that is not UTF-8. Save the file as “CSV UTF-8”.")
    return re.sub(r"^(\d+)[.,]0+$", r"\1", " ".join(unicodedata.normalize("NFC", text).split()))
