"""GEFF, the graph exchange file format: a node for each cell in each time point, in a Zarr group with the labels."""

import itertools
import warnings
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from geff import GeffMetadata
from geff.core_io import read_to_memory, write_arrays
from geff_spec import Axis, RelatedObject

from ...errors import InputError
from ...grid import Array
from ..image import Image
from ..reading import reason_of
from ..units import LONG_NAMES
from .lineage import Lineage, TrackedLabels, centres_in, renumbered

LABELS, LABEL, FOUNDER = "labels", "label", "lineage_id"


def write_geff(path: Path, tracked: TrackedLabels, image: Image) -> None:
    """`path` is a draft of `atomic`. Positions are in frames and voxels, with a scale where `image` states one."""
    beside = path.with_name(f"{path.name}.{LABELS}")  # geff begins only where there is nothing.
    centres = _write_labels(beside, tracked, image.spatial_shape)
    _write_graph(path, tracked.lineage, centres, image)
    beside.rename(path / LABELS)


def _write_labels(path: Path, tracked: TrackedLabels, shape: tuple[int, ...]) -> dict[tuple[int, int], Array]:
    """Returns the centroids, by id and time point."""
    dtype = np.promote_types(np.uint16, np.min_scalar_type(max(tracked.lineage.times)))
    chunks = (1, *(min(side, 1024 if len(shape) == 2 else 128) for side in shape))
    stored = zarr.create_array(path, shape=(tracked.length, *shape), chunks=chunks, dtype=dtype, zarr_format=2)
    centres: dict[tuple[int, int], Array] = {}
    for time in range(tracked.length):
        stored[time] = labels = tracked.labels_at(time)
        centres |= {(id, time): centre for id, centre in centres_in(labels).items()}
    return centres


def _write_graph(path: Path, lineage: Lineage, centres: dict[tuple[int, int], Array], image: Image) -> None:
    letters = image.spatial_axes.lower()
    nodes = [(id, time) for id, times in lineage.times.items() for time in times]
    numbers = {node: number for number, node in enumerate(nodes, 1)}
    edges = [(numbers[a], numbers[b]) for a, b in itertools.pairwise(nodes) if a[0] == b[0]]
    for daughter, mother in lineage.parents.items():
        edges.append((numbers[mother, lineage.times[mother][-1]], numbers[daughter, lineage.times[daughter][0]]))
    ids, times = np.transpose(nodes)
    columns = {
        "t": times,
        **dict(zip(letters, np.transpose([centres[node] for node in nodes]), strict=True)),
        LABEL: ids,
    }
    columns[FOUNDER] = np.array([lineage.founders[id] for id, _ in nodes])
    unit = LONG_NAMES.get(image.unit or "")
    axes = [_axis("t", "time", "frame", image.spacing.get("T"), "second")]
    axes += [_axis(a, "space", "pixel", image.spacing.get(a.upper()), unit) for a in letters]
    # To GEFF, a mother and her only daughter are one tracklet.
    are_tracklets = all(len(daughters) > 1 for daughters in lineage.daughters.values())
    metadata = GeffMetadata(
        directed=True,
        axes=axes,
        node_props_metadata={},
        edge_props_metadata={},
        track_node_props={"lineage": FOUNDER, "tracklet": LABEL} if are_tracklets else {"lineage": FOUNDER},
        related_objects=[RelatedObject(type="labels", path=LABELS, node_prop=LABEL)],
    )
    properties: Any = {name: {"values": values, "missing": None} for name, values in columns.items()}
    node_ids, edge_ids = np.arange(1, len(nodes) + 1, dtype=np.uint64), np.array(edges, np.uint64).reshape(-1, 2)
    write_arrays(path, node_ids, properties, edge_ids, {}, metadata, zarr_format=2)


