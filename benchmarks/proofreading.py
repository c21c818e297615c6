"""Spoils true masks, and counts the errors that the first tenth of the review finds, and that its mends put right.

python benchmarks/proofreading.py FOLDER SET [SET ...] [--cases 4] [--rounds 2]

Each set is a folder with a cases.json, whose "cases" give "image", "truth", "channel_axis" and perhaps "spacing".
Negative truth is unsure: it is left unlabelled, and a suspected miss there counts for nothing.
One object in twenty gets an error, and at least one in each image. A review has a step for each object.
An error is found by a step on any of its objects, and mended if each true object then has one with an IoU above 0.5
(a miss) or 0.75, and no other is left there.
"""

import argparse
import itertools
import json
import math
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from scipy import ndimage as ndi
from skimage.io import imread

import napari_graphseg as gs
from napari_graphseg.grid import Array, region_around
from napari_graphseg.instances.suspicions import ERRORS, MERGE, MISS, SPLIT, SPURIOUS, Suspicion

SPOILED, REVIEWED = 0.05, 0.1  # of the objects
FEWEST_OBJECTS, FEWEST_VOXELS = 10, 60


class Error(NamedTuple):
    sort: str
    ids: tuple[int, ...]  # in the spoiled labels
    true_ids: tuple[int, ...]


def spoil_one(labels: Array, id: int, sort: str, free: Array, spacing: Array, random: Any) -> Error | None:
    """Changes `labels`, unless this object cannot have such an error. `free` is sure background."""
    voxels, fresh = np.argwhere(labels == id), int(labels.max()) + 1
    if sort == MISS:
        labels[tuple(voxels.T)] = 0
        return Error(sort, (), (id,))
    if sort == SPLIT:
        heights = voxels * spacing @ random.normal(size=labels.ndim)
        labels[tuple(voxels[heights > np.quantile(heights, random.uniform(0.5, 0.75))].T)] = fresh
        return Error(sort, (id, fresh), (id,))
    if sort == SPURIOUS:
        for _ in range(20):
            moved = voxels - voxels.min(axis=0) + random.integers(labels.shape - np.ptp(voxels, axis=0))
            if (free[tuple(moved.T)] & (labels[tuple(moved.T)] == 0)).all():
                labels[tuple(moved.T)] = fresh
                return Error(sort, (fresh,), ())
        return None
    near = labels[region_around(voxels.min(axis=0), voxels.max(axis=0) + 1, 4, labels.shape)]
    others = np.setdiff1d(near[ndi.binary_dilation(near == id, iterations=4)], [0, id])
    others = [other for other in others.tolist() if 1 / 4 <= np.count_nonzero(labels == other) / len(voxels) <= 4]
    if not others:
        return None
    other = int(random.choice(others))
    between = ndi.binary_dilation(near == id, iterations=3) & ndi.binary_dilation(near == other, iterations=3)
    near[between & (near == 0) & ndi.binary_closing(np.isin(near, (id, other)), iterations=2)] = id
    labels[labels == other] = id
    return Error(sort, (id,), (id, other))


def spoil(truth: Array, spacing: Array, sorts: Iterator[str], random: Any) -> tuple[Array, list[Error]]:
    labels, errors = truth.clip(0).astype(np.int32), list[Error]()
    sizes = np.bincount(labels.ravel())[1:]
    for sort in itertools.islice(sorts, max(1, round(SPOILED * np.count_nonzero(sizes)))):
        used = {id for error in errors for id in (*error.ids, *error.true_ids)}
        for id in random.permutation(np.flatnonzero(sizes >= FEWEST_VOXELS) + 1)[:30].tolist():
            trial = labels.copy()
            error = None if id in used else spoil_one(trial, id, sort, truth == 0, spacing, random)
            if error and used.isdisjoint({*error.ids, *error.true_ids}):
                labels, errors = trial, [*errors, error]
                break
    return labels, errors


