"""What a user can choose about a classifier. This imports nothing heavy, for `--help`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from rarebird.core.errors import require, require_within

Network = Literal["small", "resnet50"]
CHECKPOINTS, ONE_ASIDE_IN = 10, 6
"""How many checkpoints may vote, and how many chips there are for each one that ranks them."""


@dataclass(frozen=True)
class ClassifierOptions:
    network: Network = "small"
    size: int | None = None
    plain: bool = False
    vote: int = 1
    backbone: Path | None = None
    effort: str = "normal"
    seed: int = 0

    def __post_init__(self) -> None:
        networks = get_args(Network)
        require(self.network in networks, "--network", self.network, " or ".join(networks))
        require_within("--size", self.size, 16, 512)
        require_within("--vote", self.vote, 1, CHECKPOINTS)
        has_use = self.backbone is None or self.network == "resnet50"
        require(has_use, "With --backbone, --network", self.network, "resnet50")
