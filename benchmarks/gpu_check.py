"""Both recipes' networks on a GPU: against the CPU's results, then their speed, then a profile.

It needs only torch and numpy, and uses random weights and pixels. From the checkout:
`PYTHONPATH=src python benchmarks/gpu_check.py`. It fails if a result differs too much.
"""

import argparse
import sys
import time
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rarebird.models import (
    anchor_coding,
    centre_coding,
    centre_head,
    device,
    dinov2,
    refiner,
    s2anet,
)
from rarebird.models.contrastive import Contrast, ContrastiveMemory
from rarebird.models.finds import Finds
from rarebird.models.objective import FomcObjective

CLASSES = 3
TOLERANCES = {"float32": 1e-3, "mixed": 0.1}


class Case(NamedTuple):
    network: nn.Module
    loss: Callable[[nn.Module, Tensor], Tensor]
    search: Callable[[nn.Module, Tensor], Tensor]
    """The best score in each tile, by way of its boxes."""
    sides: tuple[int, int]
    """Of a training crop, and of a tile."""


def boxes_in(side: int, count: int) -> np.ndarray:
    return np.random.default_rng(0).uniform((0, 0, 40, 15, 0), (side, side, 90, 40, 1), (count, 5))


def quick() -> Case:
    backbone = dinov2.Dinov2(dinov2.Shape(384, 12, 6, 518), (3, 6, 9))
    for values in (backbone.class_token, backbone.positions):
        nn.init.normal_(values, std=0.02)
    head = centre_head.CentreHead(backbone.channels, 384, CLASSES)
    head.prototypes.fill_(384**-0.5)
    head.mean.fill_(-1)
    head.output.bias.data += 1  # or no peak is high enough to be decoded
    cells, class_ids = centre_coding.cell_centres(36, 36), np.arange(5) % CLASSES
    heat, codes, weights = centre_coding.encode(cells, boxes_in(252, 5), class_ids, CLASSES)

    def loss(network: nn.Module, pixels: Tensor) -> Tensor:
        maps = (torch.tensor(m).float().to(pixels.device) for m in (heat, heat < 2, codes, weights))
        targets = centre_coding.Targets(*(m.expand(len(pixels), *m.shape) for m in maps))
        return centre_coding.loss(network(pixels), targets)

    def search(network: nn.Module, pixels: Tensor) -> Tensor:
        peaks = (
            network[1]
            .find(
                dinov2.by_windows(network[0].each, pixels, 252),
                tuple(range(CLASSES)),
                upright=False,
            )
            .numpy()
        )
        return torch.tensor([peaks.scores[peaks.tile_ids == n].max() for n in range(len(pixels))])

    return Case(nn.Sequential(backbone, head), loss, search, (252, 1008))


def second_look() -> Case:
    backbone = quick().network[0]
    network = refiner.Refiner(backbone.channels, CLASSES)
    network.exemplars.normal_(std=backbone.channels**-0.5)
    boxes = torch.tensor(boxes_in(252, 16)).float()

    def look(networks: nn.Module, tile: Tensor, boxes: Tensor) -> Tensor:
        return networks[0](refiner.cut_crops(tile, boxes.to(tile.device)))

    def loss(networks: nn.Module, pixels: Tensor) -> Tensor:
        features = torch.cat([look(networks, tile, boxes) for tile in pixels])
        torch.manual_seed(0)  # for the dropout
        shapes = (CLASSES,), (refiner.OFFSETS,), ()
        taught = (torch.rand(len(features), *shape).to(pixels.device) for shape in shapes)
        return refiner.RefinerObjective(networks[1])(features, *taught)

    def search(networks: nn.Module, pixels: Tensor) -> Tensor:
        class_ids = torch.arange(len(boxes)) % CLASSES
        finds = Finds(
            *(c.to(pixels.device) for c in (boxes, class_ids + 1.0, class_ids, class_ids))
        )
        found = [networks[1].refine(finds, partial(look, networks, t), False, 2) for t in pixels]
        return Finds.join(found).scores.cpu()

    return Case(nn.Sequential(backbone, network), loss, search, (252, 1008))


