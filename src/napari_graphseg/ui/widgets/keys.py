"""Binding keys for as long as the dock is open."""

from collections.abc import Callable, Mapping
from typing import Any

from napari import Viewer
from napari.layers import Image, Labels, Points, Shapes
from napari.utils.key_bindings import coerce_keybinding

from ...errors import InputError

Keys = dict[str, tuple[str, Callable[[], object]]]  # What each key does, in words and in deed.


class Bindings:
    """Keys of the viewer or of a layer. What they did before comes back on `release`."""

    def __init__(self) -> None:
        self._bound: list[tuple[Any, Any, object, object]] = []

    def bind(self, owner: Any, actions: Mapping[str, Callable[[], object]]) -> None:
        """In place of those that were bound before."""
        self.release()
        for key, action in actions.items():
            binding, press = coerce_keybinding(key), lambda _, action=action: action()
            self._bound.append((owner, binding, press, owner.keymap.get(binding)))
            owner.bind_key(binding, press, overwrite=True)

    def release(self) -> None:
        while self._bound:
            owner, binding, press, former = self._bound.pop()
            if owner.keymap.get(binding) is press:  # Or the user has bound it since.
                owner.bind_key(binding, former, overwrite=True)


def free_key(typed: str, taken: Keys) -> str:
    """The key in napari's spelling. Raises `InputError` if it is none, or would not arrive."""
    binding = coerce_keybinding("+".join(word.capitalize() for word in typed.replace("-", "+").split("+")).strip())
    name = str((first := binding.parts[0]).key or "")
    if len(binding.parts) > 1 or not name or (first.shift and len(name) == 1 and not name.isalpha()):
        raise InputError(f"“{typed}” is not a key that napari hears. Type one such as 8, Alt+1 or Shift+B.")
    kinds = (Viewer, Image, Labels, Points, Shapes)
    if binding in map(coerce_keybinding, taken) or any(binding in kind.class_keymap for kind in kinds):
        raise InputError(f"The key {binding} is in use. Type another, such as 8, Alt+1 or Shift+B.")
    return str(binding).replace("+", "-")
