"""Optimisers, and how their learning rates change."""

import math
from dataclasses import dataclass
from typing import ClassVar

from torch import nn
from torch.optim import SGD, AdamW
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, OneCycleLR

# By module name. Pretrained weights need only a nudge. AdamW moves each weight by about the rate a
# step, so a class layer, with few weights, needs more to lift a new class's score in time.
_RATE_SHARES = {"backbone": 0.2, "classify": 10}


@dataclass(frozen=True)
class OneCycle:
    """AdamW through one cycle, which gets furthest in few steps."""

    steps: int
    learning_rate: float
    max_gradient_norm: ClassVar[float] = 5.0

    def build(self, network: nn.Module) -> LRScheduler:
        groups: dict[float, list[nn.Parameter]] = {}
        for name, parameter in network.named_parameters():
            if parameter.requires_grad:
                share = math.prod(_RATE_SHARES.get(part, 1) for part in name.split("."))
                groups.setdefault(share * self.learning_rate, []).append(parameter)
        by_rate = [{"params": parameters} for parameters in groups.values()]
        optimiser = AdamW(by_rate, weight_decay=0.05, fused=True)
        return OneCycleLR(optimiser, list(groups), total_steps=self.steps, pct_start=0.15)


@dataclass(frozen=True)
class Stepped:
    """The paper's (Section IV-B): SGD that warms up, then falls tenfold at each of `decays`."""

    steps: int
    learning_rate: float
    warm_up: int
    decays: tuple[int, ...]
    max_gradient_norm: ClassVar[float] = 35.0

    def build(self, network: nn.Module) -> LRScheduler:
        def share(step: int) -> float:
            warmth = min(1, 1 / 3 + 2 / 3 * step / max(self.warm_up, 1))
            return warmth * 0.1 ** sum(step >= decay for decay in self.decays)

        trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
        return LambdaLR(SGD(trained, self.learning_rate, momentum=0.9, weight_decay=1e-4), share)


Schedule = OneCycle | Stepped
