"""Print the peer's seconds for each job of `fomc_speed.py`, once warm, as JSON."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from mmcv.ops import nms_rotated
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from mmrotate.structures import RotatedBoxes
from s2anet import build

folder = Path(sys.argv[1])
jobs, model = torch.load(folder / "jobs.pt"), build()
torch.save({"state_dict": model.state_dict()}, folder / "checkpoint.pth")
optimiser = torch.optim.SGD(model.parameters(), 1e-5, momentum=0.9, weight_decay=1e-4)


def batch(pixels: torch.Tensor) -> dict[str, list]:
    shape = tuple(pixels.shape[1:3])
    about = {"img_shape": shape, "ori_shape": shape, "scale_factor": (1, 1)}
    truth = InstanceData(bboxes=RotatedBoxes(jobs["boxes"]), labels=jobs["labels"])
    return {
        "inputs": list(pixels.movedim(-1, 1).flip(1)),
        "data_samples": [DetDataSample(metainfo=about, gt_instances=truth) for _ in pixels],
    }


def step(pixels: torch.Tensor) -> None:
    optimiser.zero_grad()
    losses = model.train()(**model.data_preprocessor(batch(pixels), True), mode="loss")
    model.parse_losses(losses)[0].backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 35)
    optimiser.step()


@torch.no_grad()
def search(pixels: torch.Tensor) -> None:
    model.eval().test_step(batch(pixels))


def seconds(work: Callable[[torch.Tensor], object], warm_up: torch.Tensor, job: str) -> float:
    work(warm_up)
    start = time.perf_counter()
    work(jobs[job])
    return time.perf_counter() - start


results = {
    "inference": seconds(search, jobs["tile"], "tile"),
    "training step": seconds(step, jobs["crops"][:, :256, :256], "crops"),
}
if "scattered" in jobs:
    results["NMS"] = seconds(
        lambda rows: nms_rotated(rows[:, :5], rows[:, 5], 0.1), jobs["scattered"][:99], "scattered"
    )
print(json.dumps(results))
