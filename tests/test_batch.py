import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import tifffile
from commands import CENTRES, TRUTH, run, write_boxes, write_cells, write_image
from distributed import Client, LocalCluster
from scenes import ball, photograph

from napari_graphseg.cli import job
from napari_graphseg.io.project import Project, project_of
from napari_graphseg.io.project.batch.tasks import solve_task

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
    # A suite that runs in the background ignores SIGINT, and its children inherit that.
    program = (
        "import signal, napari_graphseg.cli as cli; signal.signal(2, signal.default_int_handler); exit(cli.launch())"
    )
    command = [sys.executable, "-c", program, "batch", "row.tif", "-o", "out", "--scheduler", address]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


@pytest.fixture
def threads():
    """A cluster in this process, whose solver a test can reach."""
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ) as cluster:
        yield cluster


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
def test_an_interrupted_batch_stops_and_goes_on_from_there(threads, row, capsys, monkeypatch):
    address, worker, turns = threads.scheduler_address, threads.workers[0], threading.Semaphore(0)

    def in_turn(*arguments):
        assert turns.acquire(timeout=120)
        return solve_task(*arguments)

    monkeypatch.setattr(job, "solve_task", in_turn)
    for count, stop in ((1, signal.SIGINT), (3, signal.SIGKILL)):
        with start_batch(address) as batch:
            turns.release()
            wait_until(lambda count=count: has_objects(Path("out/row.graphseg"), count))
            batch.send_signal(stop)
            message = batch.communicate(timeout=60)[1]
        if stop == signal.SIGINT:
            assert batch.returncode == 130 and "Traceback" not in message, message
        wait_until(lambda: all(task.state == "cancelled" for task in list(worker.state.tasks.values())))
        turns.release()  # The object under way is finished, and no other begun.
        wait_until(lambda: not worker.state.tasks)
    turns.release(len(ROW))
    code, report = run(capsys, "batch", "row.tif", "-o", "out", "--scheduler", address)
    (image,) = report["images"]
    assert code == 0 and (image["resumed"], image["solved"]) == (4, len(ROW) - 4)
    assert np.array_equal(tifffile.imread("out/row_labels.tif"), row)


def test_a_killed_worker_changes_nothing(cluster, row):
    with start_batch(cluster[0]) as batch, Client(cluster[0], set_as_default=False) as client:
        pids = client.run(os.getpid)
        wait_until(lambda: has_objects(Path("out/row.graphseg"), 2))
        busy = max(pids, key=client.processing().get)
        next(worker for worker in cluster[1] if worker.pid == pids[busy]).kill()
        batch.communicate(timeout=120)
    assert batch.returncode == 0 and np.array_equal(tifffile.imread("out/row_labels.tif"), row)


def test_the_loss_of_the_last_worker_is_told(threads, row, monkeypatch):
    begun, gone = threading.Event(), threading.Event()

    def hang(*_):
        begun.set()
        gone.wait(120)
        raise RuntimeError("The worker is gone.")

    with monkeypatch.context() as patch, start_batch(threads.scheduler_address) as batch:
        patch.setattr(job, "solve_task", hang)
        assert begun.wait(120)
        threads.sync(threads.workers[0].close, executor_wait=False)
        message = batch.stderr.readline()
        gone.set()
        patch.undo()
        threads.scale(2)
        batch.communicate(timeout=120)
    assert "no workers" in message
    assert batch.returncode == 0 and np.array_equal(tifffile.imread("out/row_labels.tif"), row)


@pytest.mark.parametrize("labels", [("", "", ""), ("1", "2", "2")])
def test_an_object_added_before_resuming_keeps_its_id_and_voxels(threads, tmp_path, capsys, monkeypatch, labels):
    image, out = write_image(tmp_path / "a.tif", photograph(np.stack(TRUTH)), "TYX"), tmp_path / "out"
    rows = [f"{time},{time},{y},{x},{label}" for time, ((y, x), label) in enumerate(zip(CENTRES, labels, strict=True))]
    (tmp_path / "a.csv").write_text("\n".join(["index,axis-0,axis-1,axis-2,label", *rows]))
    batch = "batch", image, "-o", out, "--scheduler", threads.scheduler_address
    with monkeypatch.context() as patch:
        patch.setattr(job, "solve_task", lambda project, task: 1 / 0 if task.time else solve_task(project, task))
        assert run(capsys, *batch)[0] == 3
    with Project(out / "a.graphseg") as project:
        project.paint_voxels((1,), [(60, 5)], project.next_id)
    code, report = run(capsys, *batch)
    written = tifffile.imread(out / "a_labels.tif")
    assert code == 0 and np.argwhere(written == 2).tolist() == [[1, 60, 5]]
    assert [written[time][at] for time, at in enumerate(CENTRES)] == ([1, 3, 3] if labels[0] else [1, 4, 3])
    assert "another has the id 2" in report["images"][0]["notes"][0]


