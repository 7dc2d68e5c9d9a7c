"""How long runs will take, from a moment's work on this machine."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import torch

from rarebird.experiments.bench import Bench
from rarebird.experiments.tables import Run
from rarebird.models.anchor_coding import Truth
from rarebird.models.s2anet import S2ANet
from rarebird.recipes.fomc.base import Base
from rarebird.recipes.fomc.learn import build_objective
from rarebird.recipes.fomc.plan import Plan, plan_stage
from rarebird.recipes.quick.budget import budget_for
from rarebird.training.team import Team


class Cost(NamedTuple):
    name: str
    steps: int
    seconds: float | None
    """Of the network's own work, in training and scoring. Not estimated for the quick recipe."""
    done: bool


def estimate(bench: Bench, runs: Sequence[Run]) -> list[Cost]:
    team, effort, protocol = bench.team, bench.effort, bench.protocol
    device, shots = team.device, cache(bench.shots)
    first = plan_stage(shots(Run("base")), bench.options, effort, device, None, protocol.epochs)
    base = Base(first.shape, {}, (), first.level.scale)
    test_pixels = sum(image.scene.width * image.scene.height for image in bench.test.images)

    costs, paces = [], {}
    for run in runs:
        options, done = bench.options_for(run), bench.scores(run) is not None
        drawn = shots(Run("fomc", run.shots) if run.shots else run)
        if options is None:
            costs.append(Cost(run.name, budget_for(effort, sum(drawn.counts())).steps, None, done))
            continue
        stage = (base, None) if run.shots else (None, protocol.epochs)
        plan = plan_stage(drawn, options, effort, device, *stage)
        if plan.freeze not in paces:
            paces[plan.freeze] = _seconds_a_pixel(plan, len(drawn.classes), team)
        training, searching = paces[plan.freeze]
        seconds = training * plan.schedule.steps * plan.batch * plan.sampling.side**2
        seconds += searching * test_pixels * plan.level.scale**2
        costs.append(Cost(run.name, plan.schedule.steps, seconds / team.size, done))
    return costs


def _seconds_a_pixel(plan: Plan, classes: int, team: Team) -> tuple[float, float]:
    """To train, and to search."""
    on_cpu = team.device.type == "cpu"
    count, side = (2, 384) if on_cpu else (plan.batch, plan.sampling.side)
    network = S2ANet(plan.shape, classes, upright=False)
    objective = build_objective(network, replace(plan, contrast=None), team)
    with torch.device(team.device):
        pixels = torch.zeros(count, side, side, 3, dtype=torch.uint8)
        known = torch.ones(count, side // 8, side // 8, dtype=torch.bool)
        zero = torch.zeros(1, dtype=torch.long)
        truth = Truth(torch.tensor([[99.0, 99, 60, 40, 1]]), zero, zero, known)

    def pace(work: Callable[[], object]) -> float:
        for _ in ("warm", "timed"):
            start = time.perf_counter()
            work()
            zero.item()  # waits for a GPU
        return (time.perf_counter() - start) / (count * side**2)

    training = pace(lambda: objective(pixels, truth).backward())
    with torch.no_grad():
        return training, pace(lambda: network.eval()(pixels))
