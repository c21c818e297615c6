import runpy
import tracemalloc
from pathlib import Path

from napari_graphseg.io.project.fingerprint import SAMPLES


def test_a_terabyte_is_annotated_from_the_chunks_near_the_objects(tmp_path):
    annotate = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/large_data.py"))["annotate"]
    tracemalloc.start()
    try:
        measured, peak = annotate(tmp_path), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert measured["objects"] == 3 and measured["lowest Dice"] > 0.9
    assert measured["chunks read"] < 1000 and measured["chunks read over 256 voxels from an object"] <= SAMPLES
    assert 3 <= measured["chunks of labels written"] <= 24 and peak < 500e6
