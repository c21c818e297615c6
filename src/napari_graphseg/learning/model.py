"""What has been learned, and its file."""

import functools
import hashlib
import io
import json
import uuid
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..grid import Array
from ..instances import features as instances
from ..learned import features as masks
from ..learned.network import UNet
from ..prompts import as_voxels
from ..terms.volume import Volume
from ..tracing import features as traces
from . import likeness

# It rises with any change of a network's features or of `likeness.texture`. New shipped weights need no new format,
# since a model holds whole networks.
FORMAT_KEY, FORMAT = "graphseg_model_format", 1
MAX_BYTES = 64 * 2**20  # unpacked
# The inputs and outputs of each task's network, by the number of dimensions.
CHANNELS = {
    "masks": dict.fromkeys((2, 3), (masks.FEATURES, 1)),
    "traces": {ndim: (traces.FEATURES, traces.OUTPUTS[ndim]) for ndim in (2, 3)},
    "instances": dict.fromkeys((2, 3), (instances.FEATURES, 3)),
}
_FACTS = {"task": str, "ndim": int, "channels": int, "objects": int, "before": float | None, "after": float | None}


@dataclass(frozen=True, eq=False)
class ModelPart:
    """What was learned for one task, on images with one number of dimensions and of channels.

    Attributes:
        objects: how many it learned from.
        before, after: the Dice on examples held out, of the shipped network and the tuned one. None if too few.
        weights: from `quantised`. There are none if the shipped network is to be used.
        arrays: whatever else the task keeps. "textures" says which images are like the examples.
    """

    task: str
    ndim: int
    channels: int
    objects: int
    before: float | None = None
    after: float | None = None
    weights: Mapping[str, Array] = field(default_factory=dict, repr=False)
    arrays: Mapping[str, Array] = field(default_factory=dict, repr=False)

    @property
    def is_in_use(self) -> bool:
        return bool(self.weights)

    @functools.cached_property
    def network(self) -> UNet:
        arrays = {name: array for name, array in self.weights.items() if not name.endswith(".step")}
        return UNet({name: array * self.weights.get(f"{name}.step", np.float32(1)) for name, array in arrays.items()})

    def suits(self, volume: Volume, voxel: Array) -> bool:
        """Whether it is in use, and the image round the voxel is like its examples."""
        if not self.is_in_use or (volume.ndim, volume.channels) != (self.ndim, self.channels):
            return False
        return likeness.is_like(self.arrays["textures"], likeness.texture(volume, voxel))

    def __str__(self) -> str:
        source = f"{self.ndim}D {self.task} from {self.objects} object{'' if self.objects == 1 else 's'}"
        if self.task == "instances" and not self.is_in_use:
            return f"{source}: their size and appearance"
        if self.before is None or self.after is None:
            return f"{source}: too few to test, so not in use"
        scores = f"Dice {self.before:.2f} to {self.after:.2f} on examples held out"
        return f"{source}: {scores}" if self.is_in_use else f"{source}: no clear gain ({scores}), so not in use"


def quantised(arrays: Mapping[str, Array]) -> dict[str, Array]:
    """A network's arrays with a byte a weight, in steps that suit each filter."""
    packed = dict(arrays)
    for name, array in arrays.items():
        if array.ndim > 1:
            step = np.abs(array).max(axis=tuple(range(1, array.ndim)), keepdims=True) / np.float32(127)
            packed[f"{name}.step"] = step = np.maximum(step, np.float32(1e-12))
            packed[name] = np.rint(array / step).astype(np.int8)
    return packed


