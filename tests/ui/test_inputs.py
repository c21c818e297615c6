"""Images and gestures that break annotation tools."""

from dataclasses import replace

import dask.array
import numpy as np
import pytest
import zarr
from pictures import BALL, DISCS, LEFT, LEFT_BOX, RIGHT, RIGHT_BOX, VOLUME, ball, dice, photograph

import napari_graphseg as gs
from napari_graphseg.io.project.interactive.segmenting import Solver
from napari_graphseg.ui.layers.axes import Role
from napari_graphseg.ui.layers.own_layers import Use

SPACE, TIME, CHANNEL = Role.SPACE, Role.TIME, Role.CHANNEL


@pytest.mark.parametrize(
    "placement",
    [
        {"scale": (20000, 20000)},
        {"scale": (0.5, 0.6), "translate": (100, -30)},
        {"rotate": 30, "translate": (5, 5)},
        {"scale": (-1, 1), "shear": [0.2]},
        {"affine": [[0, 2, 7], [2, 0, -3], [0, 0, 1]]},
    ],
)
def test_prompts_land_under_the_cursor_and_outputs_overlay_the_image(desk, placement):
    image = desk.open(DISCS, **placement)
    corners = [(16, 10), (16, 38), (44, 38), (44, 10)]
    desk.viewer.add_shapes().add([np.array([image.data_to_world(corner) for corner in corners])], shape_type="polygon")
    desk.viewer.add_points(name="background").add(image.data_to_world((30, 34)))
    desk.do("accept")
    assert dice(desk.objects, LEFT) > 0.8
    assert not desk.objects[30, 34]
    for use in (Use.PREVIEW, Use.OBJECTS, Use.BOXES):
        assert np.allclose(desk.workspace.layer(use).data_to_world((7, 9)), image.data_to_world((7, 9)))


def test_units_are_converted(desk):
    desk.open(DISCS, units="um")
    desk.viewer.add_points(units="nm").add((30_000, 24_000))
    desk.settle()
    assert dice(desk.preview, LEFT) > 0.75


def test_units_are_ignored_where_napari_ignores_them(desk):
    desk.open(DISCS, units="um")
    desk.viewer.add_points([(1, 1)])
    desk.viewer.add_points(units="nm").add((30, 24))
    desk.settle()
    assert desk.controller.answer.request.marks[0].points.tolist() == [[30, 24]]


def test_correcting_the_spacing_moves_every_layer_and_reaches_the_cut(desk):
    image = desk.open(VOLUME)
    desk.box((15, 11, 19), (15, 33, 41))
    desk.do("accept")
    desk.workspace.choose_spacing((2, 0.5, 0.5))
    desk.do("undo")
    assert desk.controller.answer.request.pixels.spacing == (2, 0.5, 0.5)
    assert all(np.array_equal(layer.scale, image.scale) for layer in desk.viewer.layers)
    assert desk.preview[15, 22, 30]


def test_a_2d_layer_over_a_volume_takes_the_slice_on_show(desk):
    desk.open(VOLUME, scale=(2, 1, 1))
    points = desk.viewer.add_points()
    desk.viewer.dims.set_point(0, 24)
    points.add((22, 30))
    desk.viewer.dims.set_point(0, 0)
    desk.settle()
    assert desk.controller.answer.request.marks[0].points.tolist() == [[12, 22, 30]]


@pytest.mark.parametrize(("corners", "axis"), [(((4, 22, 19), (26, 22, 41)), 1), (((26, 11, 30), (4, 33, 30)), 2)])
def test_a_rectangle_applies_in_the_plane_where_it_was_drawn(desk, corners, axis):
    desk.open(VOLUME)
    desk.box(*corners)
    assert desk.controller.answer.depth.axis == axis
    assert dice(desk.preview, BALL) > 0.75


def test_a_polygon_applies_in_the_plane_where_it_was_drawn(desk):
    desk.open(VOLUME)
    outline = [(3, 22, 22), (3, 22, 38), (15, 22, 43), (27, 22, 38), (27, 22, 22), (15, 22, 17)]
    desk.workspace.layer(Use.BOXES).add([np.array(outline)], shape_type="polygon")
    desk.settle()
    assert dice(desk.preview, BALL) > 0.75


def test_a_box_is_clipped_and_ordered(desk):
    desk.open(DISCS[16:, 10:])
    desk.box((28, 28), (-9, -9))
    assert dice(desk.preview, LEFT[16:, 10:]) > 0.8


@pytest.mark.parametrize(
    ("corners", "complaint"), [(((5, 5), (5.2, 5.2)), "too small"), (((-30, -30), (-5, -5)), "outside the image")]
)
def test_a_useless_box_is_named_and_changes_nothing(desk, corners, complaint):
    desk.open(DISCS)
    desk.box(*LEFT_BOX)
    before = desk.preview.copy()
    desk.box(*corners)
    assert complaint in desk.problem
    desk.do("accept")
    assert np.array_equal(desk.objects, before)


