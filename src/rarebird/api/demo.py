"""`demo`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rarebird.api.labels import evaluate
from rarebird.api.learning import check_learning, learn
from rarebird.core.address import AnyPath, optional_path

if TYPE_CHECKING:
    from rarebird.core.detections import Detections
    from rarebird.evaluation.scores import Evaluation


class Demo(NamedTuple):
    """What `demo` found, and where it left its files."""

    detections: Detections
    evaluation: Evaluation
    labels: Path
    layer: Path
    picture: Path


def demo(
    output: AnyPath = "rarebird-demo",
    *,
    seed: int = 0,
    device: str | None = None,
    backbone: AnyPath | None = None,
) -> Demo:
    """Generate a scene, learn from a few of its objects, find the rest, and score the result.

    Args:
        output: The folder for its files, whose names start with `demo-`.
        seed: Decides the scene, the shots and the model.
        device: As in `learn`.
        backbone: As in `learn`.
    """
    from rarebird.data.demo_files import draw_demo, write_demo_files
    from rarebird.models.device import choose_device
    from rarebird.models.pretrained import load_dinov2

    check_learning(None, "low", seed)
    choose_device(device)
    load_dinov2(optional_path(backbone), depths=(0,))  # fail before an earlier demo is replaced
    files = write_demo_files(Path(output), seed)
    model = learn(
        files.labels, files.model, effort="low", seed=seed, device=device, backbone=backbone
    )
    found = model.detect(files.scene, files.layer, device=device)
    draw_demo(files, found)
    return Demo(found, evaluate(files.truth, found), files.labels, files.layer, files.picture)
