"""Whatever the order of gestures, nothing raises and no accepted voxel is lost."""

import numpy as np
import pytest
from pictures import VOLUME

from napari_graphseg.ui.own_layers import Use, made_for
from napari_graphseg.ui.tools import Tool


@pytest.mark.parametrize("seed", range(3))
def test_random_walk(desk, seed):
    random = np.random.default_rng(seed)
    image, viewer, controller = desk.open(VOLUME[::2, ::2, ::2]), desk.viewer, desk.controller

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
        lambda: controller.tools.choose(list(Tool)[random.integers(len(Tool))]),
        lambda: controller.set_depth(2, 12),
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
            accepted, ever_accepted = desk.objects.copy(), True
    assert ever_accepted
