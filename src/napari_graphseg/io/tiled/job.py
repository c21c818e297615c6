"""All objects of one image file: the order of the tasks, going on after a stop, and the results."""

import hashlib
import json
import math
import secrets
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...grid import region_around
from ...instances import finder, tiles
from ...instances.features import Contrast
from ...instances.kind import WHOLE_VOXELS, Kind
from ...learning.kinds import UNLIKE, kind_for
from ...learning.model import Model
from ...monitor import Monitor
from ...terms.volume import Volume
from ..arrays.views import view
from ..atomic import atomic, check_not_source
from ..image import Image
from ..labels.label_image import check_destination, default_labels_suffix, write_labels
from ..project.batch.planning import chosen_time
from ..project.export import OVERLAY_SIDE
from ..project.records.image import fingerprint
from ..project.records.objects import VERSION
from ..reading import read_image
from .pyramid import Pyramid
from .stages import Stage, Stages
from .tasks import Tiles

LARGEST_PLAIN = 2**26  # Voxels. The labels of a larger image are OME-Zarr, unless another format is asked for.


class _Plan(NamedTuple):
    """`record` is the report so far, and `due` the files that are still to be written, by their kind."""

    tiles: Tiles
    contrast: Contrast
    kind: Kind
    record: dict[str, Any]
    due: dict[str, Path]


