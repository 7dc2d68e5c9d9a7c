"""Average precision, and the other measures that `evaluate` reports."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import numpy as np

from rarebird.core.arrays import Floats
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Labels
from rarebird.evaluation.matching import Matches, Outcome, match

log = logging.getLogger(__name__)

_WEAK_SCORE = 0.1


@dataclass(frozen=True)
class ClassScores:
    """Fractions, at IoU over 0.5 unless named. Difficult boxes count neither way."""

    ap50: float
    """VOC2007's 11-point AP."""
    ap50_all_points: float
    ap75: float
    precision: float
    recall: float
    count_error: float
    """(found - truth) / truth: positive for too many."""
    found: int
    truth: int


@dataclass(frozen=True)
class Evaluation:
    classes: dict[str, ClassScores]

    @property
    def map50(self) -> float:
        return fmean(scores.ap50 for scores in self.classes.values())

    @property
    def map50_all_points(self) -> float:
        return fmean(scores.ap50_all_points for scores in self.classes.values())

    @property
    def map75(self) -> float:
        return fmean(scores.ap75 for scores in self.classes.values())

    def to_dict(self) -> dict[str, Any]:
        means = {key: getattr(self, key) for key in ("map50", "map50_all_points", "map75")}
        return means | asdict(self)


def score(truth: Labels, found: Labels, classes: str | Sequence[str] | None = None) -> Evaluation:
    return score_matches(match(truth, found), classes)


def score_matches(matches: Matches, classes: str | Sequence[str] | None) -> Evaluation:
    """Score each class that has a true box which is not difficult."""
    truth, results = matches.truth, {}
    for name in truth.choose_classes(classes):
        if total := int(((truth.class_names == name) & ~truth.difficult).sum()):
            results[name] = _class_scores(matches.of_class(name), total)
    if not results:
        raise RarebirdError("The truth has no box to score: there is none, or all are difficult.")
    return Evaluation(results)


def note_understated_ap(evaluation: Evaluation, found: Labels) -> None:
    """By default `detect` keeps only the finds that make the count right."""
    lowest = found.scores.min(initial=1)
    if _WEAK_SCORE <= lowest < 1 and any(each.recall < 1 for each in evaluation.classes.values()):
        log.info(
            "No find scores under %.2f, so AP may be understated. To measure it, detect with "
            "--min-score 0.01.",
            lowest,
        )


def curve(matches: Matches, total: int, least_iou: float) -> tuple[Floats, Floats]:
    """Precision and recall after each find of one class, which has `total` true boxes."""
    outcomes = matches.outcomes(least_iou)
    hits = np.cumsum(outcomes[outcomes != Outcome.IGNORED] == Outcome.TRUE)
    return hits / np.arange(1, len(hits) + 1), hits / total


def _class_scores(matches: Matches, total: int) -> ClassScores:
    precision, recall = curve(matches, total, 0.5)
    return ClassScores(
        ap50=_eleven_point_ap(precision, recall),
        ap50_all_points=_all_point_ap(precision, recall),
        ap75=_eleven_point_ap(*curve(matches, total, 0.75)),
        precision=float(precision[-1]) if len(precision) else 0.0,
        recall=float(recall.max(initial=0)),
        count_error=(len(recall) - total) / total,
        found=len(recall),
        truth=total,
    )


def _eleven_point_ap(precision: Floats, recall: Floats) -> float:
    # These levels, rounding errors and all, are the devkit's: a recall of 0.3 misses its 0.3.
    return fmean(precision[recall >= level].max(initial=0) for level in np.arange(0, 1.1, 0.1))


def _all_point_ap(precision: Floats, recall: Floats) -> float:
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope @ np.diff(recall, prepend=0))
