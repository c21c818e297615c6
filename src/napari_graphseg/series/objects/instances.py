"""Further objects of the common kind, in an image whose first has been chosen."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ...grid import Array
from ...solvers.proposals.features import Looks, looks_of
from ...solvers.proposals.sources import Candidate, boxed
from .appearance import Histograms, WindowAppearance, overlap
from .matching import Descriptors, describe

FIRST_TRIES, MOST_TRIES = 6, 32  # places that are outlined in search of a second object, and in all
OWN_WEIGHT = 0.33  # at least, of the image's own object, against those of all the others together
# Shares of the chosen object's mean log odds: above which a cell is looked at, and which another object must reach.
CELL_SHARE, OBJECT_SHARE = 0.15, 0.4
LEAST_NATS = 0.55  # of an object's mean log odds
LEAST_SIZE, MOST_SIZE = 0.06, 3.0  # times the chosen object's cells
# The least overlap of a place with the network's outline, confidence in that, and χ² distance from its surroundings.
LEAST_AGREEMENT, LEAST_CONFIDENCE, LEAST_CONTRAST = 0.65, 0.65, 0.65
# A second object may differ from a chosen one by so many nats more than the chosen ones do, and by so many at most.
EXTRA_NATS, MOST_NATS = 3.0, 5.5


class Exemplar(NamedTuple):
    """A chosen object's look, and that of the rest of its window."""

    inside: Histograms
    outside: Histograms
    descriptors: Descriptors

    @classmethod
    def of(cls, candidate: Candidate, appearance: WindowAppearance) -> "Exemplar":
        descriptors = describe([candidate], np.array([looks_of(candidate)]), appearance)
        return cls(appearance.histograms(candidate.cells), appearance.histograms(~candidate.cells), descriptors)


def further_instances(
    chosen: Candidate, appearance: WindowAppearance, own: Exemplar, others: Sequence[Exemplar]
) -> list[Candidate]:
    """Clear objects with the look of those chosen here and in other images.

    Colours alone would often take a stranger, so one must also match a chosen object in shape. That shows that the
    image holds several, and the rest need not: they may be cut off by the border, or touch.
    """
    exemplars, rest = [own, *others], [1 / len(others)] * len(others)
    odds = appearance.log_odds(
        Histograms.mixed([e.inside for e in exemplars], [max(OWN_WEIGHT, rest[0]), *rest]),
        Histograms.mixed([e.outside for e in exemplars], [1, *rest]),
    )
    level, size = max(float(odds[chosen.cells].mean()), 0), np.count_nonzero(chosen.cells)
    usual = min(own.descriptors.distances(other.descriptors).item() for other in others)
    tolerance = min(usual + EXTRA_NATS, MOST_NATS)

    def is_twin(candidate: Candidate, looks: Looks) -> bool:
        descriptors = describe([candidate], np.array([looks]), appearance)
        distance = min(descriptors.distances(exemplar.descriptors).item() for exemplar in exemplars)
        return bool(distance <= tolerance and np.count_nonzero(candidate.cells) <= MOST_SIZE * size)

    places = appearance.pieces(np.where(ndi.binary_dilation(chosen.cells), -1, odds - CELL_SHARE * level))
    large = (place for place in places if np.count_nonzero(place.cells) >= LEAST_SIZE * size)
    found, has_twin = [], False
    for tries, place in enumerate(itertools.islice(large, MOST_TRIES)):
        if tries == FIRST_TRIES and not has_twin:
            break
        for candidate in boxed(place):
            looks = looks_of(candidate)
            if _is_clear(candidate, looks, place.cells) and _has_look(odds[candidate.cells], level):
                found.append(candidate)
                has_twin = has_twin or is_twin(candidate, looks)
    return found if has_twin else []


def _is_clear(candidate: Candidate, looks: Looks, place: Array) -> bool:
    is_sure = looks.confidence >= LEAST_CONFIDENCE and looks.colour_near >= LEAST_CONTRAST
    return is_sure and overlap(candidate.cells, place) >= LEAST_AGREEMENT


def _has_look(odds: Array, level: float) -> bool:
    return bool(odds.mean() >= max(LEAST_NATS, OBJECT_SHARE * level))
