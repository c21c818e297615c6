"""Saved projects. docs/projects.md describes the format."""

from .database import FORMAT_VERSION, SUFFIX
from .excerpts import watch
from .inferred import Inferred, Station
from .masks import Mask
from .records import Certificate, Cut, ImageInfo, Record, Scene, Step, Traced
from .store import Project

__all__ = [
    "FORMAT_VERSION",
    "SUFFIX",
    "Certificate",
    "Cut",
    "ImageInfo",
    "Inferred",
    "Mask",
    "Project",
    "Record",
    "Scene",
    "Station",
    "Step",
    "Traced",
    "watch",
]
