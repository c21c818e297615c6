"""Learning with no button. `gs.learn` is replaced by a quick one that makes a real, but useless, model."""

import threading

import numpy as np
import pytest
import tifffile
from pictures import photograph
from scenes import ball

import napari_graphseg as gs
from napari_graphseg import cli, learning
from napari_graphseg.io.project import Candidate, Mask
from napari_graphseg.io.project.batch.replay import Replay
from napari_graphseg.io.project.learning.examples import examples_of
from napari_graphseg.learned.network import trained
from napari_graphseg.learning.likeness import texture
from napari_graphseg.learning.model import ModelPart, quantised
from napari_graphseg.ui import precompile
from napari_graphseg.ui.controllers import learning as controller

CENTRES = [(y, x) for y in (16, 48, 80) for x in (16, 48, 80)]
IMAGE = photograph(sum(ball((96, 96), centre, 9) for centre in CENTRES) > 0)
BOXES = [(np.subtract(centre, 12), np.add(centre, 12)) for centre in CENTRES]


@pytest.fixture
def taught(monkeypatch):
    """How many objects each image gave, for each call."""
    calls = []

    def learn(examples, monitor):
        monitor.report("Learning")
        calls.append([len(example.objects()) for example in examples])
        arrays = dict(trained(2).arrays)
        arrays["up.bias"] = arrays["up.bias"] + 2 + len(calls)  # Its masks are larger.
        textures = np.array([texture(examples[0].volume, np.array(centre)) for centre in CENTRES])
        return gs.Model(
            (ModelPart("masks", 2, 1, sum(calls[-1]), 0.8, 0.9, quantised(arrays), {"textures": textures}),)
        )

    monkeypatch.setattr(learning, "learn", learn)
    monkeypatch.setattr(precompile, "learn", lambda ndim: None)
    monkeypatch.setattr(controller, "PATIENCE_SECONDS", 0)
    return calls


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "images").mkdir()
    for number in range(3):
        tifffile.imwrite(folder / f"{number}.tif", np.roll(IMAGE, number, axis=0))
    return folder


def rest(desk):
    desk.settle()
    while desk.session.learning.worker.busy or not desk.calls.empty():
        desk.calls.get(timeout=600)()
    return desk.session.learning.summary()


def test_it_learns_as_the_examples_double_and_old_objects_replay(folder, taught):
    with gs.Project(folder / "0.tif") as project:
        for box in BOXES:
            project.segment([gs.Box(*box)])
            project.learn()
        assert taught == [[3], [6]]
        assert len({project.record(id).steps[0].model for id in project.names()}) == 3
        assert project.mask(9, ()).count > project.mask(1, ()).count
        project.forget_model()
        assert project.learn() is None
    assert cli.main(["replay", str(folder / "0.tif.graphseg"), "-o", str(folder / "again.tif")]) == 0


def test_an_unlike_image_of_the_folder_lends_no_examples(folder, taught):
    tifffile.imwrite(folder / "1.tif", IMAGE.max() - IMAGE)
    for number in range(3):
        with gs.Project(folder / f"{number}.tif") as project:
            for box in BOXES[: 3 + number]:
                project.segment([gs.Box(*box)])
            project.learn()
    assert taught == [[3], [4], [5, 3]]


def test_only_what_a_person_has_seen_teaches_and_each_class_its_own(folder):
    with gs.Project(folder / "0.tif") as project:
        project.add_class("other")
        project.segment([gs.Box(*BOXES[0])], label_class="other")
        project.segment([gs.Box(*BOXES[1]), gs.Seeds([CENTRES[1]])])
        project.accept([Candidate(mask=Mask.of_voxels(np.argwhere(ball((96, 96), CENTRES[2], 9))))])
        assert project.find_all() == 6
        wrong = project.proposals.labels == 1
        project.reject_proposals([1])
        reviewed, corrected, *_ = project.accept_proposals()
        (example,) = examples_of(project)
        assert example.weights == {1: 3} and np.array_equal(example.rejected, wrong)
        project.mark_reviewed(reviewed)
        project.grow(corrected)
        assert examples_of(project)[0].weights == {1: 3, 2: 1, 3: 3}
        assert examples_of(project, "other")[0].weights == {1: 1}


def test_trees_teach_with_their_centrelines_and_replay_with_their_model(tracer):
    line = np.zeros((40, 80), bool)
    line[19:22] = True
    tracer.open(photograph(line))
    project = tracer.project
    project.trace([(20, 5), (20, 35)])
    (example,) = examples_of(project)
    assert len(example.centrelines) > 25 and example.labels[*example.centrelines.T].all()
    arrays = {name: 0.9 * array for name, array in learning.learner.TASKS["traces"].shipped(2).arrays.items()}
    textures = {"textures": np.array([texture(example.volume, np.array([20, 20]))] * 2)}
    project.use_model(model := gs.Model((ModelPart("traces", 2, 1, 2, 0.8, 0.9, quantised(arrays), textures),)))
    tracer.add("trace clicks", (20, 50), (20, 75))
    tracer.do("accept")
    project.forget_model()
    again = Replay(project.snapshot())
    again.solve(2)
    again.project.close()
    assert project.record(2).steps[0].model == model.digest and not again.differences


def test_a_model_waits_for_the_preview_and_carries_on_through_the_folder(new_desk, folder, taught):
    desk = new_desk()
    desk.open_file(folder / "0.tif")
    desk.accept_boxes(*BOXES[:2])
    desk.box(*BOXES[2])
    desk.do("accept", settle=False)
    desk.box(*BOXES[3])
    assert "waits" in rest(desk) and desk.project.learned().model is None
    desk.do("accept")
    assert rest(desk).startswith("In use: learned from") and desk.project.record(4).steps[0].model == ""
    digest, calls = desk.project.learned().model.digest, len(taught)
    desk.do(desk.session.cases.step, 1)
    assert rest(desk).startswith("In use") and len(taught) == calls
    desk.accept_boxes(BOXES[0])
    assert desk.project.record(1).steps[0].model == digest
    desk.do(desk.session.cases.step, 1)
    desk.close()
    again = new_desk()
    again.open_file(folder / "2.tif")
    assert rest(again) == "In use: learned from 5 objects" and taught[-1] == [1, 4]


def test_learning_stands_still_while_the_cores_are_needed():
    asked, is_needed, passed = threading.Event(), [True], threading.Event()
    monitor = controller._Yielding(gs.Monitor(), lambda: asked.set() or is_needed[0])
    threading.Thread(target=lambda: (monitor.silent().report("Learning"), passed.set())).start()
    assert asked.wait(60) and not passed.is_set()
    is_needed[0] = False
    assert passed.wait(60)


def test_save_forget_and_load(desk, folder, taught):
    desk.open_file(folder / "0.tif")
    own = desk.session.learning
    desk.do(own.save, folder / "model.npz")
    assert "Nothing is learned" in desk.problem
    desk.accept_boxes(*BOXES[:3])
    rest(desk)
    desk.do(own.save, folder / "model.npz")
    desk.do(own.forget)
    desk.do(desk.session.cases.step, 1)
    assert rest(desk).startswith("Learns once")
    desk.do(own.load, folder / "0.tif")
    rest(desk)
    assert "not a model" in desk.problem
    desk.do(own.load, folder / "model.npz")
    assert rest(desk) == "In use: a loaded model"
    desk.accept_boxes(*BOXES[:3])
    rest(desk)
    assert len(taught) == 1 and desk.project.record(3).steps[0].model == gs.load_model(folder / "model.npz").digest
