import numpy as np
import pytest
import tifffile
from commands import TRUTH, run, write_boxes, write_cells, write_image
from PIL import Image
from scenes import ball, dice, photograph

MOVING = np.stack([ball((40, 50), (20, 15 + 3 * time), 8) for time in range(4)])


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("axes", ["TYX", "ZYX"])
@pytest.mark.parametrize("is_whole", [False, True])
def test_propagate_follows_time_or_depth_both_ways(capsys, axes, is_whole):
    write_image("movie.tif", photograph(MOVING), axes)
    labels = 300 * MOVING * (np.arange(4) == 2)[:, None, None]
    tifffile.imwrite("given.tif", (labels if is_whole else labels[2]).astype(np.float32), photometric="minisblack")
    code, report = run(capsys, "propagate", "movie.tif", "given.tif", *([] if is_whole else ["--frame", 2]))
    assert code == 0
    assert [frame["frame"] for frame in report["frames"]] == [3, 1, 0]
    assert report["frames"][0]["certificate"]["gap"] == 0
    assert dice(tifffile.imread("movie_labels.tif") == 300, MOVING) > 0.9


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        (0 * MOVING[0], [], "given.tif holds no object"),
        (MOVING[0, 1:], [], "given.tif has shape"),
        (MOVING[0] / 2, [], "given.tif: Labels must be whole"),
        (MOVING[0], ["--frame", 4], "--frame must be"),
        (MOVING[0], ["-o", "given.tif", "--overwrite"], "being read"),
    ],
)
def test_propagate_names_what_is_wrong(capsys, labels, options, cause):
    write_image("movie.tif", photograph(MOVING), "TYX")
    write_image("given.tif", labels)
    code, report = run(capsys, "propagate", "movie.tif", "given.tif", *options)
    assert code == 2
    assert cause in report["error"]


def write_group(folder):
    folder.mkdir()
    for number, mask in enumerate(MOVING[::3]):
        write_image(folder / f"{number}.tif", photograph(mask, seed=number))


def test_cosegment_writes_a_mask_an_image_and_can_run_again_in_place(capsys, tmp_path):
    write_group(tmp_path / "group")
    write_boxes(tmp_path / "group/0.csv", [(20, 15)])
    for _ in range(2):
        code, report = run(
            capsys, "cosegment", "group", "-o", "group", "--prompts", "{folder}/{stem}.csv", "--overwrite"
        )
        assert (code, len(report["masks"])) == (0, 2)
    assert dice(tifffile.imread("group/1_labels.tif") == 1, MOVING[3]) > 0.9
    assert "exists" in run(capsys, "cosegment", "group", "-o", "group")[1]["error"]


def test_cosegment_names_the_image_with_other_channels(capsys, tmp_path):
    write_group(tmp_path / "group")
    Image.fromarray(np.random.default_rng(0).integers(255, size=(20, 20, 3), dtype=np.uint8)).save("group/colour.png")
    assert "colour.png has 3 channels, but 0.tif has 1" in run(capsys, "cosegment", "group", "-o", "out")[1]["error"]


def test_a_trained_scorer_is_used(capsys, tmp_path):
    write_group(tmp_path / "group")
    assert "0 image(s) with a mask" in run(capsys, "train", "group", "-o", "own.npz")[1]["error"]
    for number, mask in enumerate(MOVING[::3]):
        write_image(f"group/{number}_labels.tif", mask)
    assert run(capsys, "train", "group", "-o", "own.npz")[0] == 0
    code, report = run(capsys, "cosegment", "group/0.tif", "group/1.tif", "-o", "out", "--scorer", "own.npz")
    assert code == 0
    assert "choice" in report["masks"][0]["certificate"]["scope"]
    assert dice(tifffile.imread("out/1_labels.tif") == 1, MOVING[3]) > 0.85


def test_propose_writes_the_likeliest_first(capsys):
    write_image("one.tif", photograph(MOVING[2]))
    assert run(capsys, "propose", "one.tif", "-o", "out", "--count", 2)[0] == 0
    assert dice(tifffile.imread("out/one_proposal_1.tif") == 1, MOVING[2]) > 0.85


def test_segment_takes_a_template_and_finds_more(capsys):
    write_cells("cells.tif")
    write_image("shape.tif", TRUTH[0])
    options = "--click", "48,60", "--template", "shape.tif", "--find-more", "--project", "cells.graphseg"
    code, report = run(capsys, "segment", "cells.tif", *options)
    assert (code, len(report["objects"])) == (0, 3)
    assert "template" in report["objects"][0]["certificates"][0]["scope"]
    assert dice(tifffile.imread("cells_labels.tif") > 0, np.any(TRUTH, axis=0)) > 0.9
    assert run(capsys, "replay", "cells.graphseg")[0] == 0


def test_segment_takes_another_reading(capsys):
    write_cells("cells.tif")
    usual, other = (
        run(capsys, "segment", "cells.tif", "--click", "20,20", "--overwrite", *more)[1]["objects"][0]["voxels"]
        for more in ([], ["--reading", 1])
    )
    assert abs(other - usual) > 0.1 * usual
