"""Other objects are read where needed, and once."""

import numpy as np
import pytest
from scenes import Recording, ball, box_around, photograph

import napari_graphseg as gs
from napari_graphseg.settings import METHODS


@pytest.mark.parametrize("shape", [(90, 120), (30, 36, 40)])
@pytest.mark.parametrize(
    "settings", [{"max_megavoxels": 0.004}, {"one_piece": True}, *({"method": method} for method in METHODS)], ids=str
)
def test_a_result_keeps_its_energy_once_it_is_written_among_the_other_objects(shape, settings):
    truth, labels = ball(shape, np.array(shape) // 2, 0.35 * shape[0]), np.zeros(shape, np.uint8)
    labels[..., : shape[-1] // 2 - 6] = 1
    result = gs.segment(photograph(truth), [gs.Occupied(labels), box_around(truth)], **settings)
    trespassing = result.mask | (truth & (labels != 0))
    labels[:] = 2 * result.mask
    assert result.mask.any() and result.evaluate(result.mask) == result.energy < np.inf
    assert result.evaluate(trespassing) == np.inf


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "marks",
    [
        [gs.Seeds([(9, 9, 9), (2990, 2990, 2990)])],
        [gs.Seeds([(9, 9, 9)], 1), gs.Seeds([(2990, 2990, 2990)], 2)],
        [gs.Connect((9, 9, 9), (2990, 2990, 2990))],
        [gs.Box((0, 0, 0), (20, 20, 20)), gs.Seeds([(9, 9, 9), (2990, 2990, 2990)])],
        [gs.Star([(9, 9, 9), (2990, 2990, 2990)]), gs.Template(np.ones((5, 5, 5)))],
    ],
)
def test_seeds_far_apart_in_a_huge_volume_are_refused_unread(marks, method):
    image, labels = (Recording((3000,) * 3, np.zeros((4, 4, 4), np.uint8), (0, 0, 0)) for _ in range(2))
    with pytest.raises(gs.InputError, match="more than the limit"):
        gs.segment(image, [gs.Occupied(labels), *marks], method=method)
    assert image.voxels_read == 0 and labels.voxels_read < 10
