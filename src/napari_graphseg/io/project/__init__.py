"""The project, which owns an image's annotation. docs/projects.md describes its commands and its file."""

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
