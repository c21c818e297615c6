"""What the annotator is working on: the project, the task, the class, the selection and the plugin's layers."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from napari.components import ViewerModel
from napari.layers import Layer
from psygnal import Signal

from ..errors import InputError
from ..io.project import Change, Project
from ..io.project.interactive.prompt_kinds import SEGMENT
from .layer_roles import LayerRoles
from .layers.own_layers import (
    Use,
    add_layer,
    build_layer,
)
from .layers.preview import Preview
from .long_actions import LongActions
from .open_projects import OpenProjects
from .sync.changes import is_sweeping
from .sync.project_layers import ProjectLayers
from .sync.prompts import PromptSync
from .worker import Post

T = TypeVar("T")


class Work(LayerRoles):
    """The part of the `Workspace` that takes the chosen image as given. `post` hands calls to the main thread.

    Attributes:
        task: whose prompts the preview answers: "segment" or "trace".
        label_set, label_class: the number of the set that new objects go to, and the value of their class.
        selection: the ids of the selected objects. `example` is the one that was selected or accepted last.
        news: what was last done or found that the annotator did not ask for, or cannot see.
        undo_first: takes back and names a step that is in no project, if that is the latest.
    """

    changed = Signal()  # When the image, the task or the label set is another, and the layers have settled.
    made = Signal(object)  # One of the plugin's layers for prompts.
    edited = Signal(object)  # A `Change` of the project, or None if that is another.
    noted = Signal()  # When the news, the offer, the class, the set or the selection may differ.
    refused = Signal(InputError)

    def __init__(self, viewer: ViewerModel, post: Post) -> None:
        super().__init__(viewer)
        self.post = post
        self.task, self.label_set, self.label_class = SEGMENT, 0, 0
        self.selection: tuple[int, ...] = ()
        self.example: int | None = None
        self.news = ""
        self.undo_first: Callable[[], str | None] = lambda: None
        self.projects = OpenProjects(viewer, post, self.announce)
        self.prompts = PromptSync(viewer, lambda: (self.project, self.source()), self.layer)
        self.prompts.drawn.connect(self.choose_task)
        self.prompts.refused.connect(self.refused.emit)
        self.long_actions = LongActions(post, self.prompts)
        self._previews: dict[Use, Preview] = {}
        self._heard: Project | None = None

    # The project

    @property
    def shown(self) -> ProjectLayers | None:
        return self.projects.by_image.get(self.image)

    @property
    def project(self) -> Project:
        """Up to date with the layers. Raises `InputError` if there is no image, or its axes are not known."""
        return self.project_layers().project

    def project_layers(self, everything: bool = False) -> ProjectLayers:
        """With `everything`, also what a script wrote to a large layer unseen is in the project."""
        self._settle_if_needed()
        self.source()
        if (shown := self.shown) is None:
            raise InputError("The image cannot be read. Open another.")
        shown.flush(everything)
        return shown

    def do(self, action: Callable[[], object]) -> None:
        """Run an action of the annotator's in its turn, which is after any acceptance or long action under way."""
        self.prompts.in_turn(partial(self.prompts.attempt, action))

    def command(self, name: str, command: Callable[[Project], T], then: Callable[[T], object], is_long: bool) -> None:
        """Make a command, and give its result to `then`.

        One that `is_long` is made on another thread, and so must use nothing but the project that it is given.
        It gets `name` in the history.
        """
        if is_long:
            self.long_actions.stage(self.project, name, command, then)
            self.noted.emit()
        else:
            then(command(self.project))

    def after_comparing(self, action: Callable[[], object]) -> None:
        """Run an action that needs all that the layers hold, once large ones have been searched for unseen writes."""

        def steps(shown: ProjectLayers) -> Iterator[object]:
            for _ in shown.compare():
                yield None
                if self.long_actions.is_finishing:
                    raise InputError("The image or its layers were changed meanwhile, so that was not done. Try again.")
            shown.is_compared = True
            try:
                action()
            finally:
                shown.is_compared = False

        if self.shown is None:
            action()
        else:
            self.long_actions.in_turns(steps(self.shown))

    def undo(self) -> None:
        if (name := self.undo_first()) is not None:
            self.announce(f"Undid: {name}.")
        else:
            self.long_actions.in_turns(self._revert("Undid", self.project.history.undo))

    def redo(self) -> None:
        self.long_actions.in_turns(self._revert("Redid", self.project.history.redo))

    def announce(self, words: str) -> None:
        self.news = words
        self.noted.emit()

    # The choices

    def choose_task(self, task: str) -> None:
        if task != self.task:
            self.task = task
            if (preview := self.find(Use.PREVIEW)) is not None:
                preview.editable = task == SEGMENT
            self.changed.emit()

    def choose_class(self, value: int) -> None:
        """For new objects, which go to the label set of the class's latest object.

        The first of a class goes to the lowest set, unless the present one was chosen for it.
        """
        project, before = self.project, self.label_class
        self.label_class = self.project_layers().label_class = project.find_class(value)
        label_set = self.label_set
        if value and len(project.label_sets) > 1:
            if (latest := project.latest_of_class(value)) is not None:
                label_set = project.set_of(latest) or 0
            elif before and (former := project.latest_of_class(before)) and project.set_of(former) == label_set:
                label_set = 0
        self.choose_label_set(label_set)

    def choose_label_set(self, label_set: int) -> None:
        before, self.label_set = self.label_set, self.project.find_set(label_set)
        self.noted.emit()
        if before != self.label_set:
            self.changed.emit()

    def select(self, ids: Iterable[int]) -> None:
        """The last becomes the example, and the label that napari's brush paints."""
        self.selection = tuple(dict.fromkeys(ids))
        if self.selection:
            self.choose_example(self.selection[-1])
        self.noted.emit()

    def choose_example(self, id: int) -> None:
        self.example, shown = id, self.project_layers()
        if (label_set := shown.project.set_of(id)) is not None:
            shown.layer(label_set).selected_label = id

    # The plugin's layers

    def layer(self, use: Use) -> Layer:
        """The plugin's layer for `use`, which is made if there is none. That for objects is the chosen set's."""
        if use is Use.OBJECTS:
            return self.project_layers().layer(self.label_set)
        if (layer := self.find(use)) is None:
            layer = build_layer(use, self.source())
            self.uses[layer] = use
            if use in (Use.PREVIEW, Use.UNCERTAINTY, Use.PROPOSALS):
                self._previews[use] = Preview(layer)
            if use not in (Use.UNCERTAINTY, Use.PROPOSALS):
                self.prompts.watch(layer, use)
            self.made.emit(add_layer(layer, self.viewer))
        return layer

    def preview(self, use: Use = Use.PREVIEW) -> Preview:
        self.layer(use)
        return self._previews[use]

    def clear_preview(self, use: Use = Use.PREVIEW) -> None:
        if self.find(use) is not None:
            self._previews[use].clear()

    def _settle_if_needed(self) -> None:
        """Catch up with what was done to the viewer's layers."""
        raise NotImplementedError

    def _revert(self, verb: str, begin: Callable[..., tuple[str, Iterator[float]]]) -> Iterator[float]:
        name, parts = begin(in_parts=True)
        yield from parts
        self.announce(f"{verb}: {name}.")

    def _hear(self, project: Project | None) -> None:
        if self._heard is not None and self._on_change in self._heard.listeners:
            self._heard.listeners.remove(self._on_change)
        self._heard = project
        if project is not None:
            project.listeners.append(self._on_change)

    def _on_change(self, change: Change | None) -> None:
        if (project := self._heard) is None or self.shown is None:
            return
        if change is not None and (change.ids or change.touches("marks/") or change.touches("proposals/")):
            self.news = ""
        if self.selection:
            present = project.ids() if is_sweeping(change) else project
            unchanged = set() if change is None or change.is_foreign else set(self.selection) - change.ids
            self.selection = tuple(id for id in self.selection if id in unchanged or id in present)
        self.label_set = min(self.label_set, len(project.label_sets) - 1)
        if all(known.value != self.label_class for known in project.classes):
            self.label_class = 0
        self.shown.label_class = self.label_class
        self.prompts.show(project, change)
        self.edited.emit(change)
        self.noted.emit()
