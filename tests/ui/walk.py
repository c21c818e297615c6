"""Random gestures in all four widgets, with a check after each that no accepted object is lost."""

import numpy as np
from pictures import BRANCH, DISCS, FORKED, TRUNK, VOLUME

from napari_graphseg.io.project import Project
from napari_graphseg.ui.keeping import autosaves
from napari_graphseg.ui.layers.own_layers import TASK_OF, Task, Use, made_for
from napari_graphseg.ui.marking.tools import Tool

# An image, its axes, and the corners of a box around an object.
SCENES = {
    "volume": (VOLUME[::2, ::2, ::2], "zyx", ((7, 5, 9), (7, 17, 21))),
    "time-lapse": (np.stack([DISCS[::2, ::2]] * 4), "tyx", ((1, 8, 5), (1, 22, 19))),
    "filament": (FORKED, "yx", ((34, 4), (46, 30))),
}


class Walk:
    """`room` has a `viewer`, and can `open` and `close` a task's controller, `settle`, and `tick` one event on."""

    def __init__(self, room, scene, seed):
        self.room, self.viewer, self.random = room, room.viewer, np.random.default_rng(seed)
        data, axes, corners = SCENES[scene]
        self.image = self.viewer.add_image(data, axis_labels=tuple(axes))
        self.targets = np.argwhere(TRUNK | BRANCH if scene == "filament" else data > 120)
        self.controllers = {task: room.open(task) for task in reversed(Task)}
        room.settle()
        self.box(*corners)
        self.segment.accept()
        room.settle()
        self.segment.log.forget()
        self.first = self.objects != 0  # No undo reaches this object.
        self.trail, self.most_objects = [], 0
        assert self.first.any()

    segment = property(lambda self: self.controllers[Task.SEGMENT])
    trace = property(lambda self: self.controllers[Task.TRACE])
    series = property(lambda self: self.controllers[Task.SERIES])
    workspace = property(lambda self: self.segment.workspace)
    objects = property(lambda self: np.array(self.workspace.ensure_objects().layer.data))

    def go(self, steps):
        gestures = [self.draw, self.click_filament, self.accept, self.wait] * 3
        gestures += [self.move, self.delete, self.undo, self.remove_layer, self.turn_view, self.reopen_widget]
        gestures += [self.paint, self.change_mind, self.propose, self.work_on_series, self.lose_objects]
        for _ in range(steps):
            gesture, before, origins = self.pick(*gestures), self.objects, self.segment.keeper.ensure_ledger().origins()
            may_replace = origins or self.series.follower.is_running or self.segment.log.reopened
            self.trail.append(gesture.__name__)
            gesture()
            after = self.objects
            assert (after[self.first] == 1).all()
            assert gesture == self.undo or may_replace or np.array_equal(after[before != 0], before[before != 0])
            for tree in self.trace.trees:
                assert (tree.parents < np.arange(len(tree.parents))).all() and (tree.parents[1:] >= 0).all()
            self.most_objects = max(self.most_objects, len(np.unique(after)) - 1)
        self.room.settle()
        assert np.array_equal(self.saved(), self.objects)

    def saved(self):
        with Project(self.segment.keeper.path) as project:
            return np.asarray(project.labels())

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def place(self):
        """Mostly on or near an object, and now and then outside the image."""
        if self.random.random() < 0.2:
            return self.random.integers(-1, self.image.data.shape)
        return self.pick(*self.targets[:: len(self.targets) // 50]) + self.random.integers(-1, 2, self.image.ndim)

    def box(self, first, second):
        across = np.arange(len(first)) == np.flatnonzero(np.subtract(first, second))[-1]
        corners = np.array([first, np.where(across, second, first), second, np.where(across, first, second)], float)
        self.workspace.layer(Use.BOXES).add([corners], shape_type="rectangle")

    def prompts(self):
        layers = map(self.workspace.find, (Use.BOXES, Use.OBJECT_CLICKS, Use.BACKGROUND_CLICKS, Use.TRACE_CLICKS))
        return self.pick(*[layer for layer in layers if layer is not None and len(layer.data)] or [None])

    def draw(self):
        place, use = self.place(), self.pick(Use.BOXES, Use.BOXES, Use.OBJECT_CLICKS, Use.BACKGROUND_CLICKS)
        if use is Use.BOXES:
            reach = 6 * np.isin(np.arange(len(place)), self.viewer.dims.displayed[-2:])
            self.box(place - reach, place + reach)
        else:
            self.workspace.layer(use).add(place)

    def click_filament(self):
        self.workspace.layer(self.pick(*[Use.TRACE_CLICKS] * 3, Use.MEND_CLICKS)).add(self.place())

    def paint(self):
        self.workspace.layer(self.pick(Use.STROKES, Use.PREVIEW)).paint(self.place().clip(0), self.pick(0, 1, 2))

    def move(self):
        if (layer := self.prompts()) is not None and self.viewer.dims.ndisplay == 2:  # napari drags nothing in 3D.
            shift = self.random.integers(-3, 4, layer.ndim)
            layer.data = [item + shift * (index == 0) for index, item in enumerate(layer.data)]

    def delete(self):
        if (layer := self.prompts()) is not None:
            layer.remove([0])

    def accept(self):
        self.pick(self.segment, self.segment, self.trace).accept()
        self.pick(self.room.settle, self.room.settle, self.room.tick)()

    def wait(self):
        self.pick(self.room.settle, self.room.tick)()

    def undo(self):
        self.pick(*self.controllers.values()).undo()

    def remove_layer(self):
        if layers := [x for x in self.viewer.layers if x is not self.image and made_for(x) is not Use.OBJECTS]:
            self.viewer.layers.remove(self.pick(*layers))

    def lose_objects(self):
        """Remove the objects layer by mistake, and recover it from the autosave."""
        path, before = self.segment.keeper.path, self.objects
        self.viewer.layers.remove(self.workspace.objects.layer)
        self.room.settle()
        self.segment.keeper.ensure_ledger()
        self.room.settle()
        assert self.segment.keeper.offer.path == path and autosaves.is_autosave(path)
        self.segment.keeper.take_offer()
        assert np.array_equal(self.objects, before)

    def turn_view(self):
        dims = self.viewer.dims
        self.pick(
            dims.roll,
            lambda: setattr(dims, "ndisplay", 5 - dims.ndisplay),
            lambda: dims.set_current_step(0, self.random.integers(4)),
            lambda: setattr(self.image, "scale", self.random.uniform(1, 2, self.image.ndim)),
        )()

    def reopen_widget(self):
        """Close one widget or all of them, in the middle of a solve."""
        self.pick(self.draw, self.click_filament, self.series.follow, self.propose)()
        tasks = self.pick(list(Task), *([task] for task in Task))
        for task in tasks:
            self.room.close(self.controllers[task])
        self.room.tick()
        self.controllers |= {task: self.room.open(task) for task in tasks}

    def change_mind(self):
        segment, loop = self.segment, self.pick(self.segment, self.trace)
        self.pick(
            *(loop.clear, loop.cancel, segment.look),
            lambda: loop.tools.choose(self.pick(*(tool for tool in Tool if TASK_OF[tool.value.use] is loop.task))),
            lambda: segment.set_depth(2, 12),
            lambda: segment.choose(several=not segment.options.several),
            lambda: self.workspace.choose_image(self.image),
        )()

    def propose(self):
        segment = self.segment
        if self.pick(True, False):
            segment.clear()
            segment.attempt(segment.find_more)
            self.wait()
        lookalikes = segment.lookalikes
        segment.attempt(self.pick(segment.next_reading, segment.take_shape, lookalikes.skip, lookalikes.accept_all))

    def work_on_series(self):
        series = self.series
        self.pick(series.follow, series.follow, series.stop, series.next_doubt, series.find, series.accept)()
