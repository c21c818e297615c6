"""The commands on a project's classes and label sets."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from ....errors import InputError
from ...classes import LabelClass, read_classes, write_classes
from ..records.image import ImageInfo
from ..storage.change import Change, ObjectRow
from ..storage.database import Database
from ..storage.keys import PROPOSALS
from . import class_list
from .base import BaseCommands, PathLike


class ClassCommands(BaseCommands):
    """A part of `Project`."""

    def _open(self, database: Database, image: ImageInfo | None, autosave: bool) -> None:
        super()._open(database, image, autosave)
        self._is_in_folder = False
        self._listed_classes: tuple[LabelClass, ...] | None = None  # The folder's, when they were last taken up.
        self._former_classes = self.classes  # The project's, before the change under way.

    def add_class(
        self, name: str, value: int | None = None, colour: str | None = None, key: str | None = None
    ) -> LabelClass:
        """Add a class, here and to the list of the image's folder, and return it. What is left out is chosen.

        If the class is there already, as from the folder's list, that is returned.

        Args:
            value: what its voxels hold when labels are exported by class.
            colour: such as "#e6553a".
            key: its shortcut in the viewer, such as "Alt-1".
        """
        self.join_folder()
        for known in self.classes:
            if known.name.casefold() == name.strip().casefold() and value in (None, known.value):
                return known
        new = class_list.new_class(self.classes, name, value, colour, key)
        self._set_classes(f"add the class {new.name}", (*self.classes, new), {})
        return new

    def change_class(self, label_class: str | int, **changes: Any) -> None:
        """Change its `name`, `value`, `colour` or `key`. Its objects stay in it."""
        if unknown := changes.keys() - {"name", "value", "colour", "key"}:
            raise InputError(f"A class has a name, a value, a colour and a key, but no {min(unknown)}.")
        self.join_folder()
        value = self.find_class(label_class)
        classes = [replace(own, **changes) if own.value == value else own for own in self.classes]
        self._set_classes("change a class", classes, {value: changes.get("value", value)})

    def remove_class(self, label_class: str | int) -> None:
        """Its objects stay, with no class."""
        self.join_folder()
        value = self.find_class(label_class)
        self._set_classes("remove a class", [own for own in self.classes if own.value != value], {value: 0})

    def load_classes(self, path: PathLike) -> None:
        """Take the list of a Slicer colour table, an ITK-SNAP label file, or our own JSON. Classes in use stay."""
        self.join_folder()
        used = set(self.class_values().values())
        self._set_classes("load classes", *class_list.reconciled(self.classes, used, read_classes(Path(path))))

    def join_folder(self) -> None:
        """Take up the class list of the image's folder, and from now on keep that up to date."""
        self._catch_up()
        self._is_in_folder = self.image.path is not None
        listed = self.folder_classes()
        # A list that is as it was has no news, and lacks our own classes if the folder is write-protected.
        if listed is not None and listed != self._listed_classes:
            self.adopt_classes(listed)
            self._listed_classes = listed
        self._write_folder(listed or (), self.classes)  # The classes that only this case has keep their values too.

    def adopt_classes(self, listed: Sequence[LabelClass]) -> None:
        """As `load_classes`, but it is no step of the history."""
        if tuple(listed) != (former := self.classes):
            classes, values = class_list.reconciled(former, set(self.class_values().values()), listed)
            if classes != former:
                with self.history.transaction(is_recorded=False):
                    self._set_classes("", classes, values)
                self.history.forget_through(lambda change: change.touches("classes"))
                self._forget_values(former)

    def add_label_set(self, name: str | None = None) -> int:
        """Add a set above the others, and return its number."""
        with self.transaction("add a label set"):
            sets = self.label_sets
            spare = (f"objects {number}" for number in count(len(sets) + 1))
            self._name_sets((*sets, name or next(own for own in spare if own not in map(str.casefold, sets))))
        return len(sets)

    def rename_label_set(self, label_set: str | int, name: str) -> None:
        """Give the set of this name or number another name."""
        with self.transaction("rename a label set"):
            number = self.find_set(label_set)
            self._name_sets(tuple(name if at == number else own for at, own in enumerate(self.label_sets)))

    def _set_classes(self, name: str, classes: Sequence[LabelClass], values: Mapping[int, int]) -> None:
        """`values` has the new value for the objects of each old one."""
        class_list.check_distinct(classes)
        with self.transaction(name):
            self._tables.store("classes", tuple(classes) or None)
            if any(old != new for old, new in values.items()):
                for id, own_name, frame, value in self._database.read("SELECT * FROM objects WHERE class != 0"):
                    self._tables.put_row(id, ObjectRow(own_name, frame, values.get(value, value)))
                if (proposals := self.proposals) and (value := values.get(proposals.label_class)) is not None:
                    self._tables.store_frozen(PROPOSALS, replace(proposals, label_class=value))

    def _name_sets(self, names: tuple[str, ...]) -> None:
        names = tuple(name.strip() for name in names)
        if not all(names) or len({name.casefold() for name in names}) < len(names):
            raise InputError("Give each label set a name of its own.")
        self._tables.store("sets", names)

    def folder_classes(self) -> tuple[LabelClass, ...] | None:
        """The list of the image's folder, if it has one."""
        if self.image.path is None or not (path := class_list.folder_list(self.image.path)).exists():
            return None
        return read_classes(path)

    def _write_folder(self, listed: Sequence[LabelClass], classes: Sequence[LabelClass]) -> None:
        if self.image.path is not None and tuple(classes) != tuple(listed):
            with suppress(InputError):  # In a folder that is write-protected, each project keeps its own list.
                class_list.check_distinct(classes)
                write_classes(class_list.folder_list(self.image.path), classes, overwrite=True)
                self._listed_classes = None

    def _forget_values(self, former: Sequence[LabelClass]) -> None:
        """End the history if its steps hold values that no longer stand for these classes."""
        if not {(own.uid, own.value) for own in former} <= {(own.uid, own.value) for own in self.classes}:
            self.history.forget()

    def _on_change(self, change: Change) -> None:
        if change.touches("classes"):
            former, self._former_classes = self._former_classes, self.classes
            if change.is_foreign:
                self._forget_values(former)
            elif self._is_in_folder:
                with suppress(InputError):  # The next command on classes tells of a list that is damaged.
                    listed = self.folder_classes() or ()
                    self._write_folder(listed, class_list.updated(listed, former, self.classes))
        super()._on_change(change)
