import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from napari_graphseg.errors import InputError
from napari_graphseg.io import atomic as module
from napari_graphseg.io.atomic import atomic, check_not_source

posix = pytest.mark.skipif(os.name != "posix", reason="Needs modes and symbolic links.")

# Replaces a folder, and stops at the step that its second argument names until it is killed or its input ends.
WRITER = """
import pathlib, shutil, sys
from napari_graphseg.io.atomic import atomic

def pause(*_):
    print("paused", flush=True)
    sys.stdin.read()

if sys.argv[2] == "renaming":
    pathlib.Path.replace = pause
if sys.argv[2] == "clearing":
    shutil.rmtree = pause
with atomic(sys.argv[1], overwrite=True) as draft:
    draft.mkdir()
    (draft / "chunk").write_text("new")
    if sys.argv[2] == "writing":
        pause()
"""


def paused_writer(folder, step):
    (folder / "a.zarr").mkdir()
    (folder / "a.zarr" / "chunk").write_text("old")
    command = [sys.executable, "-c", WRITER, folder / "a.zarr", step]
    writer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert writer.stdout.readline() == "paused\n"
    return writer


def kill_writer(folder, step):
    with paused_writer(folder, step) as writer:
        writer.kill()


def write(path, **options):
    with atomic(path, **options) as draft:
        draft.write_text("text")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(("step", "kept"), [("writing", "old"), ("renaming", "old"), ("clearing", "new")])
def test_the_next_write_clears_up_after_a_kill(tmp_path, step, kept):
    kill_writer(tmp_path, step)
    assert list(tmp_path.glob(".saving-*"))
    write(tmp_path / "b.csv")
    assert names(tmp_path) == ["a.zarr", "b.csv"]
    assert (tmp_path / "a.zarr" / "chunk").read_text() == kept


def test_the_only_copy_of_a_folder_stays_when_its_name_is_taken(tmp_path):
    kill_writer(tmp_path, "renaming")
    (tmp_path / "a.zarr").mkdir()
    write(tmp_path / "b.csv")
    assert [path.read_text() for path in tmp_path.glob(".saving-*/old-a.zarr/chunk")] == ["old"]


def test_live_drafts_and_other_folders_stay(tmp_path):
    (tmp_path / ".saving-accounts").mkdir()
    with paused_writer(tmp_path, "writing") as writer, atomic(tmp_path / "b.csv") as draft:
        draft.write_text("text")
        write(tmp_path / "c.csv")
    assert (writer.returncode, (tmp_path / "a.zarr" / "chunk").read_text()) == (0, "new")
    assert names(tmp_path) == [".saving-accounts", "a.zarr", "b.csv", "c.csv"]


def test_another_machines_draft_stays_while_it_may_be_growing(tmp_path, monkeypatch):
    kill_writer(tmp_path, "writing")
    (folder,) = tmp_path.glob(".saving-*")
    monkeypatch.setattr(module.platform, "node", lambda: "another machine")
    monkeypatch.setattr(module.time, "time", lambda: 10**9)
    for path in (folder, *folder.rglob("*")):
        os.utime(path, (0, 10**9 - 3600 if path.is_file() else 0))
    write(tmp_path / "b.csv")
    assert folder.exists()
    os.utime(folder / "a.zarr" / "chunk", (0, 0))
    write(tmp_path / "c.csv")
    assert names(tmp_path) == ["a.zarr", "b.csv", "c.csv"]


def test_a_folder_comes_back_if_its_replacement_fails(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Access is denied")

    (tmp_path / "a.zarr" / "old").mkdir(parents=True)
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(InputError, match="Access is denied"), atomic(tmp_path / "a.zarr", overwrite=True) as draft:
        draft.mkdir()
    assert (names(tmp_path), names(tmp_path / "a.zarr")) == (["a.zarr"], ["old"])


@posix
def test_modes(tmp_path):
    (tmp_path / "usual").touch()
    write(tmp_path / "a")
    assert mode(tmp_path / "a") == mode(tmp_path / "usual")
    (tmp_path / "a").chmod(0o460)
    write(tmp_path / "a", overwrite=True)
    assert mode(tmp_path / "a") == 0o460
    with atomic(tmp_path / "a", overwrite=True, private=True) as draft:
        assert mode(draft) == 0o600
        draft.write_text("a patient's name")
    assert mode(tmp_path / "a") == 0o600


@posix
@pytest.mark.parametrize("private", [False, True])
def test_on_windows_only_a_private_draft_lies_in_an_owner_only_folder(tmp_path, monkeypatch, private):
    monkeypatch.setattr(module, "IS_WINDOWS", True)
    (tmp_path / "usual").mkdir()
    with atomic(tmp_path / "a", private=private) as draft:
        draft.touch()
        assert mode(draft.parent) == (0o700 if private else mode(tmp_path / "usual"))


@posix
def test_a_source_is_known_by_any_name(tmp_path):
    for folder in ("case/store", "shortcuts"):
        (tmp_path / folder).mkdir(parents=True)
    for name in ("case/a.tif", "case/b.tif", "case/store/0"):
        (tmp_path / name).touch()
    (tmp_path / "hard.tif").hardlink_to(tmp_path / "case/a.tif")
    (tmp_path / "shortcuts/soft.tif").symlink_to(tmp_path / "case/a.tif")
    (tmp_path / "linked").symlink_to(tmp_path / "case")
    sources = [tmp_path / name for name in ("gone.tif", "shortcuts/soft.tif", "case/store")]
    for name in (
        "case/a.tif",
        "hard.tif",
        "linked/a.tif",
        "case/store/../a.tif",
        "case",
        "shortcuts",
        "linked/store/0",
    ):
        with pytest.raises(InputError, match="being read"):
            check_not_source(tmp_path / name, sources)
    for name in ("case/b.tif", "case/c.tif", "case/store/new"):
        check_not_source(tmp_path / name, sources)


def test_letter_case_counts_as_the_disk_counts_it(tmp_path):
    (tmp_path / "a.tif").touch()
    if not (tmp_path / "A.TIF").exists():
        pytest.skip("This disk tells letter cases apart.")
    with pytest.raises(InputError, match="being read"):
        check_not_source(tmp_path / "A.TIF", [tmp_path / "a.tif"])
