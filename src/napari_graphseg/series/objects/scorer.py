"""The forests that score proposals, and their file."""

import functools
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...grid import Array
from ...solvers.proposals.forest import Forest
from .features import PAIR_FEATURES, SINGLE_FEATURES, Traits, pair_features
from .matching import MATCH_FEATURES, Descriptors, match_features

# It rises with any change of the features, since a forest means nothing on others.
FORMAT_KEY, FORMAT = "graphseg_scorer_format", 1
MAX_BYTES = 16 * 2**20  # unpacked


@dataclass(frozen=True, eq=False)
class Scorer:
    """Judges proposals for object cosegmentation. Make one with `train_scorer` or `Scorer.load`.

    Attributes:
        single: from a proposal's features to the square of its overlap with the object.
        pair: from the features of two proposals, of two images, to the sum of their overlaps.
        matched: as `single`, but also from how well the proposal is matched in other images. A file may lack it.

    Example:
        >>> gs.cosegment([image, next_image], scorer=gs.Scorer.load("scorer.npz"))
    """

    single: Forest
    pair: Forest
    matched: Forest | None = None

    def of_matches(
        self,
        features: Array,
        descriptors: Descriptors,
        scores: Array,
        overlaps: Array,
        partners: Sequence[tuple[Descriptors, Array]],
    ) -> Array:
        """One image's `scores` from `single`, revised. See `matching.match_features`."""
        if self.matched is None:
            return scores
        return self.matched(np.column_stack([features, match_features(descriptors, scores, overlaps, partners)]))

    def of_pairs(self, first: Traits, second: Traits, first_scores: Array, second_scores: Array) -> Array:
        features = pair_features(first, second, first_scores, second_scores)
        return self.pair(features.reshape(-1, PAIR_FEATURES)).reshape(features.shape[:2])

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write plain arrays in NumPy's .npz format, under exactly this name."""
        path = Path(path)
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another name, or pass overwrite=True.")
        arrays = {FORMAT_KEY: np.array(FORMAT), **self.single.arrays("single."), **self.pair.arrays("pair.")}
        if self.matched is not None:
            arrays |= self.matched.arrays("matched.")
        try:
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                np.savez_compressed(draft := Path(folder, "scorer.npz"), allow_pickle=False, **arrays)
                draft.replace(path)
        except OSError as error:
            raise InputError(f"Cannot write the scorer to {path}: {error.strerror}.") from error

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Scorer":
        """Read what `save` wrote."""
        try:
            arrays = _read(path)
            if (version := arrays[FORMAT_KEY].item()) == FORMAT:
                single = Forest.checked(arrays, SINGLE_FEATURES, "single.")
                pair = Forest.checked(arrays, PAIR_FEATURES, "pair.")
                if "matched.roots" not in arrays:
                    return cls(single, pair)
                return cls(single, pair, Forest.checked(arrays, SINGLE_FEATURES + MATCH_FEATURES, "matched."))
        except OSError as error:
            raise InputError(f"Cannot read the scorer {path}: {error.strerror or error}.") from error
        except (
            EOFError,
            KeyError,
            MemoryError,
            RuntimeError,
            TypeError,
            ValueError,
            zipfile.error,
            zlib.error,
        ) as error:
            raise InputError(f"{path} is damaged, or is not a scorer. Give a file that Scorer.save wrote.") from error
        raise InputError(f"{path} is a scorer of format {version!r}, and this version reads {FORMAT}. Train it again.")


def _read(path: str | PathLike[str]) -> dict[str, Array]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ValueError("it is too large")
    with np.load(path) as archive:
        return {name: np.asarray(archive[name]) for name in archive.files}


@functools.cache
def default_scorer() -> Scorer:
    """The one that training/train_scorer.py fits on generated composites."""
    return Scorer.load(Path(__file__).with_name("scorer.npz"))