def test_results_follow_a_corrected_project_and_no_run_loses_it(threads, tmp_path, capsys):
    image, out = write_cells(tmp_path / "a.tif"), tmp_path / "out"
    write_boxes(tmp_path / "a.csv")
    batch = "batch", image, "-o", out, "--scheduler", threads.scheduler_address
    assert run(capsys, *batch)[0] == 0 and run(capsys, *batch, "--overwrite")[1]["images"][0]["solved"] == 3
    with Project(out / "a.graphseg") as project:
        project.delete(1)
        project.rename(2, "mine")
        corrected = np.asarray(project.labels())
    for options in ([], ["--overwrite"]):
        assert run(capsys, *batch, *options)[0] == 0 and "mine" in (out / "a_objects.csv").read_text("utf-8")
        assert np.array_equal(tifffile.imread(out / "a_labels.tif"), corrected)

    (out / "a_objects.csv").write_text("edited in a spreadsheet")
    with Project(out / "a.graphseg") as project:
        project.rename(2, "still mine")
    code, report = run(capsys, *batch)
    assert code == 3 and "both been changed" in report["images"][0]["problems"][0]
    assert (out / "a_objects.csv").read_text() == "edited in a spreadsheet"

    code, report = run(capsys, *batch, "--smoothness", 3, "--overwrite")
    assert code == 0 and "a.kept-1.graphseg" in report["images"][0]["notes"][0]
    with Project(out / "a.kept-1.graphseg") as project:
        assert np.array_equal(project.labels(), corrected) and project.names()[2] == "still mine"


@pytest.mark.parametrize("folder", ["images", "images/out", "out"])
def test_the_project_opens_with_its_image(threads, tmp_path, capsys, folder):
    (tmp_path / "images").mkdir()
    image = write_cells(tmp_path / "images/a.tif")
    write_boxes(tmp_path / "images/a.csv", CENTRES[:1])
    assert run(capsys, "batch", image, "-o", tmp_path / folder, "--scheduler", threads.scheduler_address)[0] == 0
    assert project_of(image) == tmp_path / folder / "a.graphseg"


def test_a_class_has_one_value_in_all_images(threads, tmp_path, capsys):
    for name, label_class in (("a", "liver"), ("b", "spleen"), ("c", "liver")):
        write_cells(tmp_path / f"{name}.tif")
        (tmp_path / f"{name}.csv").write_text(f"index,axis-0,axis-1,class\n0,48,60,{label_class}")
    options = "--by", "class", "--scheduler", threads.scheduler_address
    assert run(capsys, "batch", tmp_path, "-o", tmp_path / "out", *options)[0] == 0
    assert [tifffile.imread(tmp_path / f"out/{name}_labels.tif")[48, 60] for name in "abc"] == [1, 2, 1]


def test_workers_are_local_by_default(tmp_path, capsys):
    image = write_cells(tmp_path / "a.tif")
    (tmp_path / "path.csv").write_text("index,axis-0,axis-1\n0,20,14\n1,20,45\n")
    options = ["--trace", "--prompts", tmp_path / "path.csv", "--workers", 1, "--format", "ome.tif"]
    assert run(capsys, "batch", image, "-o", tmp_path / "out", *options)[0] == 0
    assert tifffile.imread(tmp_path / "out/a_labels.ome.tif")[20, 30] == 1 and (tmp_path / "out/a.swc").exists()


def test_images_of_one_name_are_refused_before_any_work(tmp_path, capsys):
    code, report = run(capsys, "batch", tmp_path / "x/a.tif", tmp_path / "y/A.nii", "-o", tmp_path / "out")
    assert code == 2 and "collide" in report["error"] and not (tmp_path / "out").exists()


def test_a_single_small_image_starts_no_workers(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "napari_graphseg.cli.cluster", None)
    image, _ = write_cells(tmp_path / "cells.tif"), write_boxes(tmp_path / "cells.csv")
    code, report = run(capsys, "batch", image, "-o", tmp_path / "prompted")
    assert code == 0 and len(report["images"][0]["objects"]) == 3
    code, report = run(capsys, "batch", image, "-o", tmp_path / "all", "--all")
    assert code == 0 and report["images"][0]["count"] == 3
