"""File ▸ Open and File ▸ Save Selected Layers for SWC."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...io.swc import read_swc, write_swc
from ...io.units import IN_MICROMETRES
from ..layers.own_layers import CENTRELINE_COLOUR, SIDE_IN_LINE_WIDTHS, SWC
from . import LayerData


def reader_for(path: str | list[str]) -> Callable[[str], LayerData] | None:
    return read if isinstance(path, str) else None


def read(path: str) -> LayerData:
    """A Vectors layer in the file's own coordinates, which is flat if the file is."""
    swc = read_swc(path)
    has_frames = len({len(tree.frame) for tree in swc.trees}) == 1
    has_depth = any(tree.points[:, 0].any() for tree in swc.trees)
    nodes = []
    for tree in swc.trees:
        frames = np.tile(tree.frame if has_frames else (), (len(tree.points), 1))
        nodes.append(np.hstack([frames, tree.points if has_depth else tree.points[:, 1:]]))
    ends = np.concatenate([places[tree.edges] for places, tree in zip(nodes, swc.trees, strict=True)])
    options = {
        "name": Path(path).stem,
        "vector_style": "line",
        "edge_color": CENTRELINE_COLOUR,
        "edge_width": np.ptp(np.concatenate(nodes)[:, -2:], axis=0).max() / SIDE_IN_LINE_WIDTHS or 1,
        "units": swc.unit if swc.unit in IN_MICROMETRES else None,
        "metadata": {SWC: swc},
    }
    return [(np.stack([ends[:, 0], ends[:, 1] - ends[:, 0]], axis=1), options, "vectors")]


def write(path: str, _: object, attributes: dict[str, Any]) -> list[str]:
    """Raises `OSError`: `Layer.save` would swallow a `ValueError`, and only warn of an invalid writer."""
    if SWC not in attributes["metadata"]:
        raise OSError(f"“{attributes['name']}” holds no centrelines. Select a layer that was traced or read as SWC.")
    try:
        write_swc(path, attributes["metadata"][SWC], overwrite=True)  # napari's dialog has asked.
    except InputError as error:
        raise OSError(str(error)) from error
    return [path]
