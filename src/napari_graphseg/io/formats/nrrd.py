"""NRRD's header. SimpleITK ignores its units, and cannot write a volume in parts."""

import gzip
import itertools
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..blocks import planes
from ..image import Image
from ..units import MICROMETRE, length_unit


def with_header(image: Image, path: Path) -> Image:
    with path.open(encoding="utf-8", errors="replace") as stream:
        header = "".join(itertools.takewhile(str.strip, stream))
    unit = re.search(r'^(?:space )?units:[\s"]*([^"\s]+)"', header, re.MULTILINE)
    return replace(image, unit=length_unit(unit[1]) if unit else None, is_labels="\ncontent: labels\n" in header)


def write(path: Path, labels: Image, dtype: np.dtype[Any]) -> None:
    letters = "XYZT"[: 4 if "T" in labels.axes else len(labels.axes)]
    count = len(letters)
    steps = np.diag([0.0, 0.0, 0.0, labels.step("T")])
    steps[:3, :3] = labels.affine[2::-1, 2::-1]
    fields = {
        "content": "labels",
        "type": dtype.name,
        "dimension": count,
        **({"space": "left-posterior-superior"} if count == 3 else {"space dimension": count}),
        "sizes": " ".join(str(labels.sizes.get(letter, 1)) for letter in letters),
        "space directions": " ".join(map(_vector, steps.T[:count, :count])),
        "space origin": _vector(labels.origin.get(letter, 0) for letter in letters),
        "kinds": " ".join("time" if letter == "T" else "domain" for letter in letters),
        "endian": "little",
        "encoding": "gzip",
    }
    if labels.unit:
        unit = {MICROMETRE: "um", "Å": "angstrom"}.get(labels.unit, labels.unit)
        fields["space units"] = " ".join('"s"' if letter == "T" else f'"{unit}"' for letter in letters)
    with path.open("wb") as file:
        file.write("\n".join(["NRRD0004", *(f"{name}: {value}" for name, value in fields.items()), "\n"]).encode())
        with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file) as stream:
            stream.writelines(plane.tobytes() for plane in planes(labels.data, dtype.newbyteorder("<")))


def _vector(values: Iterable[float]) -> str:
    return f"({','.join(repr(float(value)) for value in values)})"
