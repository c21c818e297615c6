"""Telling a change that is best followed object by object from one that is best followed by reading all again."""

from ...io.project import Change

MOST_SINGLY = 200  # Objects. Reading one costs as much as reading dozens in one query.


def is_sweeping(change: Change | None) -> bool:
    """None stands for another project."""
    return change is None or change.is_foreign or len(change.ids) > MOST_SINGLY
