import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import tifffile
from commands import run, write_boxes, write_cells, write_image
from distributed import Client
from scenes import ball, photograph

from napari_graphseg.io.project import Project

pytestmark = pytest.mark.xdist_group("cluster")

# Neighbours touch, so that each depends on those before it.
ROW = [(20, 15 + 19 * place) for place in range(14)]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "The cluster stalled."
        time.sleep(0.01)


def has_objects(path, count):
    if not path.exists():
        return False
    with Project(path) as project:
        return len(project.names()) >= count


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The address of a scheduler, and its two worker processes."""
    folder = tmp_path_factory.mktemp("cluster")
    with ExitStack() as stack:

        def start(*arguments):
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *arguments, *local, "--scheduler-file", "scheduler.json"]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        workers = [start("worker", "--no-nanny", "--nthreads", "1", "--local-directory", ".") for _ in range(2)]
        wait_until((folder / "scheduler.json").exists)
        with Client(scheduler_file=str(folder / "scheduler.json"), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, workers


@pytest.fixture
def row(tmp_path, monkeypatch, capsys):
    """The labels that `segment` gives for row.tif."""
    monkeypatch.chdir(tmp_path)
    write_image("row.tif", photograph(np.any([ball((40, 280), centre, 10) for centre in ROW], axis=0)))
    assert run(capsys, "segment", "row.tif", "--prompts", write_boxes(Path("row.csv"), ROW), "-o", "alone.tif")[0] == 0
    return tifffile.imread("alone.tif")


def start_batch(address):
    command = [sys.executable, "-m", "napari_graphseg.cli", "batch", "row.tif", "-o", "out", "--scheduler", address]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def test_bad_files_are_reported_and_finished_ones_kept(cluster, tmp_path, capsys):
    for seed, name in enumerate(["a", "b", "cut short", "no prompts"]):
        write_cells(tmp_path / f"{name}.tif", seed)
        write_boxes(tmp_path / f"{name}.csv")
    (tmp_path / "no prompts.csv").unlink()
    (tmp_path / "cut short.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:999])
    batch = ["batch", tmp_path, "-o", tmp_path, "--scheduler", cluster[0], "--overlay"]
    code, report = run(capsys, *batch)
    assert code == 3 and [len(image.get("objects", ())) for image in report["images"]] == [3, 3, 0, 0]
    assert "cut short.tif" in report["images"][2]["problems"][0] and "csv" in report["images"][3]["problems"][0]
    assert all((tmp_path / f"b{ending}").exists() for ending in ("_labels.tif", "_objects.csv", "_overlay.png"))

    write_cells(tmp_path / "cut short.tif")
    (tmp_path / "no prompts.tif").unlink()
    (tmp_path / "a_labels.tif").write_text("corrected elsewhere")
    code, report = run(capsys, *batch)
    assert code == 0 and [image["solved"] for image in report["images"]] == [0, 0, 3]
    code, report = run(capsys, *batch, "--smoothness", 3)
    assert code == 3 and "other prompts or settings" in report["images"][0]["problems"][0]
    assert (tmp_path / "a_labels.tif").read_text() == "corrected elsewhere"
    assert run(capsys, "batch", tmp_path / "a.tif", *batch[2:], "--smoothness", 3, "--overwrite")[0] == 0
    assert tifffile.imread(tmp_path / "a_labels.tif").max() == 3


@pytest.mark.skipif(sys.platform == "win32", reason="Needs POSIX signals.")
def test_an_interrupted_batch_goes_on_where_it_stopped(cluster, row, capsys):
    for count, stop in ((1, signal.SIGINT), (5, signal.SIGKILL)):
        with start_batch(cluster[0]) as batch:
            wait_until(lambda count=count: has_objects(Path("out/row.graphseg"), count))
            batch.send_signal(stop)
            message = batch.communicate(timeout=60)[1]
        if stop == signal.SIGINT:
            assert batch.returncode == 130 and "Traceback" not in message
    code, report = run(capsys, "batch", "row.tif", "-o", "out", "--scheduler", cluster[0])
    (image,) = report["images"]
    assert code == 0 and image["resumed"] >= 5 and image["resumed"] + image["solved"] == len(ROW)
    assert np.array_equal(tifffile.imread("out/row_labels.tif"), row)


def test_a_killed_worker_changes_nothing(cluster, row):
    with start_batch(cluster[0]) as batch:
        wait_until(lambda: has_objects(Path("out/row.graphseg"), 2))
        cluster[1][0].kill()
        batch.communicate(timeout=120)
    assert batch.returncode == 0 and np.array_equal(tifffile.imread("out/row_labels.tif"), row)


def test_workers_are_local_by_default(tmp_path, capsys):
    image = write_cells(tmp_path / "a.tif")
    (tmp_path / "path.csv").write_text("index,axis-0,axis-1\n0,20,14\n1,20,45\n")
    options = ["--trace", "--prompts", tmp_path / "path.csv", "--workers", 1, "--format", "ome.tif"]
    assert run(capsys, "batch", image, "-o", tmp_path / "out", *options)[0] == 0
    assert tifffile.imread(tmp_path / "out/a_labels.ome.tif")[20, 30] == 1 and (tmp_path / "out/a.swc").exists()


def test_images_of_one_name_are_refused_before_any_work(tmp_path, capsys):
    code, report = run(capsys, "batch", tmp_path / "x/a.tif", tmp_path / "y/A.nii", "-o", tmp_path / "out")
    assert code == 2 and "collide" in report["error"] and not (tmp_path / "out").exists()
