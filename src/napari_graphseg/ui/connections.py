"""Event connections that end together."""

from collections.abc import Callable
from typing import Any


class Connections:
    def __init__(self) -> None:
        self._made: list[tuple[Any, Callable[..., object]]] = []

    def add(self, emitter: Any, callback: Callable[..., object], **options: object) -> None:
        emitter.connect(callback, **options)
        self._made.append((emitter, callback))

    def close(self) -> None:
        for emitter, callback in self._made:
            emitter.disconnect(callback)
        self._made.clear()
