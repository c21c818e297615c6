"""What a long session must let go of."""

import gc
import weakref

from pictures import DISCS, LEFT_BOX

from napari_graphseg.io.project.storage import history


def alive(references):
    gc.collect()
    return [type(found).__name__ for reference in references if (found := reference()) is not None]


def test_accepted_results_are_released(desk):
    desk.open(DISCS)
    results = []
    for _ in range(3):
        desk.box(*LEFT_BOX)
        results.append(weakref.ref(desk.controller.answer.result))
        desk.do("accept")
        desk.do(desk.project.delete, desk.workspace.example)
    assert not alive(results[:-1])  # The last is kept, in case its acceptance is undone.


def test_old_undo_steps_are_released(monkeypatch, new_desk):
    monkeypatch.setattr(history, "UNDO_STEPS", 2)
    desk = new_desk()
    desk.open(DISCS)
    desk.box(*LEFT_BOX)
    mark = weakref.ref(desk.controller.marks[0])
    desk.do("accept")
    desk.accept_boxes(((2, 2), (9, 9)), ((12, 2), (19, 9)))
    assert not alive([mark])


def test_a_removed_image_is_released_with_its_segmenter_and_layers(desk):
    desk.open(DISCS.copy())
    desk.accept_boxes(LEFT_BOX)
    desk.box((2, 2), (9, 9))
    held = [
        weakref.ref(x) for x in (*desk.viewer.layers, desk.viewer.layers[0].data, desk.controller.solver._segmenter[1])
    ]
    desk.viewer.layers.clear()
    desk.open(DISCS)  # Until then, napari remembers the layer that was selected last.
    assert not alive(held)
