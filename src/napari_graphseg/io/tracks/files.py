"""Reading and writing tracks with their labels, as GEFF or as a Cell Tracking Challenge folder."""

from pathlib import Path

from ...errors import InputError
from ..atomic import atomic, check_free
from ..image import Image
from . import ctc
from .lineage import TrackedLabels

GEFF = ".geff"


def holds_tracks(path: Path) -> bool:
    return path.suffix.lower() == GEFF or path.name in ctc.LISTS or ctc.is_ctc(path)


def read_tracks(path: Path) -> TrackedLabels:
    """`path` is a GEFF, a Zarr folder that has one, or a Cell Tracking Challenge folder or its text file."""
    try:
        path.stat()
        if ctc.is_ctc(folder := path.parent if path.name in ctc.LISTS else path):
            return ctc.read_ctc(folder)
        if path.is_dir() and (graph := path if _is_geff(path) else next(path.glob(f"*{GEFF}"), None)):
            from .geff import read_geff  # Slow to import.

            return read_geff(graph)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    raise InputError(f"{path} holds no tracks. Give a GEFF, or a folder with {' or '.join(ctc.LISTS)} and its masks.")


def check_tracks_destination(path: Path, overwrite: bool) -> None:
    """Raise `InputError` if tracks may not be written there. Only earlier tracks are ever replaced."""
    check_free(path, overwrite)
    if path.exists() and not (path.is_dir() and (_has_graph(path) or ctc.holds_only_ctc(path))):
        raise InputError(
            f"{path} holds something other than exported tracks, and is not replaced. Choose another name."
        )


def write_tracks(path: Path, tracked: TrackedLabels, image: Image, overwrite: bool = False) -> None:
    """Write all or nothing: a GEFF if the name ends in .geff, and otherwise a Cell Tracking Challenge folder."""
    check_tracks_destination(path, overwrite)
    with atomic(path, overwrite) as draft:
        if path.suffix.lower() == GEFF:
            from .geff import write_geff  # Slow to import.

            write_geff(draft, tracked, image.measurable())
        else:
            ctc.write_ctc(draft, tracked)


def _is_geff(path: Path) -> bool:
    return path.suffix.lower() == GEFF or (path / "nodes").is_dir()


def _has_graph(path: Path) -> bool:
    return path.suffix.lower() == GEFF and (path / "nodes").is_dir()
