"""What napari's File menu calls."""

from typing import Any, TypeAlias

LayerData: TypeAlias = list[tuple[Any, dict[str, Any], str]]  # Each layer's data, attributes and type.
