"""The network's size, the working scale and the schedule of a stage."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from rarebird.core.arrays import Floats
from rarebird.core.detector import Level
from rarebird.core.errors import RarebirdError
from rarebird.data.crops import Crops, Sampling
from rarebird.data.shots import Shots
from rarebird.models.contrastive import Contrast
from rarebird.models.s2anet import Shape
from rarebird.recipes.fomc.base import Base
from rarebird.recipes.fomc.options import Epochs, FomcOptions, Size
from rarebird.training.schedules import OneCycle, Schedule, Stepped

SHAPES = {"small": Shape(depth=18, width=64, filters=16), "paper": Shape(50, 256, 32)}

# The small size, chosen on training images to suit two cores.
_SMALL_BASE_STEPS = {"low": 150, "normal": 1500, "high": 6000}
_SMALL_FEW_SHOT_STEPS = {"low": 150, "normal": 500, "high": 2000}
_SMALL_SIDE, _SMALL_BATCH, _LARGEST_SMALL_SIDE = 256, 8, 640
_SMALL_TILE, _SMALL_OVERLAP = 1024, 128

# The paper's size (Section IV-B). It gives the few-shot stage's decay, but not its end.
_PAPER_EFFORT = {"low": 1 / 8, "normal": 1, "high": 3}
_PAPER_TILE, _PAPER_STRIDE = 1024, 824
_PAPER_FEW_SHOT = Stepped(steps=10_000, learning_rate=1e-3, warm_up=200, decays=(8_000,))


@dataclass(frozen=True)
class Plan:
    shape: Shape
    level: Level
    sampling: Sampling
    batch: int
    """Crops a step, over all processes."""
    schedule: Schedule
    freeze: str
    contrast: Contrast | None


def choose_size(options: FomcOptions, base: Base | None, device: torch.device) -> Size:
    if base is None:
        return options.size or ("paper" if device.type == "cuda" else "small")
    size: Size = "small" if base.shape.width < SHAPES["paper"].width else "paper"
    if options.size not in (None, size):
        raise RarebirdError(f"--base is of the {size} size. Leave --size out.")
    return size


def plan_stage(
    shots: Shots,
    options: FomcOptions,
    effort: str,
    device: torch.device,
    base: Base | None,
    epochs: Epochs | None,
) -> Plan:
    """The base stage if there are `epochs`, and otherwise the few-shot stage."""
    size, sides = choose_size(options, base, device), shots.typical_sides()
    scale, class_ids = _scale(sides, shots.resolution, size, base), tuple(range(len(shots.classes)))
    schedule: Schedule
    if size == "small":
        level = Level(scale, class_ids, _SMALL_TILE, _SMALL_OVERLAP)
        side = 32 * math.ceil(sides[:, 0].max() * scale / 0.8 / 32 - 0.1)
        sampling = Sampling(min(max(side, _SMALL_SIDE), _LARGEST_SMALL_SIDE), None)
        batch = max(2, round(_SMALL_BATCH * (_SMALL_SIDE / sampling.side) ** 2))
        steps = (_SMALL_BASE_STEPS if epochs else _SMALL_FEW_SHOT_STEPS)[effort]
        steps *= 1 if base or epochs else 2
        schedule = OneCycle(options.steps or steps, 1e-3)
    else:
        level = Level(scale, class_ids, _PAPER_TILE, _PAPER_TILE - _PAPER_STRIDE)
        sampling, batch, schedule = Sampling(_PAPER_TILE, _PAPER_STRIDE), 12, _PAPER_FEW_SHOT
        if epochs:
            batch = 8
            steps = math.ceil(len(Crops(shots, level, sampling, 0).tiles) / batch)
            decays = tuple(steps * epoch for epoch in epochs.decays)
            schedule = Stepped(steps * epochs.count, 1e-2, epochs.warm_up_steps, decays)
        steps = options.steps or math.ceil(schedule.steps * _PAPER_EFFORT[effort])
        decays = tuple(decay * steps // schedule.steps for decay in schedule.decays)
        schedule = replace(schedule, steps=steps, decays=decays)

    shape = base.shape if base else SHAPES[size]
    if options.class_layer:
        shape = replace(shape, class_kernel=1 if options.class_layer == "fc" else 3)
    if epochs:
        return Plan(shape, level, sampling, batch, schedule, "nothing", None)
    return Plan(shape, level, sampling, batch, schedule, options.freeze, _contrast(options))


def _scale(sides: Floats, resolution: float | None, size: Size, base: Base | None) -> float:
    """As the base or the paper has it, unless objects would be lost to the anchors or the crops."""
    smallest, longest = np.sqrt(sides.prod(axis=1)).min(), sides[:, 0].max()
    if base and base.scale:
        wanted = base.scale * (
            resolution / base.resolution if resolution and base.resolution else 1
        )
    elif size == "paper":
        wanted = 1
    else:  # a little over the smallest anchor, if the longest class then fits in a crop
        wanted = max(min(40 / smallest, 0.8 * _SMALL_SIDE / longest), 20 / smallest)
    room = 0.8 * (_PAPER_TILE if size == "paper" else _LARGEST_SMALL_SIDE)
    return float(f"{min(max(min(wanted, room / longest), 10 / smallest), 4):.3g}")


def _contrast(options: FomcOptions) -> Contrast | None:
    if not (options.has("contrast") and options.contrast_weight):
        return None
    return Contrast(
        weight=options.contrast_weight,
        memory=options.memory_size * options.has("memory"),
        age_decay=Contrast.age_decay * options.has("ageing"),
        iou_weight=options.has("iou-weight"),
        projection=options.has("projection"),
    )
