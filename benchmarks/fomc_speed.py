"""Our S2A-Net beside mmrotate's at the paper's size, in turns, on the same weights and inputs.

A training step of two 512 px crops with 20 boxes each (ours with the contrastive memory too), a
search of one 1,024 px tile, and NMS of 20,000 scattered boxes.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from measure import machine, run, spread
from peer_setup import SCRIPTS, mmrotate_python

from rarebird.core.detector import Level
from rarebird.core.overlap import suppress
from rarebird.data.crops import Crop
from rarebird.models.contrastive import Contrast, ContrastiveMemory
from rarebird.models.objective import FomcObjective
from rarebird.models.published import read_published
from rarebird.recipes.fomc.detector import FomcDetector
from rarebird.recipes.fomc.learn import collate


def make_jobs() -> dict[str, torch.Tensor]:
    rng = np.random.default_rng(0)

    def boxes(count: int, extent: int) -> torch.Tensor:
        low, high = (0, 0, 30, 10, 0, 0), (extent, extent, 90, 30, 1.5, 1)
        return torch.tensor(rng.uniform(low, high, (count, 6))).float()

    return {
        "tile": torch.tensor(rng.integers(0, 256, (1, 1024, 1024, 3), dtype=np.uint8)),
        "crops": torch.tensor(rng.integers(0, 256, (2, 512, 512, 3), dtype=np.uint8)),
        "boxes": boxes(20, 512)[:, :5],
        "labels": torch.arange(20) % 15,
        "scattered": boxes(20_000, 8192),
    }


def time_ours(jobs: dict[str, torch.Tensor], checkpoint: Path) -> dict[str, float]:
    shape, weights, _ = read_published(checkpoint)
    level = Level(1, tuple(range(15)), 1024, 200)
    detector = FomcDetector(shape, tuple(map(str, level.class_ids)), (level,), upright=False)
    detector.network.load_state_dict(weights)
    objective = FomcObjective(detector.network, ContrastiveMemory(shape.width, Contrast()))
    objective.to(memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(objective.parameters(), 1e-5, momentum=0.9, weight_decay=1e-4)

    def step() -> None:
        truth = jobs["boxes"].numpy(), jobs["labels"].numpy(), np.ones((64, 64), dtype=bool)
        optimiser.zero_grad()
        objective.train()(*collate([Crop(p.numpy(), *truth) for p in jobs["crops"]])).backward()
        torch.nn.utils.clip_grad_norm_(objective.parameters(), 35)
        optimiser.step()

    def seconds(work: Callable[[], object]) -> float:
        work()
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    rows, one_class = jobs["scattered"].double().numpy(), np.zeros(20_000, dtype=int)
    return {
        "inference": seconds(lambda: detector.eval().predict(jobs["tile"].numpy(), level, 0.05)),
        "training step": seconds(step),
        "NMS": seconds(lambda: suppress(rows[:, :5], rows[:, 5], one_class, 0.1)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--nms-rounds", type=int, default=1, help="the peer's takes minutes")
    options, jobs, times = parser.parse_args(), make_jobs(), {}
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for number in range(options.rounds):
            given = dict(jobs)
            if number >= options.nms_rounds:
                del given["scattered"]
            torch.save(given, folder / "jobs.pt")
            output = run(mmrotate_python(), SCRIPTS / "timings.py", folder).output
            ours = time_ours(jobs, folder / "checkpoint.pth")
            for job, theirs in json.loads(output.splitlines()[-1]).items():
                times.setdefault(job, []).append((theirs, ours[job], theirs / ours[job]))
    print(machine())
    for job, rows in times.items():
        theirs, ours, ratios = (spread(column, 2) for column in zip(*rows, strict=True))
        print(f"{job}: mmrotate {theirs} s; rarebird {ours} s; ratio {ratios}")


if __name__ == "__main__":
    main()
