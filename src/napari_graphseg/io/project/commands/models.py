"""The commands that choose the model of a class."""

from typing import TYPE_CHECKING

from ....errors import InputError
from ..records.models import Learned, StoredModel
from .base import BaseCommands

if TYPE_CHECKING:
    from ....learning import Model


class ModelCommands(BaseCommands):
    """A part of `Project`. Which model a class uses is outside the history: undo is for the annotation."""

    def use_model(self, model: "Model", label_class: str | int | None = None) -> None:
        """Solve the class's new objects with this model, and learn no other until `forget_model`."""
        from ....learning import Model  # Loads numba.

        if not isinstance(model, Model):
            raise InputError(f"model must come from gs.learn or gs.load_model, and is a {type(model).__name__}.")
        generation = self.learned(value := self.find_class(label_class)).generation + 1
        self.set_learned(Learned(StoredModel.of(model), generation=generation, is_given=True), value)

    def forget_model(self, label_class: str | int | None = None) -> None:
        """Go back to the shipped networks, and learn only from objects that are made from now on."""
        generation = self.learned(value := self.find_class(label_class)).generation + 1
        with self.history.transaction(is_recorded=False):
            self._tables.store(self._rejections_key(value), None)
            self.set_learned(Learned(generation=generation, first_id=self.next_id), value)

    def set_learned(self, learned: Learned, value: int, is_saved: bool = True) -> None:
        """Unless it `is_saved` now, it is with the next object, so that merely looking at a project changes no file."""
        self._learned[self._class_key(value)] = learned
        if is_saved:
            with self.transaction():
                self._keep_learned()

    def _keep_learned(self) -> None:
        for key, learned in self._learned.items():
            if self._tables.load_frozen(f"note/learned/{key}") is not learned:
                self._tables.store_frozen(f"note/learned/{key}", learned)

    def _keep_model(self, digest: str) -> None:
        """Once for all the objects that were solved with it."""
        if digest and not self._tables.first(f"model/{digest}"):
            self._tables.store_frozen(f"model/{digest}", self.stored_model(digest))
