"""The project, which owns an image's annotation. docs/projects.md describes its commands and its file."""

from .database import FORMAT_VERSION, SUFFIX
from .excerpts import watch
from .inferred import FrameIndex, Inferred
from .marks import Mark
from .masks import Mask
from .project import Project, project_of
from .records import Candidate, Certificate, Cut, ImageInfo, Record, Scene, Step, Traced, TracedTree
from .tables import Change

__all__ = [
    "FORMAT_VERSION",
    "SUFFIX",
    "Candidate",
    "Certificate",
    "Change",
    "Cut",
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
