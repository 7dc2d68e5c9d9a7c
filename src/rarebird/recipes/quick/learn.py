"""Learning with the quick recipe, from top to bottom."""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rarebird.core.arrays import Floats
from rarebird.core.detections import Detections
from rarebird.data.shots import Shots
from rarebird.models.centre_coding import CentreObjective
from rarebird.models.centre_head import CentreHead
from rarebird.models.device import repeatable
from rarebird.models.finds import Peaks
from rarebird.models.pretrained import load_dinov2
from rarebird.models.refiner import Refiner, RefinerObjective, middles
from rarebird.recipes.job import Job
from rarebird.recipes.quick.bank import Bank, are_inner, fill_bank
from rarebird.recipes.quick.closeups import with_closeups
from rarebird.recipes.quick.detector import QuickDetector, Settings
from rarebird.recipes.quick.examples import Examples, choose_exemplars, examples_of
from rarebird.recipes.quick.lesson import Lesson
from rarebird.recipes.quick.levels import choose_levels
from rarebird.recipes.quick.places import Place, plan_views, views_of
from rarebird.recipes.quick.unboxed import find_unboxed, look_alike_cells
from rarebird.recipes.thresholds import Trial, choose_thresholds
from rarebird.training.loop import train
from rarebird.training.schedules import OneCycle


class Budget(NamedTuple):
    views: int
    scout_steps: int
    steps: int
    """The head's, and the refiner's."""
    crops: int


Learned = tuple[QuickDetector, Bank, list[Peaks]]
"""With what the head finds in each view."""

BUDGETS = {
    "low": Budget(views=200, scout_steps=150, steps=300, crops=1000),
    "normal": Budget(views=480, scout_steps=250, steps=800, crops=2800),
    "high": Budget(views=1440, scout_steps=400, steps=2000, crops=8000),
}

_TAP_DEPTHS = (0.25, 0.5, 0.75)  # the last quarter of the backbone costs time and adds nothing
_VIEWS_A_BATCH, _CROPS_A_BATCH = 12, 32
_HEAD_RATE, _REFINER_RATE = 1.5e-3, 2e-3
_THRESHOLD_SHARE = 0.29
_REVISED_VIEWS, _REVISED_STEPS = 0.19, 0.12  # of the budget's
_MOST_VIEWS_A_PLACE = 12
_REVISED_SURE = 0.4  # a trained head is surer than a scout, also of what is wrong
_REVISED_RATE, _NEW_SHARE = 1e-3, 0.5


def learn_quick(shots: Shots, job: Job) -> tuple[QuickDetector, Floats]:
    """Returns the detector, and a threshold for each class."""
    rng, last = np.random.default_rng(job.seed), job.cache.lesson if job.cache else None
    remarked, places = last.changes(shots) if last and last.suits(shots, job) else (None, [])
    if last and remarked and len(places) <= _REVISED_VIEWS * BUDGETS[job.effort].views:
        detector, bank, peaks = _revise(last, remarked, places, job, rng)
    else:
        detector, bank, peaks = _learn_afresh(shots, job, rng)
    if job.cache:
        job.cache.lesson = Lesson(job, shots, bank, detector)
    trials = _trials(bank, peaks)
    return detector.eval(), choose_thresholds(trials, len(shots.classes), _THRESHOLD_SHARE)


def with_unboxed(shots: Shots, job: Job) -> Shots:
    """Partial labels with the objects that nobody boxed, as found or doubtful, for any recipe."""
    return (
        shots if shots.complete else _survey(shots, job, np.random.default_rng(job.seed))[1].shots
    )


def _learn_afresh(shots: Shots, job: Job, rng: np.random.Generator) -> Learned:
    budget, (detector, bank) = BUDGETS[job.effort], _survey(shots, job, rng)
    head, refiner = detector.head, detector.refiner
    schedule = OneCycle(budget.steps, _HEAD_RATE)
    _fit_head(head, bank, None, schedule, job, rng, "Learning")
    head.prototypes = _prototypes(head, bank)

    peaks = _peaks(head, bank)
    bank = with_closeups(bank, peaks, detector.backbone, budget.crops, rng)
    examples, _ = examples_of(bank)
    best_ious = examples.ious.amax(dim=1)
    refiner.mean = middles(examples.features[best_ious <= best_ious.min() + 0.1]).mean(dim=0)
    schedule = OneCycle(budget.steps, _REFINER_RATE)
    _fit_refiner(refiner, examples, schedule, job, rng, "Learning to fit boxes")
    return detector, bank, peaks


