"""The worst misses and false finds of each class."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rarebird.core.arrays import Floats
from rarebird.evaluation.matching import Matches, Outcome, best_overlaps

_NEAR = 0.1  # IoU


class Mistake(NamedTuple):
    image: str
    corners: Floats
    reason: str


class Mistakes(NamedTuple):
    misses: list[Mistake]
    """Objects with no find, the largest first; then those found with the lowest scores."""
    false_finds: list[Mistake]
    """The highest scores first."""


def worst_mistakes(matches: Matches, name: str, count: int) -> Mistakes:
    """`matches` are those of the class `name`."""
    (truth, found, targets, overlaps), outcomes = matches, matches.outcomes(0.5)
    hits, false = outcomes == Outcome.TRUE, np.flatnonzero(outcomes == Outcome.FALSE)[:count]

    scores = np.full(len(truth), -np.inf)
    scores[targets[hits]] = found.scores[hits]
    # An object is as good as missed if a threshold that keeps it keeps more false finds than true.
    is_mostly_true = np.cumsum(hits) >= np.cumsum(outcomes == Outcome.FALSE)
    usable = found.scores[is_mostly_true].min(initial=np.inf)
    rows = np.flatnonzero((truth.class_names == name) & ~truth.difficult & (scores < usable))
    rows = rows[np.lexsort((-truth[rows].boxes[:, 2], scores[rows]))[:count]]
    misses = [
        Mistake(truth.image_names[n], truth.corners[n], _why_missed(scores[n], nearest))
        for n, nearest in zip(rows, best_overlaps(truth[rows], found)[1], strict=True)
    ]

    as_one_class = replace(truth, class_names=np.full(len(truth), name, dtype=object))
    false_finds = []
    for row, other, overlap in zip(false, *best_overlaps(found[false], as_one_class), strict=True):
        why = _why_false(overlaps[row], truth.class_names[other] if overlap > _NEAR else None)
        reason = f"{found.scores[row]:.2f}: {why}"
        false_finds.append(Mistake(found.image_names[row], found.corners[row], reason))
    return Mistakes(misses, false_finds)


def _why_missed(score: float, overlap: float) -> str:
    if np.isfinite(score):
        return f"scores only {score:.2f}"
    return f"loose box, IoU {overlap:.2f}" if overlap > _NEAR else "not found"


def _why_false(overlap: float, other_class: str | None) -> str:
    if overlap > _NEAR:
        return "a duplicate" if overlap > 0.5 else f"loose box, IoU {overlap:.2f}"
    return f"labelled {other_class}" if other_class else "nothing labelled"
