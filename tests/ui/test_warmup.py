"""The first use ever, with an empty cache of compiled code."""

import json
import os
import subprocess
import sys
from concurrent.futures import Future

import numpy as np
from napari.utils._test_utils import read_only_mouse_event
from napari.utils.interactions import mouse_press_callbacks, mouse_release_callbacks
from pictures import DISCS, LEFT, dice

from napari_graphseg import Monitor, Progress
from napari_graphseg.io.project.interactive.prompt_kinds import BOX
from napari_graphseg.ui import warmup
from napari_graphseg.ui.layers.own_layers import Use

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

warmup._compile_elsewhere = watched
warmup.wait_for(warmup.stage(precompile.learn, 2), Monitor())
print(json.dumps([shares, len(_convolve.stats.cache_hits), len(_convolve.signatures)]))
"""

SOLVING = """
import napari_graphseg as gs
from napari_graphseg.kernel_cache import KernelCache
from napari_graphseg.samples import touching_nuclei
from napari_graphseg.ui import precompile

sample, load = touching_nuclei(), KernelCache.load_overload
for ndim in (2, 3):
    precompile.segment(ndim, "auto")
KernelCache.load_overload = lambda cache, *arguments: print(cache) or load(cache, *arguments)
for image, inside in ((sample.image[12], (32, 32)), (sample.image, (12, 32, 32))):
    segmenter, box = gs.Segmenter(image), gs.Box((2,) * image.ndim, (22, 100, 100)[-image.ndim :])
    for prompts in ([gs.Seeds([inside])], [box], [box, gs.Seeds([inside], 0)]):
        segmenter.solve(prompts).readout()
"""


def test_real_boxes_and_clicks_need_no_kernel_that_the_tiny_job_lacks():
    assert subprocess.check_output([sys.executable, "-c", SOLVING], text=True) == ""


def test_another_process_compiles_and_tells_how_far_it_is(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    shares, loaded, in_use = json.loads(subprocess.check_output([sys.executable, "-c", WAITING], env=environment))
    assert loaded == in_use > 0
    assert len(shares) > 2 and (np.diff(shares) > 0).all() and 0 < shares[0] < shares[-1] < 1


def test_the_share_that_is_compiled_reaches_the_progress_bar(monkeypatch):
    heard, stage = [], Future()
    monkeypatch.setitem(warmup._shares, stage, 0.4)
    warmup.wait_for(stage, Monitor(lambda progress: (heard.append(progress), stage.set_result(None))))
    assert heard == [Progress(warmup.COMPILING, 0.4)]


def test_a_click_is_answered_while_napari_compiles_for_boxes(desk):
    desk.workspace.shapes_compiled = Future()
    desk.viewer.add_image(DISCS)
    while desk.workspace.find(Use.PREVIEW) is None:
        desk.calls.get(timeout=600)()
    for kind, send in (("mouse_press", mouse_press_callbacks), ("mouse_release", mouse_release_callbacks)):
        send(desk.viewer, read_only_mouse_event(type=kind, position=(30, 24), pos=np.zeros(2), button=1))
    desk.settle()
    assert dice(desk.preview, LEFT) > 0.9 and desk.workspace.find(Use.BOXES) is None
    desk.workspace.shapes_compiled.set_result(None)
    desk.settle()
    assert desk.session.tools.current is BOX and len(desk.controller.marks) == 1
