"""What annotating a terabyte costs: the chunks read, the memory and the time.

The volume is an OME-Zarr of 8,192³ 16-bit voxels. Only the chunks around three balls are stored; reading any other
gives its fill value, and is counted all the same.
"""

import json
import re
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import numpy as np
import zarr
from zarr.storage import LocalStore

from napari_graphseg.cli import main
from napari_graphseg.io.reading import read_image

SIDE, CHUNK, RADIUS, STORED = 8192, 64, 14, 192
CENTRES = np.array([(1000, 7000, 300), (4096, 4096, 4096), (8000, 500, 6100)])
BALL = np.linalg.norm(np.indices((STORED,) * 3, np.float32) - STORED // 2, axis=0) <= RADIUS


def around(centre):
    return tuple(slice(at - STORED // 2, at + STORED // 2) for at in centre)


def write_volume(path):
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [0.5] * 3}]}
    pyramid = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": [level]}]}
    group = zarr.create_group(path, attributes={"ome": pyramid})
    volume = group.create_array("0", shape=(SIDE,) * 3, chunks=(CHUNK,) * 3, dtype="uint16", fill_value=120)
    values = np.random.default_rng(0).integers(100, 140, BALL.shape, np.uint16) + np.uint16(150) * BALL
    for centre in CENTRES:
        volume[around(centre)] = values


@contextmanager
def counting(path):
    """The chunks of the store at `path` that are asked for."""
    asked, get = set(), LocalStore.get

    async def counted(store, key, *arguments, **options):
        if store.root == path and (found := re.fullmatch(r"0/c/(\d+)/(\d+)/(\d+)", key)):
            asked.add(tuple(map(int, found.groups())))
        return await get(store, key, *arguments, **options)

    with patch.object(LocalStore, "get", counted):
        yield asked


def annotate(folder):
    """One ball from a box, one from a click, and one from a rectangle on one slice. Returns the measurements."""
    volume, labels, reach = folder / "volume.ome.zarr", folder / "labels.ome.zarr", RADIUS + 3
    write_volume(volume)
    (z, y, x), corners = CENTRES[2], [(-reach, -reach), (-reach, reach), (reach, reach), (reach, -reach)]
    rows = [f"0,rectangle,{vertex},{z},{y + down},{x + right}" for vertex, (down, right) in enumerate(corners)]
    (folder / "shapes.csv").write_text("\n".join(["index,shape-type,vertex-index,axis-0,axis-1,axis-2", *rows]))
    start, stop, click = (",".join(map(str, point)) for point in (CENTRES[0] - reach, CENTRES[0] + reach, CENTRES[1]))
    prompts = ["--box", f"{start}:{stop}", "--click", click, "--prompts", folder / "shapes.csv"]
    results = ["-o", labels, "--project", folder / "volume.graphseg", "--table", folder / "objects.csv", "--json"]
    began = time.perf_counter()
    with counting(volume) as chunks, redirect_stdout(StringIO()) as report:
        main(list(map(str, ["segment", volume, *prompts, *results])))
    seconds, written = time.perf_counter() - began, read_image(labels).data
    found = [written[around(centre)] != 0 for centre in CENTRES]
    distances = np.abs((np.array(list(chunks))[:, None] + 0.5) * CHUNK - CENTRES).max(axis=2).min(axis=1)
    return {
        "objects": len(json.loads(report.getvalue())["objects"]),
        "lowest Dice": min(2 * (mask & BALL).sum() / (mask.sum() + BALL.sum()) for mask in found),
        "chunks in the volume": (SIDE // CHUNK) ** 3,
        "chunks read": len(chunks),
        "chunks read over 256 voxels from an object": int((distances > 256).sum()),
        "chunks of labels written": written.nchunks_initialized,
        "project (kB)": (folder / "volume.graphseg").stat().st_size / 1e3,
        "seconds": seconds,
        "peak memory (MB)": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,  # Linux counts in kB.
    }


if __name__ == "__main__":
    # A process of its own, since a peak of memory is inherited from whatever started this one.
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, get_context("spawn")) as process:
        for name, value in process.submit(annotate, Path(scratch)).result().items():
            print(f"{name}: {round(value, 2)}")
