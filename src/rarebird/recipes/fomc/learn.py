"""Either of FOMC's two stages (Section III-E), from top to bottom."""

import hashlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from rarebird.core.arrays import Floats
from rarebird.core.progress import each_of
from rarebird.data.crops import Crop, Crops
from rarebird.data.seekable import with_seekable_images
from rarebird.data.shots import Shots
from rarebird.models.anchor_coding import Truth
from rarebird.models.contrastive import ContrastiveMemory
from rarebird.models.device import repeatable
from rarebird.models.objective import FomcObjective
from rarebird.models.pretrained import load_resnet
from rarebird.models.s2anet import S2ANet
from rarebird.recipes.fomc.base import Base, start_from
from rarebird.recipes.fomc.detector import FomcDetector
from rarebird.recipes.fomc.options import Epochs, FomcOptions
from rarebird.recipes.fomc.plan import Plan, plan_stage
from rarebird.recipes.fomc.thresholds import Trial, choose_thresholds
from rarebird.recipes.job import Job
from rarebird.recipes.quick.learn import with_unboxed
from rarebird.training.loop import train
from rarebird.training.team import Team

_TRIALS_A_CLASS = 12
_MOST_LOADERS = 8


def learn_fomc(
    shots: Shots,
    job: Job,
    options: FomcOptions,
    base: Base | None = None,
    epochs: Epochs | None = None,
) -> tuple[FomcDetector, Floats]:
    """The base stage if there are `epochs`, and otherwise the few-shot stage.

    Returns the detector, and a threshold for each class.
    """
    team = job.team
    plan = plan_stage(shots, options, job.effort, team.device, base, epochs)
    with repeatable(job.seed):
        detector = FomcDetector(plan.shape, shots.classes, (plan.level,), shots.upright)
        if base:
            start_from(base, detector.network, shots.classes)
        else:
            load_resnet(detector.network.backbone, job.backbone)
        objective = build_objective(detector.network, plan, team)

        if not options.has("masking"):
            shots = shots.unmasked()
        checkpoint = job.scratch / f"{_identity(shots, plan, job, objective)}.pt"
        shots = with_unboxed(shots, replace(job, backbone=options.dinov2))
        shots = with_seekable_images(shots, job.scratch, team.rank / team.size)
        crops = Crops(shots, plan.level, plan.sampling, job.seed)
        train(
            objective,
            lambda steps: _batches(crops, steps, plan.batch, team),
            plan.schedule,
            team,
            "Learning the base classes" if epochs else "Learning",
            checkpoint,
        )
    trials = _trials(detector.eval(), shots, plan)
    return detector, choose_thresholds(trials, len(shots.classes))


def build_objective(network: S2ANet, plan: Plan, team: Team) -> FomcObjective:
    if plan.freeze == "backbone":
        network.backbone.requires_grad_(False)
    elif plan.freeze == "all-but-last":
        head = network.requires_grad_(False).head
        for last in (head.rough_box[-1], head.rough_class[-1], head.box[-1], head.classify):
            last.requires_grad_(True)
    memory = None
    if plan.contrast:
        memory = ContrastiveMemory(plan.shape.width, plan.contrast, team.gather)
    objective = FomcObjective(network, memory).to(team.device)
    return objective.to(memory_format=torch.channels_last)


def _batches(crops: Crops, steps: range, batch: int, team: Team) -> Iterator[tuple[Tensor, Truth]]:
    """Each step's crops are dealt out among the processes."""
    batch = max(batch, team.size)
    numbers = [list(range(n * batch + team.rank, (n + 1) * batch, team.size)) for n in steps]
    # On a CPU the network already has every core. Unless a loader is forked, it would run the
    # caller's script again.
    may_fork = team.device.type == "cuda" and sys.platform == "linux"
    loaders = min(_MOST_LOADERS, torch.multiprocessing.cpu_count() // 2) * may_fork
    loader = DataLoader(
        cast(Any, crops),
        batch_sampler=numbers,
        collate_fn=collate,
        num_workers=loaders,
        multiprocessing_context="fork" if loaders else None,
    )
    for pixels, truth in loader:
        yield pixels.to(team.device), Truth(*(column.to(team.device) for column in truth))


def collate(crops: Sequence[Crop]) -> tuple[Tensor, Truth]:
    pixels, boxes, class_ids, known = zip(*crops, strict=True)
    crop_ids = np.repeat(np.arange(len(crops)), list(map(len, boxes)))
    columns = np.concatenate(boxes, dtype=np.float32), np.concatenate(class_ids), crop_ids
    truth = Truth(*map(torch.from_numpy, (*columns, np.stack(known))))
    return torch.from_numpy(np.stack(pixels)), truth


def _identity(shots: Shots, plan: Plan, job: Job, objective: nn.Module) -> str:
    """All that decides the result, so that only the same job resumes from a checkpoint."""
    total = hashlib.sha256(
        repr((shots.digest(), plan, job.effort, job.seed, job.team.size)).encode()
    )
    for tensor in objective.state_dict().values():
        total.update(tensor.cpu().numpy().tobytes())
    return total.hexdigest()[:16]


def _trials(detector: FomcDetector, shots: Shots, plan: Plan) -> Iterator[Trial]:
    crops = Crops(shots, plan.level, replace(plan.sampling, tile_stride=None), seed=0)
    for number in each_of("Choosing thresholds", range(_TRIALS_A_CLASS * len(shots.classes))):
        pixels, boxes, class_ids, _ = crops[number]
        yield Trial(detector.predict(pixels[None], plan.level, 0.05), boxes, class_ids)