def _survey(shots: Shots, job: Job, rng: np.random.Generator) -> tuple[QuickDetector, Bank]:
    """An untrained detector, and the views' features with all that is believed of them."""
    budget, levels = BUDGETS[job.effort], choose_levels(shots)
    backbone = load_dinov2(job.backbone, _TAP_DEPTHS)
    with repeatable(job.seed):
        settings = Settings(backbone.shape, backbone.taps)
        detector = QuickDetector(settings, shots.classes, levels, shots.upright)
    detector.backbone = backbone
    detector.to(job.team.device)
    bank = fill_bank(shots, plan_views(shots, levels, budget.views, rng), backbone, rng)
    detector.head.mean = bank.ground().mean(dim=0)
    if shots.complete:
        return detector, bank
    scout, schedule = deepcopy(detector.head), OneCycle(budget.scout_steps, _HEAD_RATE)
    _fit_head(scout, bank, look_alike_cells(bank), schedule, job, rng, "Finding unboxed objects")
    return detector, replace(bank, shots=find_unboxed(bank, scout))


def _revise(
    last: Lesson, shots: Shots, places: list[Place], job: Job, rng: np.random.Generator
) -> Learned:
    """Go on from the last round's features and weights, with views of what is new."""
    budget, backbone = BUDGETS[job.effort], last.detector.backbone
    detector = deepcopy(last.detector, {id(backbone): backbone})
    detector.levels, head = choose_levels(shots, detector.levels), detector.head
    each = min(int(_REVISED_VIEWS * budget.views) // max(len(places), 1), _MOST_VIEWS_A_PLACE)
    views = views_of(places * each, shots, detector.levels, rng)
    old = last.carried_to(shots, 2 * budget.views - len(views), rng)
    bank = old.joined(fill_bank(shots, views, backbone, rng))
    if not shots.complete:
        bank = replace(bank, shots=find_unboxed(bank, head, _REVISED_SURE))
    schedule = OneCycle(math.ceil(_REVISED_STEPS * budget.steps), _REVISED_RATE)
    _fit_head(head, bank, None, schedule, job, rng, "Revising", len(views))
    head.prototypes = _prototypes(head, bank)

    peaks = _peaks(head, bank)
    if views:
        new = bank[list(range(len(old), len(bank)))]
        count = math.ceil(budget.crops * len(views) / budget.views)
        new = with_closeups(new, peaks[len(old) :], backbone, count, rng)
        bank = replace(bank, closeups=[*old.closeups, *new.closeups])
    examples, fresh = examples_of(bank, len(views))
    _fit_refiner(detector.refiner, examples, schedule, job, rng, "Revising the fit", fresh)
    return detector, bank, peaks


def _fit_refiner(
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


def _fit_head(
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
    columns: Sequence[Tensor], size: int, new: int, rng: np.random.Generator
) -> Iterator[tuple[Tensor, ...]]:
    """Without end. The last `new` rows fill a share of each."""
    count = len(columns[0])
    firsts = np.where(np.arange(size) < _NEW_SHARE * size * bool(new), count - new, 0)
    while True:
        rows = torch.from_numpy(rng.integers(firsts, count))
        yield tuple(column[rows] for column in columns)


def _train(
    objective: nn.Module, batches: Iterator[Any], schedule: OneCycle, job: Job, title: str
) -> None:
    with repeatable(job.seed):
        train(objective, lambda steps: islice(batches, len(steps)), schedule, job.team, title)


def _prototypes(head: CentreHead, bank: Bank) -> Tensor:
    sums = torch.zeros_like(head.prototypes)
    for features, (boxes, class_ids, *_) in zip(bank.features, bank.objects, strict=True):
        clear = are_inner(boxes[:, :2])
        tile_ids = sums.new_zeros(clear.sum(), dtype=torch.long)
        descriptions = head.describe(features[None], sums.new_tensor(boxes[clear]), tile_ids)
        sums += torch.eye(len(sums))[class_ids[clear]].T.to(sums) @ descriptions
    return functional.normalize(sums, dim=1)


def _peaks(head: CentreHead, bank: Bank) -> list[Peaks]:
    classes = tuple(range(len(bank.shots.classes)))
    return [head.find(each[None], classes, bank.shots.upright).numpy() for each in bank.features]


def _trials(bank: Bank, peaks: Sequence[Peaks]) -> Iterator[Trial]:
    for (boxes, class_ids, *_), found in zip(bank.objects, peaks, strict=True):
        clear, rooted = are_inner(boxes[:, :2]), found._replace(scores=np.sqrt(found.scores))
        yield Trial(Detections(*rooted, bank.shots.classes), boxes[clear], class_ids[clear])
