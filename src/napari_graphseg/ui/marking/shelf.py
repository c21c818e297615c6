"""Marks that wait while another image, or another level, is worked on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..layers.own_layers import Use, made_for
from ..layers.source import Source
from .marks import Mark
from .prompt_log import PromptLog
from .watchers import Item


class Shelved(NamedTuple):
    use: Use
    mark: Mark

    def item(self, source: Source) -> Item:
        """The mark for a new layer. Only strokes lie on the level's own grid."""
        mark, data = self.mark, self.mark.data
        if mark.kind == "stroke":
            data = np.unique(np.rint(source.on_level(mark.places[source.contains(mark.places)])).astype(int), axis=0)
        return Item(mark.kind, mark.label, data, mark.value)


def shelve(log: PromptLog) -> list[Shelved]:
    """The marks in the plugin's layers. The annotator's own layers keep theirs."""
    uses = (made_for(log.watchers[mark.layer_id].layer) for mark in log.marks)
    marks = (replace(mark, stands_for=(), turn=None) for mark in log.marks)  # Those are in voxels of the level.
    return [Shelved(use, mark) for use, mark in zip(uses, marks, strict=True) if use is not None]
