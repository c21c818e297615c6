"""What a project keeps of learning. Nothing here loads numba until a model is used."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ....grid import Array

if TYPE_CHECKING:
    from ....learning import Model


@dataclass(frozen=True, eq=False)
class StoredModel:
    """A `Model` as the bytes of its file. `tasks` are those that it is in use for, and `summary` its own words."""

    digest: str
    tasks: tuple[str, ...]
    summary: str
    content: Array = field(repr=False)

    @classmethod
    def of(cls, model: "Model") -> "StoredModel":
        tasks = tuple(dict.fromkeys(part.task for part in model.parts if part.is_in_use))
        return cls(model.digest, tasks, str(model), np.frombuffer(model.to_bytes(), np.uint8))

    @cached_property
    def model(self) -> "Model":
        from ....learning import Model  # Loads numba.

        return Model.from_bytes(self.content.tobytes(), "The project's model")


@dataclass(frozen=True, eq=False)
class Learned:
    """The model of one class, and where it came from.

    Attributes:
        objects, images: how many there were to learn from.
        weight, own_weight: the summed weight of the examples then, in all images and in this one.
        generation: rises when a model is forgotten or loaded. Examples of earlier generations count no more.
        first_id: the lowest id of this project's objects that count.
        is_given: whether it was loaded, and so stays as it is.
    """

    model: StoredModel | None = None
    objects: int = 0
    images: int = 0
    weight: float = 0
    own_weight: float = 0
    generation: int = 0
    first_id: int = 0
    is_given: bool = False


NOTHING_LEARNED = Learned()


def unpacked(stored: StoredModel | None) -> "Model | None":
    return None if stored is None else stored.model


def digest_of_model(stored: StoredModel | None) -> str:
    return "" if stored is None else stored.digest
