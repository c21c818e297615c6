"""The project, which owns an image's annotation. docs/projects.md describes its commands and its file.

`project.py` puts `Project` together from `reader.py`, which answers questions, and `commands/`, which make changes.
They keep the values of `records/` in the file of `storage/`, as the JSON of `codec.py`. `case.py` reads the image, and
`places.py` finds its projects. `interactive/`, `batch/`, `tracking/` and `learning/` run the solvers for a project;
`export.py`, `branches.py` and `dataset.py` hand its objects to the writers.
"""

from .interactive.marks import Mark
from .project import Project, project_of
from .records.excerpts import watch
from .records.image import Frame, ImageInfo, Scene
from .records.inferred import FrameIndex, Inferred
from .records.masks import Mask
from .records.objects import Candidate, Certificate, Cut, Record, Step, Traced, TracedTree
from .storage.change import Change
from .storage.database import FORMAT_VERSION, SUFFIX

__all__ = [
    "FORMAT_VERSION",
    "SUFFIX",
    "Candidate",
    "Certificate",
    "Change",
    "Cut",
    "Frame",
    "FrameIndex",
    "ImageInfo",
    "Inferred",
    "Mark",
    "Mask",
    "Project",
    "Record",
    "Scene",
    "Step",
    "Traced",
    "TracedTree",
    "project_of",
    "watch",
]
