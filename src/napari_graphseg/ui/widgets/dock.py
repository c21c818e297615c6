"""The plugin's one dock, and the menu entries that open it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Protocol

from magicgui.widgets import Container, Widget
from napari import Viewer
from napari.settings import get_settings
from qtpy.QtCore import QPointF
from qtpy.QtWidgets import QDockWidget, QLayout, QOpenGLWidget, QScrollArea, QWidget

from ...io.project.interactive.prompt_kinds import KIND_OF, SEGMENT, TRACE
from .. import status as keys
from ..connections import Connections
from ..session import Session
from ..tools import FIRST_TOOLS
from . import garbage
from .branches import BranchPage
from .cases import CaseChooser
from .classes import ClassList
from .cosegment import CosegmentPanel
from .display import DisplayMenu
from .drawing import SegmentPanel, tool_button
from .files import FileMenu
from .guides import Guides
from .image_panel import ImagePanel
from .learning import LearningLine
from .lineage import LineagePage
from .objects import ObjectList
from .parts import MainThread, button, column, labelled, line_height, row, scrolling, text
from .readout import Messages
from .settings import SettingsPanel
from .shortcuts import Shortcuts
from .side_views import SideViews
from .sketch import Sketch
from .tracing import TracePanel
from .tracking import TrackingPanel


class Panel(Protocol):
    """The tool area of one mode."""

    controller: Any
    view: Container[Any]

    @property
    def keys(self) -> Mapping[str, tuple[str, Callable[[], object]]]: ...

    def show(self) -> None: ...


NAME = "GraphSeg"
TRACK, COSEGMENT = "track", "cosegment"
PANELS: dict[str, Callable[[Session], Panel]] = {TRACK: TrackingPanel, COSEGMENT: CosegmentPanel}
MODE_HELP = {
    SEGMENT: "Mark objects with boxes, clicks and strokes",
    TRACE: "Trace neurites, vessels and fibres",
    TRACK: "Carry objects through time, or through the slices of a stack",
    COSEGMENT: "Find the object that several images or frames have in common",
}
FOLD_HELP = {
    "Axes": "The image's axes, spacing, unit and level",
    "Layers": "What your other layers are used for",
    "Shape": "Connect, star, template, one piece and tight box",
    "Method": "The method and its settings",
    "Branches": "The branches of the accepted trees, a Sholl plot, and the profile along a branch",
    "Lineage": "The family trees of the tracked cells, and the links that are in doubt",
    "Keys": "What each key does",
}
FOLD_MODES = {  # The folds that only some modes have.
    "Shape": (SEGMENT, COSEGMENT),
    "Method": (SEGMENT, TRACK, COSEGMENT),
    "Branches": (TRACE,),
    "Lineage": (TRACK,),
}
WIDTH = 25  # In line heights.
STYLE = """
QPushButton, QCheckBox, QComboBox, QLabel, QLineEdit, QAbstractSpinBox, QTableView, QHeaderView {{ font-size: {}pt }}
QPushButton {{ padding: 3px; border: 1px solid transparent }}
QTableView::item:selected {{ background: rgba(0, 150, 255, 50) }}
QPushButton::menu-indicator {{ width: 0 }}
QComboBox, QLineEdit, QAbstractSpinBox {{ padding-top: 2px; padding-bottom: 2px; min-height: 0 }}
"""


class Dock(Container[Any]):
    """Shows a `Session`, and closes that when napari closes the dock."""

    opened: ClassVar[list["Dock"]] = []  # One at most for each viewer.

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(labels=False)
        self.viewer, self.mode, self.fold = viewer, SEGMENT, ""
        self._main_thread = MainThread(self, self._shut_down)
        self.session = session = Session(viewer, self._main_thread.post)
        self.workspace = workspace = session.workspace
        self._task, self._is_stale, self._is_rearranged = workspace.task, False, True
        self._is_asking = False  # For the image's axes.
        self.shortcuts = Shortcuts(session)
        self._build()
        self._bind_keys()
        self._connections = Connections()
        for signal in (
            *(session.said, session.tools.changed, session.objects.listed, session.assessment.assessed),
            *(session.segment.configured, session.cases.listed, session.learning.described),
            *(session.trees.sketched, session.lineage.drawn, workspace.noted, workspace.edited, workspace.changed),
            *(viewer.dims.events.point, viewer.dims.events.order),
        ):
            self._connections.add(signal, self._outdate)
        self._connections.add(workspace.rearranged, self._on_rearranged)
        self._connections.add(workspace.prepared, self._advise)
        self._connections.add(viewer.layers.selection.events.active, self.shortcuts.bind_active_layer)
        self._connections.add(viewer.layers.events.removing, self._claim_canvas)
        self._connections.add(viewer.layers.events.removing, garbage.thaw)
        self._connections.add(workspace.prepared, self._freeze_garbage)
        self.opened.append(self)
        self._show()

    def choose_mode(self, mode: str) -> None:
        """Show that tool area, and take up its first tool."""
        session, workspace, task = self.session, self.workspace, TRACE if mode == TRACE else SEGMENT
        was_series = self.mode in PANELS
        self._set_mode(mode)
        self._task = task
        if workspace.is_prepared and (task != workspace.task or session.tools.current is None):
            session.tools.choose(FIRST_TOOLS[task])
        workspace.do(partial(workspace.choose_task, task))
        if was_series and mode not in PANELS:
            workspace.do(lambda: session.loop.solve())
        self._advise()

    def choose_fold(self, title: str) -> None:
        """It takes the place of the lists. With its title again, or none, they come back."""
        self.fold = "" if title == self.fold else title
        self._on_rearranged()

    def leave_frame(self) -> None:
        """Stay open, while napari's frame goes: it is about to make another."""
        if (frame := self._frame()) is not None:
            self._main_thread.is_moving = True
            self.viewer.window.remove_dock_widget(frame)
            self._main_thread.is_moving = False

    def _build(self) -> None:
        session, workspace, do = self.session, self.workspace, self.workspace.do
        self.files, self.image_panel = FileMenu(session), ImagePanel(workspace)
        self.cases = CaseChooser(session)
        self.sides = SideViews(self.viewer, session)
        self.guides = Guides(session, lambda: self.sides.is_shown)
        self.sketch, self.branches = Sketch(session), BranchPage(session, self.files)
        self.lineage = LineagePage(session)
        self.sides.toggled.connect(self.guides.renew)
        self.display = DisplayMenu(session, self.sides)
        self.messages = Messages(session, self.files.save_project, self._stop)
        self.tool_buttons = {tool: tool_button(session, tool) for tool in KIND_OF}
        self.segment = SegmentPanel(session, self.tool_buttons)
        self.trace = TracePanel(session, self.tool_buttons, self.files)
        self.panels: dict[str, Panel] = {SEGMENT: self.segment, TRACE: self.trace}
        self.panels |= {mode: make(session) for mode, make in PANELS.items()}
        self.modes = {
            mode: button(mode.title(), MODE_HELP[mode], partial(self.choose_mode, mode)) for mode in self.panels
        }
        accept, clear = partial(do, session.accept), partial(do, session.clear)
        self.accept = button(f"Accept ({keys.ACCEPT_KEY})", "Keep the preview as an object", accept)
        self.discard = button(f"Clear ({keys.CLEAR_KEY})", "Drop the prompts and the preview", clear)
        self.undo = button(f"Undo ({keys.UNDO_KEY})", "", partial(do, workspace.undo))
        self.redo = button("Redo", "", partial(do, workspace.redo))
        self.accept.native.setStyleSheet("font-weight: bold")
        self.classes, self.objects = ClassList(session, self.shortcuts.keys), ObjectList(session)
        self.learning = LearningLine(session, self.files)
        self.settings, self.key_help = SettingsPanel(session.segment, self.tool_buttons), text()
        pages: list[Widget] = [self.image_panel.axes, self.image_panel.layers, self.settings.shape]
        pages += [self.settings.method, self.branches.view, self.lineage.view, self.key_help]
        self._pages: dict[str, Widget] = dict(zip(FOLD_HELP, pages, strict=True))
        self.folds = {
            title: button(title, words, partial(self.choose_fold, title)) for title, words in FOLD_HELP.items()
        }
        for control in (*self.modes.values(), *self.folds.values()):
            control.native.setCheckable(True)
            control.native.setStyleSheet("QPushButton:!checked:!hover { background: transparent }")
        self._tool_area = scrolling(*(panel.view for panel in self.panels.values()))
        self._lists = column(self.classes.view, self.learning.view, self.objects.view)
        self._fold_area = scrolling(*pages)
        self.branches.view.native.parentWidget().layout().setStretchFactor(self.branches.view.native, 1)
        self._lists.native.layout().setStretch(0, 2)
        self._lists.native.layout().setStretch(2, 3)
        top = labelled("Image", self.image_panel.chooser), self.cases.view, self.files.view
        body = column(
            row(*top, shares=(1, 0, 0)),
            row(self.image_panel.summary, self.display.view, shares=(1, 0)),
            self.image_panel.question,
            self.messages.view,
            row(*self.modes.values()),
            self._tool_area,
            row(self.accept, self.discard, self.undo, self.redo),
            self._lists,
            self._fold_area,
            row(*self.folds.values()),
        )
        for part in (self._lists, self._fold_area):
            body.native.layout().setStretch(body.index(part), 1)
        self.margins = (4, 2, 4, 2)
        self.native.setStyleSheet(STYLE.format(get_settings().appearance.font_size))
        self.native.setSizePolicy(self.classes.table.sizePolicy())  # Or napari pads the dock below.
        self.native.layout().addWidget(scrolling(body, spreads=True).native)

    def _bind_keys(self) -> None:
        further = dict(self.objects.keys)
        for mode, panel in self.panels.items():
            for key, (words, _) in panel.keys.items():
                further.setdefault(key, (words, partial(self._in_mode, mode, key)))
        self.shortcuts.bind(further)
        self.key_help.value = self.shortcuts.help()

    def _in_mode(self, mode: str, key: str) -> None:
        """A key that the mode on show does not have leads to `mode`."""
        if key not in self.panels[self.mode].keys:
            self.choose_mode(mode)
        self.panels[self.mode].keys[key][1]()

    def _stop(self) -> None:
        """At once, since what waits its turn waits for this very work."""
        for controller in (
            *(panel.controller for panel in self.panels.values()),
            self.session.proposals,
            self.session.lineage,
            self.session.files,
            self.session.masks,
            self.session.trees,
            self.session.cases,
        ):
            if controller.status is self.session.message:
                controller.cancel()

    # Showing

    def _set_mode(self, mode: str) -> None:
        if mode != self.mode and (frame := self._frame()) is not None and frame.name != NAME:
            # napari would answer the entry that opened this frame by hiding it, and has no public way to rename one.
            frames = self.viewer.window._wrapped_dock_widgets
            frames[NAME] = frames.pop(frame.name)
            frame.name = NAME
        self.mode = mode
        self._outdate()

    def _advise(self) -> None:
        if self.mode in PANELS:
            self.workspace.do(self.panels[self.mode].controller.advise)

    def _on_rearranged(self) -> None:
        self._is_rearranged = True
        self._outdate()

    def _outdate(self, _: object = None) -> None:
        """Many signals make one repaint, and that is never inside a click or one of napari's events."""
        if not self._is_stale:
            self._is_stale = True
            self._main_thread.post(self._show)

    def _show(self) -> None:
        if self not in self.opened:
            return
        session, workspace = self.session, self.workspace
        if workspace.task != self._task and not workspace.prompts.is_held:
            self._task = workspace.task
            self._set_mode(workspace.task)
        self._is_stale = False
        if self.guides.parentWidget() is None and (canvas := self._canvas()) is not None:
            self.sketch.lay_over(canvas)
            self.guides.lay_over(canvas)
        if (frame := self._frame()) is not None:
            frame.title.title.setText(NAME)  # napari names it after the menu's entry, which is only one of its modes.
        self.sketch.renew()
        for title, modes in FOLD_MODES.items():
            self.folds[title].native.setVisible(self.mode in modes or title == self.fold)
        if self.fold == "Lineage":
            self.lineage.show(self._reveal)
        self.branches.show(self.fold == "Branches")
        if self._is_rearranged:
            self._show_arrangement()
        first, tool = FIRST_TOOLS[workspace.task], session.tools.current
        is_put_down = tool is None and workspace.is_prepared and self.mode not in PANELS
        self.messages.show(session.message, f" {first.key}\xa0returns to the tool." if is_put_down else "")
        for own, control in self.tool_buttons.items():
            control.native.setChecked(own is tool)
        self.segment.show()
        self._fit_tools()
        for mode, panel in self.panels.items():
            self.modes[mode].native.setChecked(mode == self.mode)
            panel.view.native.setVisible(mode == self.mode)
        if self.mode != SEGMENT:
            self.panels[self.mode].show()
        self.accept.enabled = self.discard.enabled = bool(
            session.loop.marks or session.proofreading.shown or session.proposals.shown
        )
        history = None if workspace.shown is None else workspace.shown.project.history
        steps = (None, None) if history is None else (history.next_undo, history.next_redo)
        for control, verb, step in zip((self.undo, self.redo), ("Undo", "Redo"), steps, strict=True):
            control.enabled, control.tooltip = step is not None, f"{verb}: {step or 'nothing'}"
        self.undo.enabled |= self.mode == COSEGMENT  # A search is in no project's history.
        classes = self.classes.classes
        for part in (self.cases, self.classes, self.objects, self.settings, self.learning):
            part.show()
        if self.classes.classes != classes:
            self.shortcuts.bind_classes(self.classes.classes)

    def _fit_tools(self) -> None:
        """Every mode gets the room that segmenting needs, so that nothing moves when the mode changes."""
        tools = self.segment.view.native
        for layout in reversed(tools.findChildren(QLayout)):
            layout.activate()  # Qt would pass on what was just shown or hidden only on later turns.
        self._tool_area.native.setFixedHeight(tools.sizeHint().height() + 4)
        self.native.setMinimumWidth(max(WIDTH * line_height(), tools.minimumSizeHint().width() + 12))

    def _reveal(self, widget: QWidget, point: QPointF) -> None:
        area = self._fold_area.native.findChild(QScrollArea)
        place = widget.mapTo(area.widget(), point.toPoint())
        area.ensureVisible(place.x(), place.y(), 0, 2 * line_height())

    def _show_arrangement(self) -> None:
        self._is_rearranged = False
        self.shortcuts.bind_active_layer()
        self.segment.list_masks()
        was_asking, self._is_asking = self._is_asking, self.image_panel.show()
        if self._is_asking != was_asking:
            self.fold = "Axes" if self._is_asking else ""
        if self.fold == "Axes":
            self.image_panel.list_axes()
        elif self.fold == "Layers":
            self.image_panel.list_layers()
        for title, page in self._pages.items():
            page.native.setVisible(title == self.fold)
            self.folds[title].native.setChecked(title == self.fold)
            self.folds[title].text = f"{'▾' if title == self.fold else '▸'} {title}"
        self._lists.native.setVisible(not self.fold)
        self._fold_area.native.setVisible(bool(self.fold))

    # napari's frame

    def _frame(self) -> QDockWidget | None:
        frame = self.native.parentWidget()
        return frame if isinstance(frame, QDockWidget) else None

    def _canvas(self) -> QOpenGLWidget | None:
        return None if (frame := self._frame()) is None else frame.parentWidget().findChild(QOpenGLWidget)

    def _claim_canvas(self, _: object) -> None:
        """napari frees a removed layer in whichever OpenGL context is current. After a dock has been repainted that is
        not the canvas's, and a later draw can crash the program."""
        if (canvas := self._canvas()) is not None:
            canvas.makeCurrent()

    def _freeze_garbage(self) -> None:
        garbage.freeze(self.native)

    def _shut_down(self) -> None:
        """The layers stay as they are."""
        if self in self.opened:
            self.opened.remove(self)
            self._connections.close()
            self.shortcuts.release()
            self.sides.shut_down()
            self.guides.shut_down()
            self.sketch.shut_down()
            self.session.close()
            garbage.thaw()


class Entry(Container[Any]):
    """napari makes one of these for an entry of its menus, and gets the viewer's one dock instead."""

    mode: ClassVar[str | None] = None

    def __new__(cls, napari_viewer: Viewer) -> Dock:  # type: ignore[misc]
        viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)  # napari's proxy hides the identity of layers.
        if (dock := next((dock for dock in Dock.opened if dock.viewer is viewer), None)) is None:
            dock = Dock(viewer)
        else:
            dock.leave_frame()
            dock.choose_fold("")
        dock.choose_mode(cls.mode or dock.mode)
        return dock

    def __init__(self, napari_viewer: Viewer) -> None:
        """Never runs. napari reads from its signature that the viewer is wanted."""


class SegmentEntry(Entry):
    mode = SEGMENT


class TraceEntry(Entry):
    mode = TRACE


class TrackingEntry(Entry):
    mode = TRACK