def test_a_box_over_the_whole_image(desk):
    desk.open(DISCS[12:48, 6:42])
    desk.box((-3, -3), (40, 40))
    assert dice(desk.preview, LEFT[12:48, 6:42]) > 0.8


def test_a_constant_image_gives_a_result_or_a_message(desk):
    desk.open(np.full((64, 64), 7, np.uint8))
    desk.box(*LEFT_BOX)
    assert desk.preview.any() or "failed" not in desk.problem


@pytest.mark.parametrize("colours", [3, 4])
def test_rgb(desk, colours):
    desk.open(np.dstack([DISCS, photograph(RIGHT), DISCS // 2, np.full_like(DISCS, 255)][:colours]))
    desk.box(*LEFT_BOX)
    assert desk.controller.answer.request.pixels.pixels.shape == (64, 96, 3)
    assert dice(desk.preview, LEFT) > 0.8


def channels(count):
    """Only the second channel shows the left disc."""
    return np.stack([photograph(LEFT if channel == 1 else RIGHT, channel) for channel in range(count)])


@pytest.mark.parametrize("count", [2, 5])
def test_channels_as_separate_layers_are_used_together(desk, count):
    desk.open(channels(count), channel_axis=0)
    desk.box(*LEFT_BOX)
    assert desk.controller.answer.request.pixels.pixels.shape == (64, 96, count)
    assert dice(desk.preview, LEFT) > 0.75


@pytest.mark.parametrize("count", [2, 3, 5])
def test_a_short_axis_is_asked_about(desk, count):
    desk.open(channels(count))
    assert f"length {count}" in desk.problem
    assert len(desk.viewer.layers) == 1
    desk.workspace.choose_roles([CHANNEL, SPACE, SPACE])
    desk.box((0, 16, 10), (0, 44, 38))
    assert all(dice(plane, LEFT) > 0.75 for plane in desk.preview)


def test_a_stack_of_three_slices(desk):
    desk.open(photograph(np.stack([LEFT] * 3)), axis_labels=("z", "y", "x"))
    desk.box((1, 16, 10), (1, 44, 38))
    assert desk.controller.answer.result.shape == (3, 64, 96)
    assert dice(desk.preview[1], LEFT) > 0.75


@pytest.mark.parametrize("metadata", [{"axis_labels": ("Time", "y", "x")}, {"units": ("s", "um", "um")}])
def test_time_is_not_cut_as_depth(desk, metadata):
    desk.open(np.stack([DISCS] * 12), **metadata)
    desk.box((3, 16, 10), (3, 44, 38))
    desk.box((7, 20, 56), (7, 48, 84))
    desk.do("accept")
    desk.do("accept")
    assert np.flatnonzero(desk.objects.any(axis=(1, 2))).tolist() == [3, 7]
    assert dice(desk.objects[3], LEFT) > 0.8
    assert dice(desk.objects[7], RIGHT) > 0.8


def test_time_depth_and_channels_in_imagej_order(desk):
    desk.open(np.broadcast_to(VOLUME[None, :, None], (3, 32, 2, 48, 56)))
    assert "Choose under Axes" in desk.problem
    desk.workspace.choose_roles([TIME, SPACE, CHANNEL, SPACE, SPACE])
    desk.box((2, 15, 1, 11, 19), (2, 15, 1, 33, 41))
    desk.do("accept")
    assert not desk.objects[:2].any()
    assert dice(desk.objects[2, :, 1], BALL) > 0.75


def test_only_the_region_of_a_huge_lazy_volume_is_read(desk):
    read = set()

    def chunk(block_id):
        read.add(block_id)
        return photograph(ball((64,) * 3, (32,) * 3, 9 if block_id == (9, 9, 9) else 0.1))

    volume = dask.array.map_blocks(chunk, chunks=((64,) * 40, (64,) * 11, (64,) * 11), dtype=np.uint8, meta=VOLUME)
    desk.viewer.add_image(volume, contrast_limits=(0, 255))
    desk.settle()
    desk.box((608, 597, 597), (608, 619, 619), settle=False)
    read.clear()
    while desk.controller.answer is None:
        desk.calls.get(timeout=60)()
    assert all(max(abs(index - 9) for index in block) <= 2 for block in read)
    desk.do("accept")
    assert dice(desk.objects[576:640, 576:640, 576:640], ball((64,) * 3, (32,) * 3, 9)) > 0.75


def test_zarr_image_and_labels(desk):
    desk.open(zarr.array(DISCS))
    labels = desk.viewer.add_labels(zarr.array(RIGHT.astype(np.uint8) * 4))
    desk.workspace.assign(labels, Use.OBJECTS)
    desk.box(*LEFT_BOX)
    desk.do("accept")
    assert dice(labels.data[:] == 5, LEFT) > 0.8


def test_a_pyramid_is_cut_at_the_chosen_level(desk):
    image = desk.open([DISCS.repeat(2, 0).repeat(2, 1), DISCS], multiscale=True, scale=(3, 3))
    desk.box((32, 20), (88, 76))
    assert dice(desk.preview[::2, ::2], LEFT) > 0.8
    desk.workspace.choose_image(image, level=1)
    desk.settle()
    assert dice(desk.preview, LEFT) > 0.8
    assert np.allclose(desk.workspace.find(Use.PREVIEW).data_to_world((0, 0)), image.data_to_world((0.5, 0.5)))


def test_past_the_memory_budget_an_outline_is_refused_and_a_box_has_no_bound(desk):
    desk.open(DISCS)
    desk.do("configure", max_megavoxels=0.001)
    desk.workspace.layer(Use.BOXES).add([np.array([(2, 2), (60, 90)])], shape_type="ellipse")
    desk.settle()
    assert "megavoxels" in desk.problem
    assert not desk.preview.any()
    desk.do("clear")
    desk.box((2, 2), (60, 50))
    assert desk.preview.any() and desk.controller.status.result.verdict.startswith("no bound")
    desk.do("show_uncertainty")
    assert "no uncertainty" in desk.problem and desk.controller.answer is not None


def solve_without_delivering(desk):
    """Let a solve end, and return what it had to say to the main thread."""
    desk.box(*LEFT_BOX, settle=False)
    held = []
    desk.controller.worker._jobs.put(lambda: desk.calls.put(None))
    while call := desk.calls.get(timeout=60):
        held.append(call)
    assert held
    return held


@pytest.mark.parametrize("use", [None, Use.BOXES])
def test_a_result_is_dropped_if_its_layer_was_removed(desk, use):
    image = desk.open(DISCS)
    preview = desk.preview
    held = solve_without_delivering(desk)
    desk.viewer.layers.remove(image if use is None else desk.workspace.find(use))
    for call in held:
        call()
    assert not preview.any()
    desk.settle()
    assert desk.controller.answer is None


def test_a_result_is_dropped_if_a_setting_changed(desk):
    desk.open(DISCS)
    held = solve_without_delivering(desk)
    desk.controller.configure(smoothness=20.0)
    for call in held:
        call()
    assert not desk.preview.any()
    desk.settle()
    assert desk.controller.status.result.energy == gs.segment(DISCS, [gs.Box((16, 10), (45, 39))], smoothness=20).energy


def test_no_cache_outlives_the_images_data(desk):
    image = desk.open(DISCS)
    desk.box(*LEFT_BOX)
    smaller = ball(DISCS.shape, (30, 24), 12, spacing=(1, 1.7))
    image.data = photograph(smaller)
    desk.settle()
    assert dice(desk.preview, smaller) > 0.8


def test_stopping_keeps_the_prompts(desk):
    desk.open(DISCS)
    desk.box(*RIGHT_BOX, settle=False)
    desk.do("cancel")
    assert "Stopped" in desk.controller.status.message
    assert not desk.preview.any()
    desk.do("accept")
    assert dice(desk.objects, RIGHT) > 0.8


def test_removed_layers_come_back_when_needed(desk):
    image = desk.open(DISCS)
    desk.box(*LEFT_BOX)
    desk.do("accept")
    for layer in [layer for layer in desk.viewer.layers if layer is not image]:
        desk.viewer.layers.remove(layer)
    desk.box(*RIGHT_BOX)
    desk.do("accept")
    assert dice(desk.objects == 1, LEFT) > 0.8 and dice(desk.objects == 2, RIGHT) > 0.8


def test_a_loose_bound_is_tightened_and_a_better_mask_only_offered(desk, monkeypatch):
    solve = Solver.answer

    def loosely(solver, request, monitor):
        answer = solve(solver, request, monitor)
        best = answer.result
        worse = replace(best.with_labels(best.region_labels * 0, best.energy + 9), lower_bound=best.energy - 9)
        tight = replace(worse, lower_bound=best.energy, better=best)
        return replace(answer, result=replace(worse, prover=lambda *_: tight))

    monkeypatch.setattr(Solver, "answer", loosely)
    desk.open(DISCS)
    desk.box(*LEFT_BOX)
    assert desk.controller.status.result.gap == 9
    assert [reading.energy - reading.lower_bound for reading in desk.controller.status.course] == [18, 9]
    assert not desk.preview.any()
    desk.do("take_better")
    assert dice(desk.preview, LEFT) > 0.8


def test_the_channels_of_two_pictures_are_not_mixed(desk):
    desk.open(channels(2), channel_axis=0)
    second = desk.open(channels(3), channel_axis=0)
    assert desk.workspace.source().layers == tuple(second)


def test_huge_labels_stay_out_of_the_3d_view(desk):
    desk.open(
        [dask.array.zeros((side,) * 3, dtype=np.uint8, chunks=2048) for side in (8192, 64)], contrast_limits=(0, 1)
    )
    desk.viewer.dims.ndisplay = 3
    desk.settle()
    assert "Go back to 2D" in desk.problem
    assert not desk.workspace.find(Use.PREVIEW).visible
    desk.viewer.dims.ndisplay = 2
    desk.settle()
    assert desk.problem is None
    assert desk.workspace.find(Use.PREVIEW).visible
