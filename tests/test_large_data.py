import subprocess
import sys
from pathlib import Path

import pytest

from napari_graphseg.io.project.records.image import SAMPLES


@pytest.mark.skipif(sys.platform != "linux", reason="The benchmark reads Linux's peak of memory.")
def test_a_terabyte_is_annotated_from_the_chunks_near_the_objects():
    script = Path(__file__).parents[1] / "benchmarks/large_data.py"
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True, timeout=600).stdout
    measured = {name: float(value) for name, value in (line.split(": ") for line in printed.splitlines())}
    assert measured["objects"] == 3 and measured["lowest Dice"] > 0.9
    assert measured["chunks read"] < 1000 and measured["chunks read over 256 voxels from an object"] <= SAMPLES
    assert 3 <= measured["chunks of labels written"] <= 24 and measured["peak memory (MB)"] < 1000
