import dataclasses
import io

import numpy as np
import pytest
from scenes import Recording, ball, box_around, dice, photograph

import napari_graphseg as gs
from napari_graphseg import native
from napari_graphseg.learned.network import UNet
from napari_graphseg.learning import examples, kinds, learner
from napari_graphseg.learning.masks import mask_gradient
from napari_graphseg.learning.model import FORMAT_KEY


@pytest.fixture(scope="module", autouse=True)
def short_lessons():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kinds, "LESSONS", {2: 4, 3: 4})
        for name, task in learner.TASKS.items():
            patch.setitem(learner.TASKS, name, dataclasses.replace(task, lessons_in_all={2: 90, 3: 4}))
        yield


def rings(seed):
    """Discs with a dim core, which the labels leave out and the shipped network does not."""
    rng, labels, light = np.random.default_rng(seed), np.zeros((110, 110), int), np.zeros((110, 110))
    for label, centre in enumerate([(30, 30), (30, 80), (80, 30), (80, 80)], 1):
        radius = rng.uniform(13, 17)
        disc, core = (ball(labels.shape, centre, share * radius) for share in (1, 0.55))
        labels[disc & ~core], light[disc], light[core] = label, 1, 0.75
    return photograph(light, seed=seed), labels


@pytest.fixture(scope="module")
def model(short_lessons):
    return gs.learn([gs.Example(*rings(0))])


@pytest.mark.parametrize("shape", [(8, 36), (4, 8, 12), (40, 24)])
def test_gradients_match_finite_differences(shape):
    rng, ndim, arrays = np.random.default_rng(0), len(shape), {}
    for prefix, inputs, width, outputs in ("", 3, 5, 2), ("inner.", 5, 7, 5):
        layers = {"down": (width, inputs, 2), "before.0": (width, width, 3), "after.0": (width, width, 3)}
        for name, (first, second, size) in {**layers, "up": (width, outputs, 2)}.items():
            weight = rng.normal(size=(first, second, *[size] * ndim))
            arrays[f"{prefix}{name}.weight"] = weight / np.sqrt(weight[0].size)
            arrays[f"{prefix}{name}.bias"] = rng.normal(0, 0.3, second if name == "up" else first)
    x, slope = (rng.standard_normal((channels, *shape), np.float32) for channels in (3, 2))
    network, tape, gradients = UNet(arrays), [], {}
    network(x, tape)
    network.backward(slope, tape, gradients)
    assert not tape
    for name, array in arrays.items():
        step = 1e-4 * np.sign(gradients[name]) * rng.uniform(0, 1, array.shape)
        above, below = (UNet({**arrays, name: array + sign * step})(x).astype(float) for sign in (1, -1))
        assert ((above - below) * slope).sum() / 2 == pytest.approx((gradients[name] * step).sum(), rel=0.03), name


def test_the_gradient_of_the_masks_loss_matches_finite_differences():
    rng = np.random.default_rng(0)
    logits, step, is_counted = rng.normal(size=50), 1e-5 * rng.normal(size=50), rng.random(50) < 0.8
    truth = rng.random(50) * is_counted

    def loss(logits):
        chances, entropy = is_counted / (1 + np.exp(-logits)), is_counted * (np.logaddexp(0, logits) - truth * logits)
        soft_dice = (2 * chances @ truth + 1) / (chances.sum() + truth.sum() + 1)
        return 0.5 * entropy.sum() / (truth.sum() + 0.08 * truth.size) - soft_dice

    expected = (loss(logits + step) - loss(logits - step)) / 2
    assert mask_gradient(logits, truth, is_counted) @ step == pytest.approx(expected, rel=1e-4)


def test_a_model_helps_on_the_next_image(model):
    image, labels = rings(1)
    before, after = (gs.segment(image, [box_around(labels == 2)], model=own).mask for own in (None, model))
    assert dice(after, labels == 2) > dice(before, labels == 2) + 0.05
    assert model.is_in_use
    assert "masks from 4 objects" in str(model)


def test_earlier_solves_do_not_change_which_network_answers(model):
    image, labels = rings(1)
    noise = np.random.default_rng(0).normal(size=(110, 200))
    wide, inside, outside = (
        np.hstack([image, image[:, -20:], noise]),
        [box_around(labels == 1)],
        [gs.Box((30, 220), (70, 260))],
    )
    segmenter = gs.Segmenter(wide, model=model)
    for prompts, used in (inside, model), (outside, None), (inside, model):
        assert np.array_equal(segmenter.solve(prompts).mask, gs.segment(wide, prompts, model=used).mask)
    assert not np.array_equal(segmenter.solve(inside).mask, gs.segment(wide, inside).mask)


def test_a_model_suits_only_images_like_its_own(model):
    image, _ = rings(1)
    assert model.suits(1000 * image - 7, (30, 30))
    assert not model.suits(-image, (30, 30))
    assert not model.suits(np.stack([image] * 3), (30, 30), channel_axis=0)
    assert not model.suits(np.stack([image] * 3), (1, 30, 30))


def test_a_network_that_an_object_confuses_gives_way_to_the_shipped_one():
    class Lopsided:
        def network(self, task, volume, voxel):
            return lambda features: np.broadcast_to(np.linspace(-6, 6, 80, dtype=np.float32), (1, 80, 80))

    image, labels = rings(1)
    prompts = [box_around(labels == 2), gs.Seeds([(30, 80)], 0)]
    assert np.array_equal(gs.segment(image, prompts, model=Lopsided()).mask, gs.segment(image, prompts).mask)


