"""Compiled kernels are kept between runs, and never outlive anything that went into them."""

import os
import subprocess
import sys

SOURCES = {
    "__init__": "",
    "constants": "import numpy as np\nIMPORTED = 10\nDOTTED = 20\nDEEP = 30\nTABLE = np.array([40])\nUNUSED = 0\n",
    "steps": """
from typing import NamedTuple
from numba import types
from numba.extending import intrinsic
from napari_graphseg.native import step
from .constants import DEEP

class Pair(NamedTuple):
    first: int
    second: int

@step
def inner():
    return 50

@step
def outer():
    return inner()

@step
def deep():
    return DEEP

@step
def defaulted(value=60):
    return value

@intrinsic
def emitted(_):
    return types.int64(), lambda context, *_: context.get_constant(types.int64, 70)
""",
    "kernels": """
from napari_graphseg.native import kernel
from . import constants
from .constants import IMPORTED, TABLE
from .steps import Pair, deep, defaulted, emitted, outer

CASES = [
    kernel(lambda pair: IMPORTED),
    kernel(lambda pair: constants.DOTTED),
    kernel(lambda pair: deep()),
    kernel(lambda pair: TABLE[0]),
    kernel(lambda pair: outer()),
    kernel(lambda pair: defaulted()),
    kernel(lambda pair: emitted()),
    kernel(lambda pair: pair.first),
]
print(*(case(Pair(80, 81)) for case in CASES), sum(len(case.stats.cache_hits) for case in CASES))
""",
}


def run(folder, *edits):
    """What the kernels of the edited package return in a new process, and how many came from the cache."""
    (folder / "package").mkdir(exist_ok=True)
    for name, text in SOURCES.items():
        for old, new in edits:
            text = text.replace(old, new)
        (folder / "package" / f"{name}.py").write_text(text)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-B", "-c", "import package.kernels"]
    *values, hits = map(int, subprocess.check_output(command, cwd=folder, env=environment).split())
    return values, hits


def test_a_kernel_is_compiled_again_exactly_when_something_in_it_has_changed(tmp_path):
    values = list(range(10, 90, 10))
    assert run(tmp_path) == (values, 0)
    assert run(tmp_path, ("UNUSED = 0", "UNUSED = 1"), ("@step", "# A remark.\n@step")) == (values, len(values))
    raised = [(str(value), str(value + 1)) for value in values[:-1]]
    assert run(tmp_path, *raised) == ([value + 1 for value in values[:-1]] + [80], 1)
    assert run(tmp_path, ("first: int\n    second: int", "second: int\n    first: int"))[0][-1] == 81
    assert run(tmp_path, ("Pair", "Couple"))[0] == values
