"""The controls of the Series widget's two jobs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from magicgui.widgets import Widget
from napari.layers import Labels
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QSizePolicy

from ...errors import InputError
from ...io.project import Station
from ...series.methods import COSEGMENTATION
from .. import status as keys
from ..layers.axes import Role
from ..series.controller import SeriesController
from ..series.course import name_of, ways_through
from ..series.finder import SCORED
from ..series.group import Found, Picture
from .files import ask_to_open, image_path
from .parts import Chooser, button, column, refill, row, text

ROWS = 5  # Of a list that are on show at once.
THROUGH = {Role.TIME: "through time", Role.SPACE: "through slices"}
DIRECTIONS = [("both ways", "both"), ("forwards", "forwards"), ("backwards", "backwards")]
DIRECTION_HELP = "Both ways keeps the frames before a correction. One way replaces all that was followed on that side."
FOLLOW_HELP = "Carry the objects on show to the other frames. What you drew, accepted or corrected is never replaced."
LAYER_HELP = "The objects that your layer has on this frame are copied to the accepted ones. It stays as it is."
SCORER_TITLE = "Your own scorer…"
SCORER_HELP = "Choose a file that Scorer.save wrote. Cancel the dialog to go back to the built-in scorer."
AMONG = [("the images", False), ("this image's frames", True)]


class Rows:
    """A short list under a title. A click on a row gives its number to `on_click`."""

    def __init__(self, title: str, on_click: Callable[[int], object]) -> None:
        self.list = QListWidget()
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.list.itemClicked.connect(lambda item: on_click(self.list.row(item)))
        self.view = column(*[text(title)] * bool(title))
        self.view.native.layout().addWidget(self.list)

    def fill(self, lines: Sequence[str], ticks: Sequence[bool] = (), current: int = -1) -> None:
        """The items stay, since this may run inside a click on one."""
        self.list.blockSignals(True)
        while self.list.count() > len(lines):
            self.list.takeItem(len(lines))
        self.list.addItems(lines[self.list.count() :])
        for index, line in enumerate(lines):
            self.list.item(index).setText(line)
        for index, is_ticked in enumerate(ticks):
            self.list.item(index).setCheckState(Qt.CheckState.Checked if is_ticked else Qt.CheckState.Unchecked)
        self.list.setCurrentRow(current)
        self.list.blockSignals(False)
        self.list.setFixedHeight(min(len(lines), ROWS) * self.list.sizeHintForRow(0) + 8 if lines else 0)


class FollowPanel:
    def __init__(self, controller: SeriesController) -> None:
        self._controller, self._follower = controller, controller.follower
        self.choices = column()
        self.follow = button(f"Follow ({keys.FOLLOW_KEY})", FOLLOW_HELP, controller.follow)
        self.follow.native.setStyleSheet("font-weight: bold")
        self.view = column(self.choices, self.follow)
        self.doubts = Rows(f"Least certain ({keys.DOUBT_KEY} goes to the next):", self._on_doubt)
        self._is_on = False

    def rebuild(self, is_on: bool) -> None:
        follower, rows, self._is_on = self._follower, list[Widget](), is_on
        self.view.native.setVisible(is_on)
        with suppress(InputError):
            course, layers = follower.course(), follower.layers()
            ways = [(THROUGH[way], way) for way in ways_through(course.source)]
            through = Chooser(ways, course.source.roles[course.axis], self._on_through, tooltip="What to step through")
            direction = Chooser(DIRECTIONS, follower.direction, partial(setattr, follower, "direction"))
            direction.tooltip = DIRECTION_HELP
            if layers:
                choices = [("the accepted ones", None), *((layer.name, layer) for layer in layers)]
                chosen = follower.layer if follower.layer in layers else None
                rows.append(row(text("Objects"), Chooser(choices, chosen, self._on_layer, tooltip=LAYER_HELP)))
                rows[0].native.layout().setStretch(1, 4)
            rows.append(row(through, direction))
        refill(self.choices, rows)

    def show(self) -> None:
        doubts, here = self._follower.doubts, None
        with suppress(InputError):
            here = (course := self._follower.course()).station(course.start)
        current = next((index for index, (station, _) in enumerate(doubts) if station == here), -1)
        self.doubts.fill([_doubt(*doubt) for doubt in doubts], current=current)
        self.doubts.view.native.setVisible(self._is_on and bool(doubts))

    def _on_through(self, through: Role) -> None:
        self._follower.through = through
        self._controller.workspace.post(partial(self._controller.choose, self._follower))

    def _on_layer(self, layer: Labels | None) -> None:
        self._follower.layer = layer
        self._controller.advise()

    def _on_doubt(self, index: int) -> None:
        self._controller.attempt(partial(self._follower.show, self._follower.doubts[index][0]))


class FindPanel:
    def __init__(self, controller: SeriesController) -> None:
        self._controller, self._finder = controller, controller.finder
        self._pictures: list[Picture] = []
        self._was_ticked = False
        self.among, self.pictures, self.about = column(), Rows("", self._on_click), text(COSEGMENTATION["auto"])
        self.pictures.list.itemChanged.connect(self._on_tick)
        self.method = Chooser(list(COSEGMENTATION), "auto", self._on_method, tooltip="How the images are compared")
        self.find = button("Find", "Find the object that the ticked ones have in common", controller.find)
        self.find.native.setStyleSheet("font-weight: bold")
        self.accept = button("Accept", "Keep what was found on this image as one of its objects", controller.accept)
        self.scorer = button(SCORER_TITLE, SCORER_HELP, self._on_scorer)
        method = row(text("Method"), self.method)
        method.native.layout().setStretch(1, 4)
        self.view = column(self.among, self.pictures.view, method, self.about, self.scorer, row(self.find, self.accept))
        self.scorer.native.hide()

    def rebuild(self, is_on: bool) -> None:
        finder, rows, self._pictures = self._finder, list[Widget](), []
        self.view.native.setVisible(is_on)
        if not is_on:
            return
        with suppress(InputError):
            self._pictures = finder.pictures()
        if finder.has_frames:
            rows.append(row(text("Among"), Chooser(AMONG, finder.uses_frames, self._on_among)))
            rows[0].native.layout().setStretch(1, 4)
        refill(self.among, rows)
        results, image = finder.results(), self._controller.workspace.image
        on_show = [index for index, picture in enumerate(self._pictures) if picture.source.image is image]
        self.pictures.fill(
            [_outcome(picture, results.get(picture.key)) for picture in self._pictures],
            [picture.key not in finder.left_out for picture in self._pictures],
            on_show[0] if len(on_show) == 1 else self.pictures.list.currentRow(),
        )
        self.accept.enabled = finder.can_accept

    def _on_among(self, among_frames: bool) -> None:
        self._finder.among_frames = among_frames
        self._controller.workspace.post(partial(self._controller.choose, self._finder))

    def _on_method(self, method: str) -> None:
        self._finder.method, self.about.value = method, COSEGMENTATION[method]
        self.scorer.native.setVisible(method == SCORED)

    def _on_scorer(self) -> None:
        folder = image_path(self._controller.workspace).parent
        path = self._finder.scorer = ask_to_open(self.view, "Choose a scorer", folder, {"Scorer": ".npz"})
        self.scorer.text = SCORER_TITLE if path is None else f"Scorer: {path.name[:24]}".replace("&", "&&")

    def _on_tick(self, item: QListWidgetItem) -> None:
        key, left_out = self._pictures[self.pictures.list.row(item)].key, self._finder.left_out
        (left_out.discard if item.checkState() == Qt.CheckState.Checked else left_out.add)(key)
        self._was_ticked = True

    def _on_click(self, index: int) -> None:
        """Qt reports a click on a tick as both."""
        was_ticked, self._was_ticked = self._was_ticked, False
        if not was_ticked:
            self._controller.attempt(partial(self._finder.show, self._pictures[index]))


def _doubt(station: Station, doubt: float) -> str:
    return f"{name_of(station)}: " + ("an object vanished" if doubt >= 1 else f"{doubt:.0%} off what was expected")


def _outcome(picture: Picture, found: Found | None) -> str:
    if found is None:
        return picture.name
    gap = "no bound" if found.certificate.relative_gap is None else f"gap {found.certificate.relative_gap:.1%}"
    return f"{picture.name}: {gap if found.inside.any() else 'nothing found'}"