def fomc(side: int) -> Case:
    network = s2anet.S2ANet(s2anet.Shape(50, 256, 32), CLASSES, upright=False)
    objective = FomcObjective(network, ContrastiveMemory(256, Contrast()))

    def loss(objective: nn.Module, pixels: Tensor) -> Tensor:
        crops, side = pixels.shape[:2]
        with pixels.device:
            boxes, rows = torch.tensor(boxes_in(side, 60 * crops)).float(), torch.arange(60 * crops)
            known = torch.ones(crops, side // 8, side // 8, dtype=torch.bool)
        return objective(pixels, anchor_coding.Truth(boxes, rows % CLASSES, rows // 60, known))

    def search(objective: nn.Module, pixels: Tensor) -> Tensor:
        out = objective.network(pixels)
        boxes = anchor_coding.decode(out.refined, out.deltas, upright=False)
        return torch.cat([out.logits.sigmoid().amax(dim=(1, 2)), boxes[..., 2].mean(dim=1)]).cpu()

    return Case(objective.to(memory_format=torch.channels_last), loss, search, (side, side))


def pixels_of(count: int, side: int, where: torch.device) -> Tensor:
    values = np.random.default_rng(0).integers(0, 256, (count, side, side, 3), dtype=np.uint8)
    return torch.from_numpy(values).to(where)


def results(case: Case, where: torch.device) -> dict[str, Tensor]:
    network, pixels = deepcopy(case.network).to(where), pixels_of(2, min(case.sides[0], 256), where)
    loss = case.loss(network.train(), pixels)
    loss.backward()
    gradient = torch.cat([p.grad.flatten() for p in network.parameters() if p.requires_grad])
    with torch.no_grad():
        found = case.search(network.eval(), pixels)
    return {"loss": loss.detach().cpu(), "gradient": gradient.cpu(), "finds": found}


def set_precision(name: str, has_bfloat16: Callable[[torch.device], bool]) -> None:
    check = has_bfloat16 if name == "mixed" else lambda _: False
    device.has_bfloat16 = centre_head.has_bfloat16 = check


def measure(name: str, case: Case, where: torch.device, batch: int, repeats: int) -> None:
    network = case.network.to(where)
    optimiser = torch.optim.SGD(network.parameters(), 1e-6, momentum=0.9)
    crops, tiles = (pixels_of(batch, side, where) for side in case.sides)

    def step() -> float:
        optimiser.zero_grad()
        (loss := case.loss(network.train(), crops)).backward()
        optimiser.step()
        return loss.item()

    def search() -> None:
        with torch.no_grad():
            case.search(network.eval(), tiles)

    for unit, work, count in ((f"steps of {batch}", step, 1), ("tiles", search, batch)):
        work()
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        print(f"{name}: {repeats * count / (time.perf_counter() - start):.1f} {unit} a second")
    with torch.profiler.profile() as profile:
        step()
    print(profile.key_averages().table(sort_by="self_cpu_time_total", row_limit=8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    where, has_bfloat16, failed = parser.parse_args().device, device.has_bfloat16, False
    rehearsal = where.type == "cpu"
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    cases = {"quick": quick(), "refiner": second_look(), "fomc": fomc(256 if rehearsal else 1024)}
    for name, case in cases.items():
        set_precision("float32", has_bfloat16)
        expected = results(case, torch.device("cpu"))
        for precision, tolerance in TOLERANCES.items():
            set_precision(precision, has_bfloat16)
            for key, value in results(case, where).items():
                error = ((value - expected[key]).norm() / expected[key].norm()).item()
                failed |= not error <= tolerance
                print(f"{name}, {precision}, {key}: off by {error:.1e}")
    for name, case in cases.items():
        measure(name, case, where, *((1, 1) if rehearsal else (8, 10)))
    sys.exit("A result differs from the CPU's." if failed else 0)


if __name__ == "__main__":
    main()
