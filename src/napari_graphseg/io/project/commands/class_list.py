"""The one list of classes that the cases of a folder share."""

import uuid
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from ....errors import InputError
from ...classes import LabelClass

FOLDER_LIST = "graphseg-classes.json"
COLOURS = ("#e6553a", "#3a9be6", "#4cc764", "#c964e0", "#f29e2e", "#2ed1c4", "#e668a7", "#a6c93a", "#8f7df2")
KEYS = tuple(f"Alt-{digit}" for digit in "123456789")  # napari has the plain digits, and Shift changes them.


def folder_list(image: Path) -> Path:
    return image.parent / FOLDER_LIST


def new_class(
    known: Sequence[LabelClass], name: str, value: int | None = None, colour: str | None = None, key: str | None = None
) -> LabelClass:
    """What is left out is the first that no known class has."""
    values, colours, keys = ({getattr(own, part) for own in known} for part in ("value", "colour", "key"))
    free_colour = next((own for own in COLOURS if own not in colours), COLOURS[len(known) % len(COLOURS)])
    return LabelClass(
        name.strip(),
        next(own for own in count(1) if own not in values) if value is None else value,
        colour or free_colour,
        next((own for own in KEYS if own not in keys), "") if key is None else key,
        uuid.uuid4().hex[:12],
    )


def check_distinct(classes: Sequence[LabelClass]) -> None:
    for part in ("name", "value", "key"):
        seen: dict[str, LabelClass] = {}
        for own in classes:
            said = str(getattr(own, part)).casefold()
            if said and seen.setdefault(said, own) is not own:
                raise InputError(f"The class “{seen[said].name}” has the {part} {getattr(own, part)} already.")


def reconciled(
    own: Sequence[LabelClass], used: Collection[int], listed: Sequence[LabelClass]
) -> tuple[tuple[LabelClass, ...], dict[int, int]]:
    """`listed`, and those of a project's `own` classes that it lacks and whose values are `used`.

    Also returns the new value, or 0, for each of the project's. A class is known by its uid, or else by its name.
    """
    classes: list[LabelClass] = []
    for entry in listed:
        former = _same(entry, own)
        if not entry.uid:  # It is from another program's list.
            entry = replace(entry, uid=former.uid if former else new_class((), entry.name).uid)
            entry = replace(entry, key=entry.key or new_class([*listed, *classes], entry.name).key)
        classes.append(entry)
    values = {}
    for entry in own:
        if (match := _same(entry, classes)) is None and entry.value in used:
            spare = new_class(classes, entry.name)
            value = spare.value if any(other.value == entry.value for other in classes) else entry.value
            key = spare.key if any(other.key == entry.key for other in classes) else entry.key
            classes.append(match := replace(entry, value=value, key=key))
        values[entry.value] = 0 if match is None else match.value
    return tuple(classes), values


def updated(
    listed: Sequence[LabelClass], before: Sequence[LabelClass], after: Sequence[LabelClass]
) -> tuple[LabelClass, ...]:
    """A folder's list with one project's change from `before` to `after`. What other cases did to it stays."""
    removed = [own for own in before if _same(own, after) is None]
    changed = [own for own in after if own not in before]
    kept = [_same(entry, changed) or entry for entry in listed if _same(entry, removed) is None]
    return (*kept, *(own for own in changed if own not in kept))


def _same(entry: LabelClass, others: Sequence[LabelClass]) -> LabelClass | None:
    by_uid = (other for other in others if entry.uid and other.uid == entry.uid)
    by_name = (other for other in others if other.name.casefold() == entry.name.casefold())
    return next(by_uid, None) or next(by_name, None)
