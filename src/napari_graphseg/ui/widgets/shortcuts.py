"""What each of the dock's keys does."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from ...errors import InputError
from ...io.classes import LabelClass
from ...io.project.interactive.prompt_kinds import KIND_OF
from .. import status as keys
from ..layers.own_layers import Use, is_own
from ..session import Session
from ..tools import CUT, PRUNE
from .keys import Bindings, Keys, free_key

MORE_KEYS = (
    "Ctrl+Z, Ctrl+Shift+Z: undo, redo",
    "S: move or delete prompts",
    "Space: hold it to move the view",
    "Shift and move the mouse: the crosshair",
    "Ctrl and drag: the contrast",
    f"In Track, {keys.DIVIDES_KEY}: divides here, {keys.ENDS_KEY}: ends here, {keys.SWAP_KEY}: swap",
)


class Shortcuts:
    """`keys` are those that are bound in the viewer, apart from the classes' own."""

    def __init__(self, session: Session) -> None:
        self._session, self._workspace, self._viewer = session, session.workspace, session.workspace.viewer
        self._own, self._of_classes, self._of_layer = Bindings(), Bindings(), Bindings()
        self.keys: Keys = {}

    def bind(self, further: Keys) -> None:
        """The keys of the tools, which act at once, and those of the loop and the `further` ones, which take turns."""
        session, workspace = self._session, self._workspace
        tools = [tool for tool in (*KIND_OF, CUT, PRUNE) if tool.key and tool.key != keys.SWITCH_KEY]
        at_once: Keys = {tool.key: (tool.title.lower(), partial(session.tools.choose, tool)) for tool in tools}
        at_once[keys.SWITCH_KEY] = "switch between object and background, or trace and mend", session.tools.switch
        in_turn: Keys = {
            keys.ACCEPT_KEY: ("accept", session.accept),
            keys.CLEAR_KEY: ("clear", session.clear),
            keys.UNDO_KEY: ("undo", workspace.undo),
            keys.REDO_KEY: ("redo", workspace.redo),
            **further,
        }
        self.keys |= at_once | {key: (words, partial(workspace.do, act)) for key, (words, act) in in_turn.items()}
        self.keys["Delete"] = "delete the selected objects", self._delete
        self._own.bind(self._viewer, {key: action for key, (_, action) in self.keys.items()} | self._editing_keys())

    def bind_active_layer(self, _: object = None) -> None:
        """Its keys come before the viewer's, and napari's own undo knows nothing of the project."""
        layer = self._viewer.layers.selection.active
        is_ours = layer is not None and (is_own(layer) or self._workspace.use_of(layer) == Use.OBJECTS)
        self._of_layer.bind(layer, self._editing_keys() if is_ours else {})

    def bind_classes(self, classes: Iterable[LabelClass]) -> None:
        actions = {}
        for own in classes:
            with suppress(InputError):  # It has none, or one from a file that is not free here.
                choose = partial(self._session.objects.choose_class, own.value)
                actions[free_key(own.key, self.keys)] = partial(self._workspace.do, choose)
        self._of_classes.bind(self._viewer, actions)

    def release(self) -> None:
        for bindings in (self._of_layer, self._of_classes, self._own):
            bindings.release()

    def help(self) -> str:
        return "\n".join([*(f"{key}: {words}" for key, (words, _) in self.keys.items()), *MORE_KEYS])

    def _editing_keys(self) -> dict[str, Callable[[], object]]:
        undo, redo = self.keys[keys.UNDO_KEY][1], self.keys[keys.REDO_KEY][1]
        return {"Control-Z": undo, "Control-Shift-Z": redo, "Delete": self._delete, "Backspace": self._delete}

    def _delete(self) -> None:
        layer = self._viewer.layers.selection.active
        if layer is not None and layer.mode in ("select", "direct") and layer.selected_data:
            layer.remove_selected()
        else:
            self._workspace.do(self._session.objects.delete)
