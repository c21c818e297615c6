"""From an answer to the objects that it adds."""

from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi

from ...errors import InputError
from ...grid import Region
from ...io.project import Cut, Mask, Record, Station, Step
from ..keeping.ledger import Change, Ledger
from ..layers.objects import Move
from ..workspace import Workspace
from .edits import apply_edits
from .reopening import written_down
from .request import Answer


def accept(answer: Answer, ledger: Ledger, workspace: Workspace) -> tuple[list[int], Change]:
    """Returns the ids, and what takes them back. Of a reopened object's parts, the first keeps its id."""
    request, source = answer.request, ledger.source
    frame, reopened = request.frame, request.reopened
    region, labels, _ = apply_edits(answer.result, answer.edits)
    there = source.labels(frame, ledger.objects.layer.data)[region]
    labels = labels * ((there == 0) | (there == (reopened.id if reopened else 0)))
    crops = {label: crop for label, crop in enumerate(ndi.find_objects(labels), 1) if crop is not None}
    if not crops:
        raise InputError("There is nothing to accept: the preview is empty. Click on the object.")
    notes = {
        "from_voxels": request.has_prior or len(crops) > 1,
        "options": (request.options.width, request.options.geodesic),
        "shape": request.options.shape,
    }
    records: dict[int, Record] = {}
    moves, fresh, steps = [], ledger.fresh_id(), _steps(answer, ledger)
    for label, crop in crops.items():
        place, inside = _shifted(crop, region), labels[crop] == label
        if reopened is not None and not records:
            record = (ledger.record(reopened.id) or Record(reopened.id)).in_frame(frame)
            before = ledger.masks(record.id).get(frame, Mask()) if record.id in (ledger.project or ()) else Mask()
            if dropped := before - Mask.of_crop(place, inside):
                moves.append(Move(source.indices(frame, dropped.voxels()), record.id, 0))
        else:
            record, fresh = Record(fresh), fresh + 1
        moves.append(Move(source.indices_in(frame, place, inside), 0, record.id))
        own = [mark for mark, owner in zip(request.marks, answer.owners, strict=False) if owner in (0, label)]
        marks = written_down(own, workspace)
        records[record.id] = replace(record, frame=frame, steps=steps.get(label, ()), notes=notes | {"marks": marks})
    origins = {} if reopened is None else {(reopened.id, Station(frame)): None}  # It is the annotator's from now on.
    return list(records), ledger.apply(Change(moves, records, origins))


def _steps(answer: Answer, ledger: Ledger) -> dict[int, tuple[Step, ...]]:
    """By label. Only a solve that ran to its end is a step, since only that can be replayed."""
    if (result := answer.solved) is None:
        return {}
    if np.array_equal(result.region_labels, answer.result.region_labels):
        result = answer.result  # Its bound may be tighter.
    cut = Cut.of(ledger.scene(answer.request.frame), answer.prompts, answer.request.settings, result)
    labels = result.region_labels.astype(np.promote_types(result.region_labels.dtype, np.uint8), copy=False)
    steps: dict[int, tuple[Step, ...]] = {}
    for label, crop in enumerate(ndi.find_objects(labels), 1):
        if crop is not None:
            mask = Mask.of_crop(_shifted(crop, result.region), labels[crop] == label)
            steps[label] = (replace(cut, label=label, mask=mask),)
    return steps


def _shifted(crop: Region, region: Region) -> Region:
    """A crop of `region`, in the coordinates of the image."""
    return tuple(slice(own.start + span.start, own.stop + span.start) for own, span in zip(crop, region, strict=True))
