"""Whatever the order of gestures, nothing raises and no accepted voxel is lost."""

import numpy as np
import pytest
from pictures import BRANCH, DISCS, FORKED, TRUNK, VOLUME

from napari_graphseg.ui.own_layers import TASK_OF, Use, made_for
from napari_graphseg.ui.series_controller import SeriesController
from napari_graphseg.ui.tools import Tool


@pytest.mark.parametrize("seed", range(2))
def test_random_walk(desk, seed):
    random = np.random.default_rng(seed)
    image, viewer, controller = desk.open(VOLUME[::2, ::2, ::2]), desk.viewer, desk.controller

    tools = [tool for tool in Tool if TASK_OF[tool.value.use] is controller.task]

    def place():
        return random.integers(-1, image.data.shape)

    def box():
        first = place()
        desk.box(first, first + random.permutation([0, 8, -8]), settle=False)

    def delete():
        layer = desk.workspace.layer([Use.BOXES, Use.OBJECT_CLICKS][random.integers(2)])
        layer.remove(list(range(len(layer.data)))[:1])

    def remove_layer():
        if layers := [layer for layer in viewer.layers if made_for(layer) not in (None, Use.OBJECTS)]:
            viewer.layers.remove(layers[random.integers(len(layers))])

    gestures = [
        *[box, controller.accept, desk.settle] * 2,
        lambda: desk.workspace.layer(Use.OBJECT_CLICKS).add(place()),
        lambda: desk.workspace.layer(Use.BACKGROUND_CLICKS).add(place()),
        lambda: desk.workspace.layer(Use.STROKES).paint(place().clip(0), int(random.integers(3))),
        lambda: desk.workspace.layer(Use.PREVIEW).paint(place().clip(0), int(random.integers(2))),
        lambda: controller.tools.choose(tools[random.integers(len(tools))]),
        lambda: controller.set_depth(2, 12),
        lambda: controller.choose(several=not controller.options.several),
        controller.look,
        lambda: setattr(viewer.dims, "ndisplay", int(random.integers(2, 4))),
        lambda: setattr(image, "scale", random.uniform(1, 2, 3)),
        *(delete, remove_layer, viewer.dims.roll, controller.undo, controller.clear, controller.cancel),
    ]
    accepted, ever_accepted = np.zeros(image.data.shape, int), False
    for _ in range(120):
        gesture = gestures[random.integers(len(gestures))]
        gesture()
        if gesture == controller.accept:
            desk.settle()
        if desk.workspace.objects is not None:
            assert gesture == controller.undo or np.array_equal(desk.objects[accepted > 0], accepted[accepted > 0])
            accepted, ever_accepted = desk.objects.copy(), ever_accepted or desk.objects.any()
    assert ever_accepted
    desk.settle()
    assert np.array_equal(controller.keeper.ledger.project.labels(), desk.objects)


@pytest.mark.parametrize("seed", range(1))
def test_random_series(desk, seed):
    random = np.random.default_rng(seed)
    image = desk.open(np.stack([DISCS[::2, ::2]] * 4), axis_labels=("t", "y", "x"))
    viewer, controller, series = desk.viewer, desk.controller, desk.join(SeriesController).controller
    desk.accept_boxes(((1, 8, 5), (1, 22, 19)))
    first = desk.objects[1] == 1
    controller.log.forget()

    def remove_layer():
        if layers := [x for x in viewer.layers if x is not image and made_for(x) is not Use.OBJECTS]:
            viewer.layers.remove(layers[random.integers(len(layers))])

    gestures = [
        *[series.follow, desk.settle, lambda: desk.calls.empty() or desk.calls.get()()] * 3,
        *(series.stop, series.undo, series.next_doubt, series.find, series.accept, remove_layer, viewer.dims.roll),
        *(controller.accept, controller.clear, controller.next_reading, controller.take_shape),
        *(controller.lookalikes.skip, controller.lookalikes.accept_all),
        *[lambda: controller.attempt(controller.find_more)] * 2,
        lambda: desk.workspace.layer(Use.OBJECT_CLICKS).add((random.integers(4), 17, 35)),
        lambda: viewer.dims.set_current_step(0, random.integers(4)),
        lambda: setattr(viewer.dims, "ndisplay", int(random.integers(2, 4))),
        lambda: setattr(image, "scale", random.uniform(1, 1.5, 3)),
    ]
    for _ in range(70):
        gestures[random.integers(len(gestures))]()
        assert np.array_equal(desk.objects[1] == 1, first)
    desk.settle()
    assert np.array_equal(controller.keeper.ledger.project.labels(), desk.objects)


@pytest.mark.parametrize("seed", range(2))
def test_random_tracing(tracer, seed):
    random = np.random.default_rng(seed)
    image, viewer, controller, workspace = tracer.open(FORKED), tracer.viewer, tracer.controller, tracer.workspace

    def click(use):
        places = np.argwhere(TRUNK | BRANCH)
        workspace.layer(use).add(places[random.integers(len(places))] + random.integers(-4, 5, 2))

    def remove_layer():
        if layers := [layer for layer in viewer.layers if made_for(layer) not in (None, Use.OBJECTS)]:
            viewer.layers.remove(layers[random.integers(len(layers))])

    gestures = [
        *[lambda: click(Use.TRACE_CLICKS), tracer.settle] * 5,
        *[lambda: click(Use.MEND_CLICKS), controller.accept] * 2,
        lambda: workspace.layer(Use.TRACE_CLICKS).remove([0][: len(workspace.layer(Use.TRACE_CLICKS).data)]),
        lambda: setattr(image, "scale", random.uniform(1, 2, 2)),
        lambda: workspace.choose_image(image),
        *(remove_layer, controller.undo, controller.clear, controller.cancel),
    ]
    seen = 0
    for _ in range(90):
        gestures[random.integers(len(gestures))]()
        for tree in controller.trees:
            assert (tree.parents < np.arange(len(tree.parents))).all() and (tree.parents[1:] >= 0).all()
            seen += 1
    assert seen
