"""What spreadsheets do to the cells of a CSV file."""

import re
from collections.abc import Sequence
from functools import lru_cache

_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?)"
)
_MARKS = r"[-+.,:/%()'$€£¥\s\d]"  # What numbers, sums of money, dates and times are made of.
# Text that a spreadsheet would not show as it is written. A plain whole number, such as a wavelength, it would.
_CHANGED_BY_SPREADSHEET = re.compile(
    rf"""
    [\t\r].* | \s*[-+=@\uff0b\uff0d\uff1d\uff20].*                   # A formula, also with full-width signs.
    | \s*(true|false|\#(n/a|(div/0|null|num|ref|value)!|name\?))\s*
    | (?!(0|[1-9][0-9]{{0,10}})\Z) (?=.*\d) {_MARKS}+                # 007, 50%, 1-2
    | \s*[\d.,]+e[-+]?\d+\s*                                         # 1e5
    | (?=.*\d) {_MARKS}* {_MONTH} {_MARKS}*                          # SEPT2, 1 March
    | {_MARKS}*\d (\s*[ap]m|\s+[ap]|t\d\d:[\d:.]+z?) \s*             # 5 pm, 2020-01-02T03:04
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
# Where the list separator is a semicolon, a spreadsheet begins a new cell inside the quotes.
_INNER_FORMULA = re.compile(r'(?<=[;\t\r\n])(?=[\s"]*[-+=@])')
_ERROR = re.compile(r"#(N/?[ADV]|\S+[!?])")  # Such as #N/A and #REF!, in any language.


@lru_cache
def escaped(text: str) -> str:
    """With an apostrophe wherever a spreadsheet would take the text for a formula, a number or a date."""
    safe = _INNER_FORMULA.sub("'", text)
    return f"'{safe}" if _CHANGED_BY_SPREADSHEET.fullmatch(text) else safe


def is_blank_or_comment(cells: Sequence[str]) -> bool:
    """Whether a row holds no data. The error of a formula begins as a comment does, and must not hide its row."""
    return not any(cells) or (cells[0].startswith("#") and not (_ERROR.fullmatch(cells[0]) and any(cells[1:])))
