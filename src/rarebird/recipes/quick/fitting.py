"""Training an expert's two networks on the bank."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from torch import Tensor, nn

from rarebird.models.centre_coding import CentreObjective
from rarebird.models.centre_head import CentreHead
from rarebird.models.device import repeatable
from rarebird.models.refiner import Refiner, RefinerObjective
from rarebird.recipes.job import Job
from rarebird.recipes.quick.bank import Bank, stacked
from rarebird.recipes.quick.examples import Examples, choose_exemplars
from rarebird.training.loop import train
from rarebird.training.schedules import OneCycle

_VIEWS_A_BATCH, _CROPS_A_BATCH = 12, 32
_NEW_SHARE = 0.5


def fit_refiner(
    refiner: Refiner,
    examples: Examples,
    schedule: OneCycle,
    job: Job,
    rng: np.random.Generator,
    title: str,
    new: int = 0,
) -> None:
    batches = _batches(examples, _CROPS_A_BATCH, new, rng)
    _train(RefinerObjective(refiner), batches, schedule, job, title)
    choose_exemplars(refiner, examples, new, rng)


def fit_head(
    head: CentreHead,
    bank: Bank,
    unknown: Tensor | None,
    schedule: OneCycle,
    job: Job,
    rng: np.random.Generator,
    title: str,
    new: int = 0,
) -> None:
    targets = bank.targets(unknown)
    rows = _batches((bank.features, *targets), _VIEWS_A_BATCH, new, rng)
    batches = ((features, type(targets)(*taught)) for features, *taught in rows)
    _train(CentreObjective(head), batches, schedule, job, title)


def _batches(
    columns: Sequence[Tensor | Sequence[Tensor]], size: int, new: int, rng: np.random.Generator
) -> Iterator[tuple[Tensor, ...]]:
    """Without end. The last `new` rows fill a share of each."""
    count = len(columns[0])
    firsts = np.where(np.arange(size) < _NEW_SHARE * size * bool(new), count - new, 0)
    while True:
        rows = rng.integers(firsts, count).tolist()
        yield tuple(stacked(column, rows) for column in columns)


def _train(
    objective: nn.Module, batches: Iterator[Any], schedule: OneCycle, job: Job, title: str
) -> None:
    with repeatable(job.seed):
        train(objective, lambda steps: islice(batches, len(steps)), schedule, job.team, title)