def test_a_saved_model_has_the_permissions_of_any_new_file(model, tmp_path):
    model.save(tmp_path / "model.npz")
    (tmp_path / "plain").touch()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.npz", "plain"]
    assert (tmp_path / "model.npz").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_labels_that_contradict_each_other_are_not_used():
    image, labels = rings(0)
    filled = sum(label * ball(labels.shape, np.argwhere(labels == label).mean(axis=0), 10) for label in range(1, 5))
    learned = gs.learn([gs.Example(image, labels), gs.Example(image, np.maximum(labels, filled))])
    assert not learned.parts[0].is_in_use
    assert "no clear gain" in str(learned)


def test_threads_and_lazy_reading_do_not_change_the_model(model, monkeypatch):
    monkeypatch.setattr(native, "core_count", lambda: 1)
    image, labels = rings(0)
    assert gs.learn([gs.Example(Recording(image.shape, image, (0, 0)), labels)]) == model


def test_only_crops_of_a_huge_image_are_read():
    image, labels = rings(0)
    slide = Recording((10**6, 10**6), image, (5000, 5000))
    assert gs.learn([gs.Example(slide, labels * 2**40, origin=(5000, 5000))]).parts[0].objects == 4
    assert slide.voxels_read < 10**7


def test_of_many_objects_the_weightier_are_taken():
    labels = np.arange(1, 401).reshape(20, 20).repeat(4, axis=0).repeat(4, axis=1)
    weights = {**dict.fromkeys(range(1, 11), 1000), **dict.fromkeys(range(11, 300), 0)}
    taken = [one.label for one in examples.sample_objects([gs.Example(labels, labels, weights=weights)])]
    assert len(taken) == examples.MOST_OBJECTS
    assert [label for label in taken if label < 300] == list(range(1, 11))


def test_other_dimensions_and_channels_are_learned_apart():
    image, labels = rings(0)
    cell, one_slice = ball((16, 24, 24), (8, 12, 12), 6), np.zeros((16, 24, 24), int)
    one_slice[0, :5, :5] = 2
    given = [
        gs.Example(np.stack([image] * 2), labels == 1, channel_axis=0),
        gs.Example(photograph(cell), cell + one_slice),
    ]
    parts = [part for part in gs.learn(given).parts if part.task == "masks"]
    assert [(part.ndim, part.channels, part.objects) for part in parts] == [(2, 2, 1), (3, 1, 1)]
    assert all(part.after is not None for part in parts)
    assert not gs.learn([gs.Example(image, 0 * labels)]).is_in_use


def test_tracing_learns_how_wide_a_filament_is_drawn():
    rows, columns = np.indices((90, 300))
    middle = np.rint(45 + 15 * np.sin(np.arange(300) / 25)).astype(int)
    line, wanted = np.column_stack([middle, np.arange(300)]), np.abs(rows - middle[columns]) <= 1
    first, second = (photograph(np.abs(rows - middle[columns]) <= 3, seed=seed) for seed in range(2))
    learned = gs.learn([gs.Example(first, wanted, centrelines=line)])
    assert [part.task for part in learned.parts] == ["traces"]
    ends = line[[0, -1]]
    for trace in (
        lambda own: gs.trace(second, ends, model=own),
        lambda own: gs.trace_tree(second, ends[0], ends[1:], model=own),
    ):
        assert dice(trace(learned).mask, wanted) > dice(trace(None).mask, wanted) + 0.02
    assert learner._tasks_of(gs.Example(first, wanted).objects()[0]) == ["masks", "traces"]


def test_learning_can_be_cancelled():
    monitor = gs.Monitor(lambda progress: progress.stage.startswith("Testing") and monitor.cancel())
    with pytest.raises(gs.Cancelled):
        gs.learn([gs.Example(*rings(0))], monitor=monitor)


def test_a_saved_model_is_the_same_model(model, tmp_path):
    model.save(path := tmp_path / "rings.model")
    loaded, (image, labels) = gs.load_model(path), rings(1)
    assert (loaded.digest, str(loaded)) == (model.digest, str(model))
    first, second = (gs.segment(image, [box_around(labels == 2)], model=own) for own in (model, loaded))
    assert first.energy == second.energy
    with pytest.raises(gs.InputError, match="exists"):
        model.save(path)
    with pytest.raises(gs.InputError, match="Cannot read"):
        gs.load_model(tmp_path / "none")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({FORMAT_KEY: np.array(99)}, "format 99"),
        ({"parts": np.zeros(3)}, "damaged"),
        ({"0.weights.before.0.weight": np.zeros((32, 2, 3, 3), np.int8)}, "damaged"),
        ({"0.weights.up.bias": np.array([np.nan])}, "damaged"),
        ({"0.arrays.textures": np.zeros((4, 2))}, "damaged"),
        ({"0.weights.up.bias": np.array([print], object)}, "damaged"),
    ],
)
def test_a_damaged_file_is_refused(model, changes, message):
    content = model.to_bytes()
    np.savez(file := io.BytesIO(), **{**np.load(io.BytesIO(content)), **changes})
    with pytest.raises(gs.InputError, match=message):
        gs.Model.from_bytes(file.getvalue())
    with pytest.raises(gs.InputError, match="damaged"):
        gs.Model.from_bytes(content[:1000])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda image, labels: gs.Example(image, labels[1:]), "shape"),
        (lambda image, labels: gs.Example(image, labels / 2), "integers"),
        (lambda image, labels: gs.Example(image, labels, origin=(1, 0)), "do not lie"),
        (lambda image, labels: gs.Example(image, labels, weights={1: -1}), "weights"),
        (lambda image, labels: gs.Example(image, labels, centrelines=[(1, 2, 3)]), "coordinates"),
        (lambda image, labels: gs.learn(gs.Example(image, labels)), "as a list"),
        (lambda image, labels: gs.Segmenter(image, model="rings.npz"), "load_model"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(gs.InputError, match=message):
        call(*rings(0))