@dataclass(frozen=True)
class FindJob:
    """Writes NAME_labels, NAME_objects.csv and NAME_report.json to `folder`. The report also says what they are of.

    Attributes:
        suffix: of the labels; None for the usual one.
    """

    name: str
    image: Path
    open_image: Callable[[], Image]
    folder: Path
    model: Model | None = None
    time: int | None = None
    suffix: str | None = None
    label_class: str = ""
    has_overlay: bool = False
    overwrite: bool = False

    def stages(self) -> Stages:
        """Returns the report. The results do not depend on who does the tasks, or on how often it was stopped."""
        (plan,) = yield Stage("opening", [self._begin])
        if isinstance(plan, dict):
            return plan | {"solved": 0, "resumed": 0}
        work, tiling = plan.tiles, plan.tiles.tiling

        def each_tile(title: str, task: Callable[..., Any], *arguments: Any) -> Stage:
            return Stage(title, (partial(task, *arguments, tile) for tile in tiling), len(tiling))

        resumed = sum((yield each_tile("searching", work.search, plan.contrast, plan.kind, self.overwrite)))
        yield each_tile("settling seams", work.settle)
        ((count, energy, bound, pyramid),) = yield Stage("numbering", [partial(_number, work)])
        dice, doubtful = np.sum((yield each_tile("measuring", work.measure, self.label_class)), axis=0).tolist()
        levels = 0
        if "labels" in plan.due:  # Another format is written from the finest level alone.
            levels = len(pyramid.shapes) if plan.due["labels"].suffix == ".zarr" else 1
        for level in range(levels):
            fill = partial(pyramid.shrink, level) if level else partial(work.paint, pyramid)
            size = sum(1 for _ in pyramid.blocks(level))
            yield Stage(f"writing level {level}", (partial(fill, block) for block in pyramid.blocks(level)), size)
        record: dict[str, Any] = plan.record | {
            "count": count,
            "tiles": len(tiling),
            "expected_dice": round(dice / count, 3) if count else None,
            "to_check": int(doubtful),
            "energy": energy,
            "lower_bound": bound,
            "gap": energy - bound,
            "relative_gap": (energy - bound) / -bound if bound else 0.0,
            "scope": tiles.SCOPE if len(tiling) > 1 else finder.SCOPE,
        }
        yield Stage("saving", [partial(self._finish, work, pyramid, plan.due, record)])
        return record | {"solved": len(tiling) - resumed, "resumed": resumed}

    def _begin(self) -> _Plan | dict[str, Any]:
        """The plan, or the report if nothing is left to do."""
        image = self.open_image()
        if image.is_labels:
            raise InputError("It holds labels, not an image.")
        frame = image.frame(time := chosen_time(self.time, image))
        volume, outputs = Volume(*frame), self._outputs(image)
        contrast, files = tiles.contrast_for(volume), {kind: str(path) for kind, path in outputs.items()}
        pixels = fingerprint(frame.pixels, frame.channel_axis), contrast.median.tolist(), contrast.unit.tolist()
        source = {
            "image": _digest(pixels),
            "model": self.model and self.model.digest,
            "time point, geometry or class": _digest((time, image.affine.tolist(), image.unit, self.label_class)),
            "version of napari-graphseg": VERSION,
        }
        earlier = self._earlier(outputs["report"], source)
        is_done = "count" in earlier and not self.overwrite
        due = {kind: path for kind, path in outputs.items() if not (is_done and path.exists())}
        record = {"image": str(self.image), "source": source, "files": files, "notes": image.notes, "problems": []}
        if not due:
            return earlier | {"image": str(self.image), "files": files}
        for kind, path in due.items():
            check_not_source(path, image.files)
            if path.exists() and not self.overwrite and kind != "report":
                raise InputError(f"{path} exists. Choose another folder, or give --overwrite.")
        if "labels" in due:
            check_destination(due["labels"], image, self.overwrite)
        sample = tiles.busiest_part(volume) if math.prod(volume.shape) > WHOLE_VOXELS else volume
        kind_of_object = kind_for(sample, None, self.model, Monitor())
        if self.model is not None and kind_of_object.appearance is None:
            known = {(part.task, part.ndim, part.channels) for part in self.model.parts}
            if ("instances", volume.ndim, volume.channels) not in known:
                raise InputError(
                    f"The model knows no objects of {volume.ndim}D images with {volume.channels} channel(s). "
                    "Learn from such images too, or give --all without --model to find plain cells or nuclei."
                )
            record["notes"] = [*image.notes, f"Check this one: {UNLIKE}."]
        folder = self.folder / f".{self.name}.tiles"
        offers = folder / _digest((source, contrast.unit.tolist(), round(kind_of_object.radius, 2)))
        scratch = folder / f"run-{secrets.token_hex(4)}"
        for other in set(folder.glob("*")) - {offers}:
            shutil.rmtree(other, ignore_errors=True)
        scratch.mkdir(parents=True)
        if not is_done:
            _write_json(outputs["report"], record)
        work = Tiles(self.open_image, time, tiles.Tiling.of(volume, kind_of_object.radius), offers, scratch)
        return _Plan(work, contrast, kind_of_object, record, due)

    def _outputs(self, image: Image) -> dict[str, Path]:
        is_large = math.prod(image.spatial_shape) > LARGEST_PLAIN
        suffix = self.suffix or (".ome.zarr" if is_large else default_labels_suffix(self.image))
        endings = {"labels": f"labels{suffix}", "table": "objects.csv", "report": "report.json"}
        endings |= {"overlay": "overlay.png"} if self.has_overlay else {}
        return {kind: self.folder / f"{self.name}_{ending}" for kind, ending in endings.items()}

    def _earlier(self, path: Path, source: dict[str, Any]) -> dict[str, Any]:
        """The report of an earlier run of this job, which may be unfinished. Empty if there is none to heed."""
        if self.overwrite or not path.exists():
            return {}
        try:
            record = dict(json.loads(path.read_text("utf-8-sig")))
            changed = [name for name in source if record["source"][name] != source[name]]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is no report of a batch. Choose another folder, or give --overwrite.") from error
        if changed:
            raise InputError(
                f"{self.folder} holds {'results' if 'count' in record else 'an unfinished run'} for another "
                f"{' and another '.join(changed)}. Choose another folder, or give --overwrite."
            )
        return record

    def _finish(self, work: Tiles, pyramid: Pyramid, due: dict[str, Path], record: dict[str, Any]) -> None:
        image = work.image()
        work.join_tables(table := work.scratch / "table.csv")
        drafts = {"table": table, "labels": pyramid.path, "overlay": work.scratch / "overlay.png"}
        if "overlay" in due:
            _write_overlay(drafts["overlay"], work, image)
        for kind, path in due.items():
            if kind == "labels" and path.suffix != ".zarr":
                labels = read_image(pyramid.path)
                write_labels(path, view(labels.data, labels.axes, image.spatial_axes, {}), image, self.overwrite)
            elif kind in drafts:
                with atomic(path, self.overwrite) as draft:
                    shutil.move(drafts[kind], draft)
        _write_json(Path(record["files"]["report"]), record)
        shutil.rmtree(work.scratch.parent, ignore_errors=True)


def _number(work: Tiles) -> tuple[int, int, int, Pyramid]:
    count, energy, bound = work.number()
    dtype = np.promote_types(np.uint16, np.min_scalar_type(count))
    return count, energy, bound, Pyramid(work.scratch / "labels.ome.zarr", work.image(), dtype)


def _write_overlay(path: Path, work: Tiles, image: Image) -> None:
    """Of the middle slice; of a large one, the middle."""
    from ..overlay import write_overlay  # scikit-image is slow to import.

    shape = work.tiling.shape
    middle, reach = np.floor_divide(shape, 2), [0, OVERLAY_SIDE // 2, OVERLAY_SIDE // 2][-len(shape) :]
    labels = work.labels_in(region := region_around(middle, middle + 1, reach, shape), np.int64)
    pixels = np.asarray(image.frame(work.time).pixels[region])
    write_overlay(path, pixels.reshape(*labels.shape, -1).mean(axis=-1), labels)


def _digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _write_json(path: Path, record: dict[str, Any]) -> None:
    with atomic(path, overwrite=True) as draft:
        draft.write_text(json.dumps(record, indent=1, ensure_ascii=False), "utf-8")
