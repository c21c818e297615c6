"""Small pieces that every widget uses."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, Container, Label, LineEdit, PushButton, Widget
from napari.settings import get_settings
from qtpy.QtCore import QEvent, QObject, Qt, Signal, Slot
from qtpy.QtGui import QFont, QFontMetrics
from qtpy.QtWidgets import QComboBox, QFrame, QMenu, QScrollArea, QSizePolicy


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


def menu(title: str, tooltip: str, entries: Mapping[str, Callable[[], object] | None]) -> PushButton:
    """A button that drops down the entries. One with no action is a separator."""
    made = button(f"{title} ▾".strip(), tooltip, lambda: None)
    made.native.setMenu(popup := QMenu(made.native))
    for words, action in entries.items():
        if action is None:
            popup.addSeparator()
        else:
            popup.addAction(words).triggered.connect(lambda _=False, action=action: action())
    return made


def field(tooltip: str, action: Callable[[str], object], hint: str = "") -> LineEdit:
    """`action` gets what was typed. Enter gives the keys back to the canvas."""

    def finish() -> None:
        if made.native.isModified():
            made.native.setModified(False)
            action(made.value)
        made.native.clearFocus()

    made = LineEdit(tooltip=tooltip)
    made.native.setPlaceholderText(hint)
    made.native.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
    made.native.editingFinished.connect(finish)
    return made


class Chooser(ComboBox):
    """A drop-down list that long names cannot widen. A choice is a word, or a title and any object.

    Qt holds only their numbers, since PySide hands an enum back as a string and a tuple as a list.
    """

    def __init__(self, choices: Sequence[Any], value: object, action: Callable[[Any], object], **options: Any) -> None:
        self._values: list[Any] = []
        super().__init__(**options)
        self.offer(choices, value)
        self.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.native.setMinimumContentsLength(3)
        self.native.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.changed.connect(lambda number: action(self._values[number]))

    def offer(self, choices: Sequence[Any], value: object) -> None:
        """Show these choices, with `value` chosen if it is among them, and tell nobody."""
        pairs = [(choice, choice) if isinstance(choice, str) else choice for choice in choices]
        self._values, titles = [own for _, own in pairs], [title for title, _ in pairs]
        with self.changed.blocked():
            if titles != [self.native.itemText(number) for number in range(self.native.count())]:
                self.native.clear()
                for number, title in enumerate(titles):
                    self.native.addItem(title, number)
            self.value = value

    def reset_choices(self, *_: Any) -> None:
        """magicgui would empty the list whenever it gets another parent."""

    @property
    def value(self) -> Any:
        return self._values[self.native.currentIndex()] if self._values else None

    @value.setter
    def value(self, value: Any) -> None:
        self.native.setCurrentIndex(self._values.index(value) if value in self._values else -1)


def restyle(control: Widget, style: str) -> None:
    """Qt lays a widget out again for any style sheet, even the one that it has."""
    if style != control.native.styleSheet():
        control.native.setStyleSheet(style)


def set_quietly(control: Any, value: object) -> None:
    with control.changed.blocked():
        control.value = value


def column(*widgets: Widget, layout: str = "vertical") -> Container[Any]:
    made: Container[Any] = Container(widgets=widgets, layout=layout, labels=False)
    made.margins = (0, 0, 0, 0)
    made.native.layout().setSpacing(3)
    return made


def row(*widgets: Widget, shares: Sequence[int] = ()) -> Container[Any]:
    """Widgets side by side, by default in equal shares. One with a share of 0 is as narrow as it can be."""
    made = column(*widgets, layout="horizontal")
    for index, share in enumerate(shares or [1] * len(widgets)):
        made.native.layout().setStretch(index, share)
    return made


def labelled(title: str, control: Widget) -> Container[Any]:
    return row(Label(value=title), control, shares=(0, 1))


def heading(title: str) -> Label:
    made = Label(value=title)
    made.native.setStyleSheet("font-weight: bold")
    return made


def scrolling(*widgets: Widget, spreads: bool = False) -> Container[Any]:
    """A column that scrolls if it must, and never sideways. Unless it `spreads`, it keeps to the top."""
    made, body = column(), column(*widgets)
    if not spreads:
        body.native.layout().addStretch()
    area = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame, focusPolicy=Qt.FocusPolicy.NoFocus)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
    area.setWidget(body.native)
    made.native.layout().addWidget(area)
    return made


def line_height() -> int:
    """Of the dock's text, in pixels."""
    font = QFont()
    font.setPointSize(get_settings().appearance.font_size)
    return int(QFontMetrics(font).lineSpacing())


def refill(container: Container[Any], widgets: Sequence[Widget]) -> None:
    for old in list(container):
        container.remove(old)
        old.native.deleteLater()
    container.extend(widgets)


class MainThread(QObject):  # type: ignore[misc]
    """Runs calls from any thread on the window's, and reports when napari takes `widget` out of its dock."""

    _posted = Signal(object)

    def __init__(self, widget: Widget, on_close: Callable[[], object]) -> None:
        super().__init__()
        self._on_close = on_close
        self.is_moving = False  # From one of napari's frames to another.
        self._posted.connect(self._run, Qt.ConnectionType.QueuedConnection)
        widget.native.installEventFilter(self)
        widget.native.destroyed.connect(self._on_destroyed)

    def post(self, call: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # Qt deletes its objects in any order as the program ends.
            self._posted.emit(call)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ParentChange and watched.parent() is None and not self.is_moving:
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
