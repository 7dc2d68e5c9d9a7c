"""What a user can choose about FOMC. This imports nothing heavy, because `--help` reads it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from rarebird.core.errors import require, require_within

Size = Literal["small", "paper"]
ClassLayer = Literal["fc", "conv"]
Freeze = Literal["backbone", "nothing", "all-but-last"]
PARTS = ("contrast", "memory", "ageing", "iou-weight", "projection", "masking")


@dataclass(frozen=True)
class FomcOptions:
    """The defaults are the paper's.

    Args:
        size: By default that of --base; or else small on a CPU, and the paper's on CUDA.
        without: Parts to switch off, as A,B: contrast, memory, ageing, iou-weight, projection,
            masking.
        class_layer: The last class layer: fully connected, or S2A-Net's 3x3 convolution. By default
            that of --base, or else fc.
        freeze: What the few-shot stage leaves alone. all-but-last is TFA.
        contrast_weight: The weight of the contrastive loss.
        memory_size: How many proposals the bank holds.
        steps: How many steps to train for, in place of --effort's.
        dinov2: A folder with DINOv2's weights, which find unboxed objects, to spare the download.
    """

    size: Size | None = None
    without: str = ""
    class_layer: ClassLayer | None = None
    freeze: Freeze = "backbone"
    contrast_weight: float = 0.3
    memory_size: int = 8192
    steps: int | None = None
    dinov2: Path | None = None

    def __post_init__(self) -> None:
        for option, value, allowed in (
            ("--size", self.size or "small", get_args(Size)),
            ("--class-layer", self.class_layer or "fc", get_args(ClassLayer)),
            ("--freeze", self.freeze, get_args(Freeze)),
            *(("--without", part, PARTS) for part in self._parts_off()),
        ):
            require(value in allowed, option, value, " or ".join(allowed))
        weight, memory, steps = self.contrast_weight, self.memory_size, self.steps
        require(0 <= weight < math.inf, "--contrast-weight", weight, "0 or more")
        require_within("--memory-size", memory, 0, 2**20)
        require(steps is None or steps > 0, "--steps", steps, "1 or more")

    def has(self, part: str) -> bool:
        return part not in self._parts_off()

    def _parts_off(self) -> list[str]:
        return self.without.replace(",", " ").split()


@dataclass(frozen=True)
class Epochs:
    """The base stage at the paper's size. The defaults are those for DOTA (Section IV-B)."""

    count: int = 12
    decays: tuple[int, ...] = (8, 11)
    warm_up_steps: int = 200