@dataclass(frozen=True, eq=False)
class Model:
    """What `learn` made of some examples. It holds no pixels or paths, and never changes.

    `str(model)` says what it learned from and what is in use. Models with the same `digest` are equal.

    Attributes:
        parts: what was learned for each task, and each number of dimensions and channels.

    Example:
        >>> model = gs.learn([gs.Example(image, labels)])
        >>> model.save("nuclei.npz")
    """

    parts: tuple[ModelPart, ...] = ()

    @property
    def is_in_use(self) -> bool:
        """Whether any part did better than the shipped network. If none did, the model changes no result."""
        return any(part.is_in_use for part in self.parts)

    @functools.cached_property
    def digest(self) -> str:
        """The SHA-256 of its content, which saving and loading keep."""
        digest = hashlib.sha256()
        for name, array in sorted(self._arrays().items()):
            digest.update(repr((name, array.dtype.str, array.shape)).encode() + array.tobytes())
        return digest.hexdigest()

    def suits(
        self, image: Any, voxel: ArrayLike, spacing: ArrayLike | None = None, channel_axis: int | None = None
    ) -> bool:
        """Whether it would be used for a box centred on this voxel of an image, or for a first click there."""
        volume, place = Volume(image, spacing, channel_axis), as_voxels(voxel, "The voxel", 1)
        if len(place) != volume.ndim:
            raise InputError(f"The voxel needs {volume.ndim} coordinates, not {len(place)}.")
        return any(part.suits(volume, place) for part in self.parts)

    def network(self, task: str, volume: Volume, voxel: Array) -> UNet | None:
        return next((part.network for part in self.parts if part.task == task and part.suits(volume, voxel)), None)

    def to_bytes(self) -> bytes:
        """The content of its file."""
        np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **self._arrays())
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, source: str = "This") -> "Model":
        """The inverse of `to_bytes`. `source` names the content in errors."""
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise ValueError("it is too large")
            with np.load(io.BytesIO(content)) as archive:
                arrays = {name: np.asarray(archive[name]) for name in archive.files}
            if (version := arrays[FORMAT_KEY].item()) == FORMAT:
                facts = json.loads(arrays["parts"].tobytes())
                return cls(tuple(_checked_part(own, arrays, index) for index, own in enumerate(facts)))
        except Exception as error:  # zipfile, zlib, json and NumPy have a dozen kinds between them
            raise InputError(f"{source} is damaged, or is not a model. Give a file that Model.save wrote.") from error
        raise InputError(f"{source} is a model of format {version!r}, and this version reads {FORMAT}. Learn it again.")

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write plain arrays in NumPy's .npz format, under exactly this name."""
        path = Path(path)
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another name, or pass overwrite=True.")
        # A file from `tempfile` would be readable by its owner alone.
        draft = path.with_name(f".saving-{uuid.uuid4().hex}")
        try:
            draft.write_bytes(self.to_bytes())
            draft.replace(path)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            raise InputError(f"Cannot write the model to {path}: {error.strerror}.") from error

    def _arrays(self) -> dict[str, Array]:
        facts = json.dumps([{name: getattr(part, name) for name in _FACTS} for part in self.parts])
        arrays: dict[str, Array] = {
            FORMAT_KEY: np.array(FORMAT, np.int64),
            "parts": np.frombuffer(facts.encode(), np.uint8),
        }
        for index, part in enumerate(self.parts):
            arrays |= {f"{index}.weights.{name}": array for name, array in part.weights.items()}
            arrays |= {f"{index}.arrays.{name}": array for name, array in part.arrays.items()}
        return arrays

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __str__(self) -> str:
        return "; ".join(map(str, self.parts)) or "Nothing learned: there were no objects"


def load_model(path: str | PathLike[str]) -> Model:
    """Read what `Model.save` wrote. No code in the file is run.

    Args:
        path: the model's file.

    Returns:
        A model for `model=`, equal to the one that was saved.

    Example:
        >>> gs.segment(image, [box], model=gs.load_model("nuclei.npz"))
    """
    try:
        with Path(path).open("rb") as file:
            return Model.from_bytes(file.read(MAX_BYTES), str(path))
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror or error}.") from error


def _checked_part(facts: dict[str, Any], arrays: Mapping[str, Array], index: int) -> ModelPart:
    weights, others = (
        {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
        for prefix in (f"{index}.weights.", f"{index}.arrays.")
    )
    part = ModelPart(**facts, weights=weights, arrays=others)
    inputs, outputs = CHANNELS[part.task][part.ndim]
    is_sound = all(isinstance(facts[name], kind) for name, kind in _FACTS.items())
    is_sound &= all(np.isfinite(array).all() for array in (*weights.values(), *others.values()))
    if is_sound and part.is_in_use:
        grid, (count, size) = (16,) * part.ndim, others["textures"].shape
        answer = part.network(np.ones((inputs, *grid), np.float32))
        is_sound = (
            count > 0 and size == likeness.SIZE and answer.shape == (outputs, *grid) and bool(np.isfinite(answer).all())
        )
    if part.task == "instances":
        sizes = {name: others[name].shape for name in instances.KIND_SHAPES}
        is_sound &= sizes == instances.KIND_SHAPES and bool((others["sizes"] > 0).all())
    if not is_sound:
        raise ValueError("its arrays do not fit together")
    return part
