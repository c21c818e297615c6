"""The first use ever, with an empty cache of compiled code."""

import json
import os
import subprocess
import sys
from concurrent.futures import Future

import numpy as np

from napari_graphseg import Monitor, Progress
from napari_graphseg.ui import warmup

WAITING = """
import json
from napari_graphseg import Monitor
from napari_graphseg.learned.convolution import _convolve
from napari_graphseg.ui import precompile, warmup

shares, compile_elsewhere = [], warmup._compile_elsewhere

def watched(*arguments):
    for line in compile_elsewhere(*arguments):
        yield line
        shares.extend(warmup._shares.values())

precompile.draw, warmup._compile_elsewhere = lambda: None, watched
warmup.wait_for(warmup.stage(precompile.learn, 2), Monitor())
print(json.dumps([shares, len(_convolve.stats.cache_hits), len(_convolve.signatures)]))
"""

DRAWING = """
import numpy as np
from napari.components import ViewerModel
from numba.core import event
from napari_graphseg.ui.layer_roles import LayerRoles
from napari_graphseg.ui.layers.own_layers import Use, build_layer

with event.install_recorder("numba:compile") as compiled:
    viewer = ViewerModel()
    image = viewer.add_image(np.zeros((8, 30, 30)), axis_labels=tuple("zyx"))
    boxes = viewer.add_layer(build_layer(Use.BOXES, LayerRoles(viewer).source_of(image)))
    assert (boxes.ndim, boxes.nshapes) == (3, 0)
    boxes.add_rectangles([[(3, 2, 2), (3, 2, 9), (3, 9, 9), (3, 9, 2)]])
    viewer.dims.ndisplay = 3
print(len(compiled.buffer))
"""


def first_run(script, folder):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    return json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment))


def test_another_process_compiles_and_tells_how_far_it_is(tmp_path):
    shares, loaded, in_use = first_run(WAITING, tmp_path)
    assert loaded == in_use > 0
    assert len(shares) > 2 and (np.diff(shares) > 0).all() and 0 < shares[0] < shares[-1] < 1


def test_a_box_is_drawn_with_nothing_compiled(tmp_path):
    assert first_run(DRAWING, tmp_path) == 0


def test_the_share_that_is_compiled_reaches_the_progress_bar(monkeypatch):
    heard, stage = [], Future()
    monkeypatch.setitem(warmup._shares, stage, 0.4)
    warmup.wait_for(stage, Monitor(lambda progress: (heard.append(progress), stage.set_result(None))))
    assert heard == [Progress(warmup.COMPILING, 0.4)]