def is_about(step: Suspicion, error: Error, truth: Array) -> bool:
    if step.error == MISS:
        return error.sort == MISS and np.mean(truth[step.region][step.parts > 0] == error.true_ids[0]) > 0.5
    return not set(step.ids).isdisjoint(error.ids)


def mends(step: Suspicion, error: Error, truth: Array) -> bool:
    if set(step.ids) != set(error.ids) or step.parts.max() != len(error.true_ids):
        return False
    parts = np.zeros(truth.shape, np.int32)
    parts[step.region] = step.parts * (truth[step.region] >= 0)

    def iou(id: int) -> float:
        mask = truth == id
        own = parts == np.bincount(parts[mask], minlength=2)[1:].argmax() + 1
        return np.count_nonzero(own & mask) / np.count_nonzero(own | mask)

    return all(iou(id) > (0.5 if error.sort == MISS else 0.75) for id in error.true_ids)


def review(image: Array, truth: Array, labels: Array, errors: list[Error], **geometry: Any) -> Counter[str]:
    began = time.process_time()
    dice, suspicions = gs.proofread(image, labels, **geometry)
    counts = Counter({"ms": round(1000 * (time.process_time() - began)), "images": 1, "objects": len(dice)})
    steps = [s for s in suspicions if s.error != MISS or np.mean(truth[s.region][s.parts > 0] < 0) < 0.5]
    counts["suspicions"], suspected = len(steps), {id for step in steps for id in step.ids}
    others = sorted(dice.keys() - suspected, key=lambda id: (dice[id], id))
    steps += [Suspicion("", 0, (id,), (), -np.ones(1)) for id in others]  # These have no mend.
    for error in errors:
        own = [step for step in steps[: math.ceil(REVIEWED * len(dice))] if is_about(step, error, truth)]
        is_mended = any(mends(step, error, truth) for step in own)
        for sort in (error.sort, "all"):
            counts.update({sort: 1, f"{sort} found": int(bool(own)), f"{sort} mended": int(is_mended)})
    return counts


def cases_of(folder: Path) -> Iterator[tuple[Array, Array, dict[str, Any]]]:
    for case in json.loads((folder / "cases.json").read_text(encoding="utf-8"))["cases"]:
        image, truth = (read(folder / case[key]) for key in ("image", "truth"))
        if np.count_nonzero(np.bincount(truth[truth > 0]) >= FEWEST_VOXELS) >= FEWEST_OBJECTS:
            yield image, truth, {"spacing": case.get("spacing"), "channel_axis": case["channel_axis"]}


def read(path: Path) -> Array:
    values: Array = tifffile.imread(path) if path.suffix == ".tif" else imread(path)
    return values


def show(name: str, counts: Counter[str]) -> None:
    sorts = (f"{counts[f'{sort} found']}, {counts[f'{sort} mended']} of {counts[sort]}" for sort in (*ERRORS, "all"))
    each = (f"{counts[key] / max(counts['images'], 1):.0f}" for key in ("objects", "suspicions", "ms"))
    print(f"{name:20}", *(f"{cell:>16}" for cell in sorts), *(f"{cell:>10}" for cell in each), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--cases", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    options, total = parser.parse_args(), Counter[str]()
    titles = (f"{title:>10}" for title in ("objects", "suspicions", "CPU ms"))
    print(f"{'found, mended':20}", *(f"{sort:>16}" for sort in (*ERRORS, "all")), *titles)
    for name in options.sets:
        random, counts = np.random.default_rng([options.seed, zlib.crc32(name.encode())]), Counter[str]()
        sorts = itertools.cycle([MERGE, SPLIT, MISS, MERGE, SPLIT, MISS, SPURIOUS])
        for image, truth, geometry in itertools.islice(cases_of(options.folder / name), options.cases):
            for _ in range(options.rounds):
                labels, errors = spoil(truth, np.array(geometry["spacing"] or 1.0), sorts, random)
                counts += review(image, truth, labels, errors, **geometry)
        show(name, counts)
        total += counts
    show("all", total)


if __name__ == "__main__":
    main()
