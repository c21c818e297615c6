"""The commands on a project's classes and label sets."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...errors import InputError
from ..classes import LabelClass, read_classes, write_classes
from . import class_list
from .tables import Change

if TYPE_CHECKING:
    pass

from .saving import PathLike, Saving


class ClassCommands(Saving):
    """A part of `Project`."""

    _is_in_folder = False

    def add_class(
        self, name: str, value: int | None = None, colour: str | None = None, key: str | None = None
    ) -> LabelClass:
        """What is left out is chosen. If the class is there already, as from the folder's list, it is returned."""
        self.join_folder()
        for known in self.classes:
            if known.name.casefold() == name.strip().casefold() and value in (None, known.value):
                return known
        new = class_list.new_class(self.classes, name, value, colour, key)
        self._set_classes(f"add the class {new.name}", (*self.classes, new), {})
        return new

    def change_class(self, label_class: str | int, **changes: Any) -> None:
        """Change its `name`, `value`, `colour` or `key`. Its objects stay in it."""
        value = self.find_class(label_class)
        self.join_folder()
        classes = [replace(own, **changes) if own.value == value else own for own in self.classes]
        self._set_classes("change a class", classes, {value: changes.get("value", value)})

    def remove_class(self, label_class: str | int) -> None:
        """Its objects stay, with no class."""
        value = self.find_class(label_class)
        self._set_classes("remove a class", [own for own in self.classes if own.value != value], {value: 0})

    def load_classes(self, path: PathLike) -> None:
        """Take the list of a Slicer colour table, an ITK-SNAP label file, or our own JSON. Classes in use stay."""
        used = set(self.class_values().values())
        self._set_classes("load classes", *class_list.reconciled(self.classes, used, read_classes(Path(path))))

    def join_folder(self) -> None:
        """Take up the class list of the image's folder, and from now on keep that up to date."""
        self._is_in_folder = self.image.path is not None
        if self.image.path is not None and (path := class_list.folder_list(self.image.path)).exists():
            self.adopt_classes(read_classes(path))

    def adopt_classes(self, listed: Sequence[LabelClass]) -> None:
        """As `load_classes`, but it is no step of the history."""
        if tuple(listed) != self.classes:
            classes, values = class_list.reconciled(self.classes, set(self.class_values().values()), listed)
            if classes != self.classes:
                with self.history.transaction(is_recorded=False):
                    self._set_classes("", classes, values)
                if any(old != new for old, new in values.items()):
                    self.history.forget()  # Its steps hold the former values.

    def add_label_set(self, name: str | None = None) -> int:
        """Add a set above the others, and return its number."""
        with self.transaction("add a label set"):
            sets = self.label_sets
            self._name_sets((*sets, name or f"objects {len(sets) + 1}"))
        return len(sets)

    def rename_label_set(self, label_set: str | int, name: str) -> None:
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
                    self._tables.put_row(id, (own_name, frame, values.get(value, value)))

    def _name_sets(self, names: tuple[str, ...]) -> None:
        names = tuple(name.strip() for name in names)
        if not all(names) or len({name.casefold() for name in names}) < len(names):
            raise InputError("Give each label set a name of its own.")
        self._tables.store("sets", names)

    def _on_change(self, change: Change) -> None:
        if self._is_in_folder and "classes" in change.documents and self.image.path is not None:
            with suppress(InputError):  # In a folder that is write-protected, each project keeps its own list.
                write_classes(class_list.folder_list(self.image.path), self.classes, overwrite=True)
        super()._on_change(change)
