"""Star shapes, several objects at once, and uncertainty."""

import numpy as np
from pictures import BALL, DISCS, LEFT, LEFT_BOX, RIGHT, dice, photograph
from scenes import ball

import napari_graphseg as gs
from napari_graphseg.ui.layers.own_layers import RING, Use

FIRST, SECOND = ball((64, 96), (32, 36), 12), ball((64, 96), (32, 58), 12)
TOUCHING = photograph(FIRST | SECOND)


def test_a_star_centre_gives_what_a_script_does(desk):
    desk.open(DISCS)
    desk.box(*LEFT_BOX)
    desk.click((30, 29), label=0)
    desk.add("star centres", (30, 24))
    assert desk.preview[30, 24] and not desk.preview[30, 29:].any()
    desk.do("choose", geodesic=True)
    prompts = [gs.Box((16, 10), (45, 39)), gs.Seeds([(30, 29)], 0), gs.Star([(30, 24)], geodesic=True)]
    assert desk.controller.status.result.energy == gs.segment(DISCS, prompts).energy


def test_a_box_and_a_click_are_two_objects_and_one_undo_step(desk):
    desk.open(DISCS)
    desk.do("choose", several=True)
    desk.box(*LEFT_BOX)
    desk.click((34, 70))
    assert dice(desk.preview == 1, LEFT) > 0.8 and dice(desk.preview == 2, RIGHT) > 0.75
    shown = desk.preview.copy()
    desk.do("accept")
    assert np.array_equal(desk.objects, shown) and "objects 1 to 2" in desk.controller.status.message
    desk.do("undo")
    assert not desk.objects.any() and np.array_equal(desk.preview, shown)
    desk.do("accept")
    desk.do("undo")
    assert not desk.objects.any()


def test_two_clicks_part_what_one_box_holds(desk):
    desk.open(TOUCHING)
    desk.do("choose", several=True)
    desk.box((18, 22), (46, 72))
    desk.click((32, 36))
    assert desk.preview.max() == 1
    desk.click((32, 58))
    assert dice(desk.preview == 1, FIRST) > 0.7 and dice(desk.preview == 2, SECOND) > 0.7
    desk.workspace.find(Use.PREVIEW).paint((5, 5), 2)
    desk.do("accept")
    assert desk.objects[5, 5] == desk.objects[32, 58] == 2


def test_the_look_key_tours_the_doubtful_places_until_the_next_prompt(desk):
    noisy = BALL + np.random.default_rng(0).normal(0, 0.7, BALL.shape)
    desk.open(noisy, scale=(2, 1, 1), translate=(10, 0, 5))
    desk.box((15, 11, 19), (15, 33, 41), settle=False)
    desk.do("show_uncertainty")
    places, layer = desk.controller.answer.result.doubt().places, desk.workspace.find(Use.UNCERTAINTY)
    for z, y, x in places[:2]:
        assert desk.viewer.dims.point[0] == 10 + 2 * z
        assert desk.viewer.scene.camera.center[1:] == (y, x + 5)
        assert 0 < layer.data[z, y, x] <= 100 and set(np.nonzero(layer.data == RING)[0]) == {z}
        desk.do("show_uncertainty")
    desk.click((15, 22, 30))
    assert not layer.data.any()
