"""Reads the benchmark sets: one folder a set, described by its cases.json. See README.md."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import tifffile

UNSURE = -1


@dataclass(frozen=True)
class Case:
    """One image as its owners saved it, with the truth that they drew."""

    set: str
    domain: str
    name: str
    image: np.ndarray
    truth: np.ndarray | None
    spacing: tuple[float, ...] | None
    channel_axis: int | None
    folder: Path
    entry: dict

    def random(self) -> np.random.Generator:
        """A generator that gives every tool the same prompts for this case."""
        return np.random.default_rng(zlib.crc32(f"{self.set}/{self.name}".encode()))

    def channels_last(self) -> np.ndarray:
        if self.channel_axis is None:
            return self.image[..., None]
        return np.moveaxis(self.image, self.channel_axis, -1)[..., :3]

    def voxel_size(self) -> np.ndarray:
        """Spacing relative to the finest axis."""
        size = np.array(self.spacing or [1.0] * (self.channels_last().ndim - 1))
        return size / size.min()


def read(path: Path) -> np.ndarray:
    return tifffile.imread(path) if path.suffix == ".tif" else iio.imread(path)


def load(root: Path, domains: list[str], only: list[str] | None = None) -> Iterator[Case]:
    """The cases of `domains`; `only` narrows them to named sets or domains."""
    for manifest in sorted(root.glob("*/cases.json")):
        folder, content = manifest.parent, json.loads(manifest.read_text())
        domain = content["domain"]
        if domain not in domains or (only and not {folder.name, domain} & set(only)):
            continue
        for entry in content["cases"]:
            yield Case(
                set=folder.name,
                domain=domain,
                name=entry["name"],
                image=read(folder / entry["image"]),
                truth=read(folder / entry["truth"]) if "truth" in entry else None,
                spacing=tuple(entry["spacing"]) if "spacing" in entry else None,
                channel_axis=entry["channel_axis"],
                folder=folder,
                entry=entry,
            )


def dice(found: np.ndarray, wanted: np.ndarray) -> float:
    return 2 * np.count_nonzero(found & wanted) / max(1, np.count_nonzero(found) + np.count_nonzero(wanted))


def around(start, stop, margin, shape) -> tuple[slice, ...]:
    """The box [start, stop) grown by `margin` and clipped to `shape`."""
    low = np.maximum(np.subtract(start, margin), 0)
    high = np.minimum(np.add(stop, margin), shape)
    return tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True))
