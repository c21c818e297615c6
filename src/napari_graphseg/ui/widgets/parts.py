"""Small pieces that every widget uses."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, Container, Label, PushButton, Widget
from qtpy.QtCore import QEvent, QObject, Qt, Signal, Slot
from qtpy.QtWidgets import QComboBox, QSizePolicy


def text(value: str = "") -> Label:
    """A label that wraps, and never takes a layer's name for markup."""
    label = Label(value=value)
    label.native.setTextFormat(Qt.TextFormat.PlainText)
    label.native.setWordWrap(True)
    label.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return label


def button(title: str, tooltip: str, action: Callable[[], object]) -> PushButton:
    made = PushButton(text=title, tooltip=tooltip)
    made.native.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # Space and the letter keys stay with the canvas.
    made.changed.connect(lambda _: action())
    return made


def checkbox(title: str, tooltip: str, action: Callable[[bool], object]) -> CheckBox:
    made = CheckBox(text=title, tooltip=tooltip)
    made.native.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    made.changed.connect(lambda is_on: action(is_on))
    return made


class Chooser(ComboBox):
    """A drop-down list that long names cannot widen. A choice is a word, or a title and any object.

    Qt holds only their numbers, since PySide hands an enum back as a string and a tuple as a list.
    """

    def __init__(self, choices: Sequence[Any], value: object, action: Callable[[Any], object], **options: Any) -> None:
        pairs = [(choice, choice) if isinstance(choice, str) else choice for choice in choices]
        self._values = [own for _, own in pairs]
        super().__init__(choices=[(title, number) for number, (title, _) in enumerate(pairs)], **options)
        self.value = value
        self.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.native.setMinimumContentsLength(6)
        self.native.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.changed.connect(lambda number: action(self._values[number]))

    @property
    def value(self) -> Any:
        return self._values[self.get_value()]

    @value.setter
    def value(self, value: Any) -> None:
        self.native.setCurrentIndex(self.native.findData(self._values.index(value)))


def set_quietly(control: Any, value: object) -> None:
    with control.changed.blocked():
        control.value = value


def column(*widgets: Widget, layout: str = "vertical") -> Container[Any]:
    made: Container[Any] = Container(widgets=widgets, layout=layout, labels=False)
    made.margins = (0, 0, 0, 0)
    made.native.layout().setSpacing(4)
    return made


def row(*widgets: Widget) -> Container[Any]:
    """Widgets side by side, in equal shares."""
    made = column(*widgets, layout="horizontal")
    for index in range(len(widgets)):
        made.native.layout().setStretch(index, 1)
    return made


def refill(container: Container[Any], widgets: Sequence[Widget]) -> None:
    for old in list(container):
        container.remove(old)
        old.native.deleteLater()
    container.extend(widgets)


class Fold:
    """A heading that shows or hides `body`."""

    def __init__(self, title: str, body: Widget, on_open: Callable[[], object] = lambda: None) -> None:
        self._title, self._body, self._on_open = title, body, on_open
        self._heading = button(title, "Show or hide", lambda: self.set_open(not self.is_open))
        self._heading.native.setStyleSheet("text-align: left; background: transparent; font-weight: bold")
        self.view = column(self._heading, body)
        self.set_open(False)

    def set_open(self, is_open: bool) -> None:
        self.is_open = is_open
        if is_open:
            self._on_open()
        self._body.native.setVisible(is_open)
        self._heading.text = f"{'▾' if is_open else '▸'} {self._title}"


class MainThread(QObject):  # type: ignore[misc]
    """Runs calls from any thread on the window's, and reports when napari takes `widget` out of its dock."""

    _posted = Signal(object)

    def __init__(self, widget: Widget, on_close: Callable[[], object]) -> None:
        super().__init__()
        self._on_close = on_close
        self._posted.connect(self._run, Qt.ConnectionType.QueuedConnection)
        widget.native.installEventFilter(self)
        widget.native.destroyed.connect(self._on_destroyed)

    def post(self, call: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # Qt deletes its objects in any order as the program ends.
            self._posted.emit(call)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ParentChange and watched.parent() is None:
            # Python may now collect both objects, in any order, so Qt must not call this one again.
            watched.removeEventFilter(self)
            watched.destroyed.disconnect(self._on_destroyed)
            self._on_close()
        return False

    @Slot()  # type: ignore[untyped-decorator]
    def _on_destroyed(self) -> None:
        self._on_close()

    @Slot(object)  # type: ignore[untyped-decorator]
    def _run(self, call: Callable[[], object]) -> None:
        call()
