"""Learning with the quick recipe, from top to bottom."""

import math
from copy import deepcopy
from dataclasses import replace

import numpy as np

from rarebird.core.arrays import Floats
from rarebird.data.shots import Shots
from rarebird.models.device import repeatable
from rarebird.models.pretrained import load_dinov2
from rarebird.models.refiner import middles
from rarebird.recipes.job import Job
from rarebird.recipes.quick.adding import with_known_objects
from rarebird.recipes.quick.appraisal import Appraisal, appraise, warn_of_weakness
from rarebird.recipes.quick.bank import Bank, fill_bank, stacked
from rarebird.recipes.quick.budget import LOOKS, Budget, budget_for
from rarebird.recipes.quick.closeups import take_closeups
from rarebird.recipes.quick.detector import QuickDetector, Settings
from rarebird.recipes.quick.examples import choose_rivals, examples_of
from rarebird.recipes.quick.fitting import fit_head, fit_refiner
from rarebird.recipes.quick.lesson import Lesson
from rarebird.recipes.quick.levels import choose_levels, merge_levels
from rarebird.recipes.quick.likeness import (
    choose_proportions,
    choose_prototypes,
    choose_surroundings,
)
from rarebird.recipes.quick.places import Place, plan_views, views_of
from rarebird.recipes.quick.unboxed import find_unboxed, look_alike_cells
from rarebird.training.schedules import OneCycle

_TAP_DEPTHS = (0.25, 0.5, 0.75)  # the last quarter of the backbone costs time and adds nothing
_HEAD_RATE, _REFINER_RATE, _REVISED_RATE = 1.5e-3, 2e-3, 1e-3
_REVISED_VIEWS, _REVISED_STEPS = 0.19, 0.12  # of the budget's
_MOST_VIEWS_A_PLACE = 12
_REVISED_SURE = 0.4  # a trained head is surer than a scout, also of what is wrong


def learn_quick(
    shots: Shots, job: Job, base: QuickDetector | None = None
) -> tuple[QuickDetector, Floats]:
    """Returns a detector of the shots' classes that can join `base`, and a threshold for each."""
    rng, cache = np.random.default_rng(job.seed), None if base else job.cache
    last = cache.lesson if cache else None
    remarked, places = last.changes(shots) if last and last.suits(shots, job) else (None, [])
    if last and remarked and len(places) <= _REVISED_VIEWS * last.budget.views:
        budget, (detector, bank) = last.budget, _revise(last, remarked, places, job, rng)
    else:
        budget = budget_for(job.effort, sum(shots.counts()))
        detector, bank = _survey(shots, job, budget, base, rng)
        _learn_afresh(detector, bank, job, budget, rng)
    choose_surroundings(detector.newest.head, bank)
    choose_proportions(detector.newest.refiner.proportions, shots)
    choose_rivals(detector.newest.refiner, bank, rng)
    if cache:
        cache.lesson = Lesson(job, budget, shots, bank, detector)
    appraisals = appraise(bank, detector.newest.refiner)
    warn_of_weakness(shots, appraisals, base.classes if base else ())
    about = shots.counts(), shots.typical_sizes(), detector.newest.head.coherences.tolist()
    return detector.eval(), np.array(
        list(map(Appraisal.threshold, appraisals, *about, strict=True))
    )


def with_unboxed(shots: Shots, job: Job) -> Shots:
    """Partial labels with the objects that nobody boxed, as found or doubtful, for any recipe."""
    rng, budget = np.random.default_rng(job.seed), budget_for(job.effort, sum(shots.counts()))
    return shots if shots.complete else _survey(shots, job, budget, None, rng)[1].shots


def _survey(
    shots: Shots, job: Job, budget: Budget, base: QuickDetector | None, rng: np.random.Generator
) -> tuple[QuickDetector, Bank]:
    """An untrained detector, and the views' features with all that is believed of them."""
    levels = choose_levels(shots, base.levels if base else ())
    backbone = base.backbone if base else load_dinov2(job.backbone, _TAP_DEPTHS)
    looks = base.settings.looks if base else LOOKS[job.effort]
    settings = Settings(backbone.shape, backbone.taps, (tuple(range(len(shots.classes))),), looks)
    with repeatable(job.seed):
        detector = QuickDetector(settings, shots.classes, levels, shots.upright)
    detector.backbone = backbone
    head = detector.to(job.team.device).newest.head
    bank = fill_bank(shots, plan_views(shots, levels, budget.views, rng), backbone, rng)
    head.mean = bank.ground().mean(dim=0)
    if shots.complete:
        return detector, bank
    if base:
        bank = replace(bank, shots=with_known_objects(bank, base))
    scout, schedule = deepcopy(head), OneCycle(budget.scout_steps, _HEAD_RATE)
    fit_head(scout, bank, look_alike_cells(bank), schedule, job, rng, "Finding unboxed objects")
    return detector, replace(bank, shots=find_unboxed(bank, scout))


def _learn_afresh(
    detector: QuickDetector, bank: Bank, job: Job, budget: Budget, rng: np.random.Generator
) -> None:
    head, refiner = detector.newest.head, detector.newest.refiner
    fit_head(head, bank, None, OneCycle(budget.steps, _HEAD_RATE), job, rng, "Learning")
    choose_prototypes(head, bank)

    bank.closeups = take_closeups(bank, head, detector.backbone, budget.crops, rng)
    examples, _ = examples_of(bank)
    best_ious = examples.ious.amax(dim=1)
    empty = np.flatnonzero((best_ious <= best_ious.min() + 0.1).cpu())
    refiner.mean = middles(stacked(examples.features, empty)).mean(dim=0)
    schedule = OneCycle(budget.steps, _REFINER_RATE)
    fit_refiner(refiner, examples, schedule, job, rng, "Learning to fit boxes")


def _revise(
    last: Lesson, shots: Shots, places: list[Place], job: Job, rng: np.random.Generator
) -> tuple[QuickDetector, Bank]:
    """Go on from the last round's features and weights, with views of what is new."""
    budget, backbone = last.budget, last.detector.backbone
    detector = deepcopy(last.detector, {id(backbone): backbone})
    head, refiner = detector.newest.head, detector.newest.refiner
    # Only a withdrawn box is a reason to drop a level: accepted finds are of the easy sizes.
    kept = () if last.withdrawn(shots) else detector.levels
    detector.levels = merge_levels([*kept, *choose_levels(shots, detector.levels)])
    each = min(int(_REVISED_VIEWS * budget.views) // max(len(places), 1), _MOST_VIEWS_A_PLACE)
    views = views_of(places * each, shots, detector.levels, rng)
    old = last.carried_to(shots, 2 * budget.views - len(views), rng)
    bank = old.joined(fill_bank(shots, views, backbone, rng))
    if not shots.complete:
        bank = replace(bank, shots=find_unboxed(bank, head, _REVISED_SURE))
    schedule = OneCycle(math.ceil(_REVISED_STEPS * budget.steps), _REVISED_RATE)
    fit_head(head, bank, None, schedule, job, rng, "Revising", len(views))
    choose_prototypes(head, bank)

    if views:
        count = math.ceil(budget.crops * len(views) / budget.views)
        new = bank[list(range(len(old), len(bank)))]
        bank.closeups = [*old.closeups, *take_closeups(new, head, backbone, count, rng)]
    examples, fresh = examples_of(bank, len(views))
    fit_refiner(refiner, examples, schedule, job, rng, "Revising the fit", fresh)
    return detector, bank
