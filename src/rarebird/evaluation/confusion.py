"""F1 for each class of chips, and which are taken for which."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import numpy as np

from rarebird.core.arrays import Indices


@dataclass(frozen=True)
class ChipScores:
    f1: float
    precision: float
    recall: float
    chips: int


@dataclass(frozen=True)
class ChipEvaluation:
    classes: dict[str, ChipScores]
    """Those that have true chips."""
    confusion: dict[str, dict[str, int]]
    """For each true class, how many of its chips were given each name."""

    @property
    def macro_f1(self) -> float:
        return fmean(scores.f1 for scores in self.classes.values())

    def to_dict(self) -> dict[str, Any]:
        return {"macro_f1": self.macro_f1} | asdict(self)


def score_chips(truth: Sequence[str], given: Sequence[str], names: Sequence[str]) -> ChipEvaluation:
    counts, numbers = np.zeros((len(names),) * 2, dtype=int), {n: i for i, n in enumerate(names)}
    np.add.at(counts, ([numbers[each] for each in truth], [numbers[each] for each in given]), 1)
    columns = (
        each.tolist() for each in (counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0))
    )
    classes = {
        name: ChipScores(2 * right / (true + found), right / max(found, 1), right / true, true)
        for name, right, true, found in zip(names, *columns, strict=True)
        if true
    }
    confusion = {
        name: dict(zip(names, counts[numbers[name]].tolist(), strict=True)) for name in classes
    }
    return ChipEvaluation(classes, confusion)


def macro_f1(truth: Indices, given: Indices) -> float:
    names = np.arange(max(truth.max(), given.max()) + 1).astype(str)
    return score_chips(names[truth].tolist(), names[given].tolist(), names.tolist()).macro_f1
