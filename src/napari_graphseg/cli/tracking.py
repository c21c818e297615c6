"""The command `track`."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import dask.array
import numpy as np

from ..errors import InputError
from ..grid import whole_region
from ..io.image import Image
from ..io.project import SUFFIX, Project
from ..io.reading import is_image, read_image, stem_of
from ..io.tracks.files import GEFF, check_tracks_destination
from .files import beside, check_outputs, labels_name, listed_images, make_folder, open_image, refuse_namesakes
from .report import Exit, Report, progress_bar, shown_on
from .series import FLAGGED, known_frames


def track(options: Namespace) -> Report:
    source = options.image.absolute()
    if source.is_dir() and options.output.resolve() == source.resolve():
        raise InputError("The results would be taken for images the next time. Choose another folder with -o.")
    files = listed_images([source])
    if options.labels:
        label_files = {beside(options.labels, file) for file in files}
        files = [file for file in files if file not in label_files] or files
    refuse_namesakes(files)
    if files != [source] and open_image(files[0], options).time_points == 1:
        facts = _track(_stacked(source, files, options), options)
        return Report(Exit.OK, {"movies": [facts]}, _described(facts))
    movies, problems = [], []
    for file in files:
        try:
            movies.append(_track(open_image(file, options), options))
        except InputError as error:
            if len(files) == 1:
                raise
            problems.append(f"{file.name}: {error}")
    lines = [line for facts in movies for line in _described(facts)]
    return Report(Exit.INCOMPLETE if problems else Exit.OK, {"movies": movies, "problems": problems}, lines, problems)


def _stacked(folder: Path, files: list[Path], options: Namespace) -> Image:
    """A time-lapse with a file for each time point, which is read when it is reached."""
    first = open_image(files[0], options)

    def read(block_id: tuple[int, ...] = (0,)) -> Any:
        data = read_image(files[block_id[0]], options.axes).data
        if (data.shape, data.dtype) != (first.data.shape, first.data.dtype):
            raise InputError(
                f"{files[block_id[0]].name} differs from {first.name} in shape or type, so it is no frame."
            )
        return np.asarray(data[...])[None]

    chunks = ((1,) * len(files), *((side,) for side in first.data.shape))
    data = dask.array.map_blocks(read, chunks=chunks, meta=np.zeros((0,) * len(chunks), first.data.dtype))
    changes: Any = {"coarser": (), "single_axes": {}, "header": {}, "indices": None}
    return replace(first, data=data, axes=f"T{first.axes}", path=folder, files=tuple(files), **changes)


def _track(image: Image, options: Namespace) -> dict[str, Any]:
    assert image.path is not None
    if image.time_points < 2:
        raise InputError(f"{image.name} has one time point. State its axes with --axes, or use propagate for a stack.")
    folder, stem = options.output, stem_of(image.path)
    outputs = {"labels": folder / labels_name(image.path, options.format), "table": folder / f"{stem}_objects.csv"}
    if is_image(image.path):  # A project cannot find a folder of frames again.
        outputs["project"] = folder / f"{stem}{SUFFIX}"
    wanted = {"ctc": options.ctc and f"{stem}_RES", "geff": options.geff and f"{stem}{GEFF}"}
    exports = {kind: folder / name for kind, name in wanted.items() if name}
    given = read_image(beside(options.labels, image.path)) if options.labels else None
    known = {} if given is None else known_frames(given, image, "T", options.frame)
    start = min(known, default=options.frame or 0)
    if start not in range(image.time_points):
        raise InputError(f"--frame must be from 0 to {image.time_points - 1}, not {start}.")
    make_folder(folder)
    check_outputs(outputs, [*image.files, *(given.files if given else ())], options.overwrite)
    for path in exports.values():
        check_tracks_destination(path, options.overwrite)
    with Project.create(None, image) as project, progress_bar(options, 1, "movie") as bar:
        for time, labels in known.items():
            project.paint((time,), whole_region(labels.shape), labels)
        if not known:
            if not project.find_all(start, monitor=shown_on(bar)):
                raise InputError(f"No cells were found in frame {start} of {image.name}. Give some with --labels.")
            project.accept_proposals()
        project.track(start, finds=options.finds, monitor=shown_on(bar))
        if "project" in outputs:
            project.save_copy(outputs["project"], options.overwrite)
        project.export_labels(outputs["labels"], overwrite=options.overwrite)
        project.export_table(outputs["table"], options.overwrite)
        for path in exports.values():
            project.export_tracks(path, overwrite=options.overwrite)
        lineage = project.lineage()
        return {
            "image": str(image.path),
            "notes": image.notes,
            "tracks": len(lineage.times),
            "divisions": len(lineage.daughters),
            "parents": dict(lineage.parents),
            "gap": project.lineage_gap(),
            "doubtful": [link._asdict() | {"frame": link.frame[0]} for link in project.doubtful_links()],
            "files": {kind: str(path) for kind, path in (outputs | exports).items()},
        }


def _described(facts: dict[str, Any]) -> list[str]:
    counts = f"{facts['tracks']:,} tracks, {facts['divisions']:,} divisions, {len(facts['doubtful']):,} links in doubt"
    lines = [*facts["notes"], f"{Path(facts['image']).name}: {counts}, gap {facts['gap']:.2g}"]
    for link in facts["doubtful"][:FLAGGED]:
        lines.append(f"  cell {link['id']}, frame {link['frame']}: {link['event']}, {link['probability']:.0%} likely")
    return lines + [f"Wrote {path}" for path in facts["files"].values()]