def read_geff(path: Path) -> TrackedLabels:
    """A cell keeps the label of its first node as its id, where no other cell has that."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Of older names, and of units that are not used here.
            graph = read_to_memory(path, edge_props=[])
            times, labels, stored = _nodes_of(graph, path)
    except InputError:
        raise
    except Exception as error:  # zarr, pydantic and geff each have their own.
        raise InputError(f"Cannot read {path} as GEFF: {reason_of(error)}.") from error
    numbers = {node: number for number, node in enumerate(graph["node_ids"].tolist())}
    sources: dict[int, int] = {}
    for edge in graph["edge_ids"].tolist():
        if not numbers.keys() >= set(edge):
            raise InputError(f"{path.name} has an edge from node {edge[0]} to {edge[1]}, but not both of those nodes.")
        source, target = sorted((numbers[node] for node in edge), key=times.__getitem__)
        if times[source] == times[target]:
            raise InputError(f"{path.name} links the nodes {edge[0]} and {edge[1]} within one time point.")
        if sources.setdefault(target, source) != source:
            raise InputError(f"In {path.name}, two cells merge into node {graph['node_ids'][target]}. Unlink one.")
    successors, fresh = Counter(sources.values()), itertools.count(max(labels) + 1)
    cells, parents, lives = dict[int, int](), {}, dict[int, list[int]]()
    cells_at = defaultdict[int, dict[int, int]](dict)
    for node in sorted(range(len(times)), key=times.__getitem__):
        if node in sources and successors[sources[node]] == 1:
            cell = cells[sources[node]]
        else:
            cell = next(fresh) if labels[node] in lives else labels[node]
            if node in sources:
                parents[cell] = cells[sources[node]]
        if labels[node] in cells_at[times[node]]:
            raise InputError(f"In {path.name}, two nodes of time point {times[node]} have the label {labels[node]}.")
        cells[node] = cells_at[times[node]][labels[node]] = cell
        lives.setdefault(cell, []).append(times[node])

    def labels_at(time: int) -> Array:
        """Labels that no node names are left out: they are candidates that a tracker did not choose."""
        try:
            values = np.asarray(stored[time])
        except Exception as error:  # Each codec has its own.
            raise InputError(
                f"The labels of {path.name} are damaged in time point {time}: {reason_of(error)}."
            ) from error
        if lacking := cells_at[time].keys() - np.unique(values).tolist():
            raise InputError(
                f"{path.name} has a node with label {min(lacking)} in time point {time}, but no such mask."
            )
        return renumbered(values, cells_at[time])

    return TrackedLabels(Lineage(lives, parents), stored.shape[0], labels_at)


def _nodes_of(graph: Any, path: Path) -> tuple[list[int], list[int], Any]:
    """Each node's time point and label, and the array of labels."""
    metadata = graph["metadata"]
    time = next((axis.name for axis in metadata.axes or () if axis.type == "time"), None)
    related = next((own for own in metadata.related_objects or () if own.type == "labels"), None)
    if time is None or not len(graph["node_ids"]):
        raise InputError(f"{path.name} has no {'time axis' if time is None else 'nodes'}, so it holds no tracks.")
    if related is None or (label := related.node_prop or related.label_prop) not in graph["node_props"]:
        raise InputError(f"{path.name} has points, but names no labels for them. Export it with its segmentation.")
    if not (place := path / related.path).is_dir():
        raise InputError(f"The labels of {path.name} are not at {place}. Copy them together with it.")
    stored = zarr.open(place, mode="r")
    stored = stored["0"] if isinstance(stored, zarr.Group) else stored  # The finest level of an OME-Zarr.
    times, labels = (graph["node_props"][name]["values"] for name in (time, label))
    if (times % 1).any() or times.min() < 0 or times.max() >= stored.shape[0]:
        raise InputError(f"The times in {path.name} must number the frames of its labels, 0 to {stored.shape[0] - 1}.")
    if (labels % 1).any() or labels.min() < 1 or stored.dtype.kind not in "iu":
        raise InputError(f"The labels of {path.name} must be whole numbers from 1 up.")
    return times.astype(int).tolist(), labels.astype(int).tolist(), stored


def _axis(name: str, kind: Any, unit: str, step: float | None, step_unit: str | None) -> Axis:
    return Axis(name=name, type=kind, unit=unit, scale=step, scaled_unit=step_unit if step else None)
