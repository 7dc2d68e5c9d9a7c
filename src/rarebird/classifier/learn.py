"""The long-tail recipe: every class is drawn equally often, and the rare ones get a head start."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rarebird.classifier.views import fixed_views, jittered
from rarebird.core.arrays import Floats, Indices, Pixels
from rarebird.models.chip_net import ChipNet
from rarebird.models.device import repeatable
from rarebird.training.loop import train
from rarebird.training.schedules import OneCycle
from rarebird.training.team import Team

STEPS = {"low": 400, "normal": 1000, "high": 4000}

_BATCH, _LEARNING_RATE, _SMOOTHING = 48, 3e-3, 0.1
# Equal draws still leave a rare class fewer poses. More would suit chips whose classes are even,
# and less would suit chips as uneven as those learned from.
_RARITY_WEIGHT = 0.25
_CHIPS_AT_ONCE = 128


class _Objective(nn.Module):
    def __init__(self, network: ChipNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, chips: Tensor, class_ids: Tensor) -> Tensor:
        return functional.cross_entropy(self.network(chips), class_ids, label_smoothing=_SMOOTHING)


def learn_network(
    pixels: Pixels, class_ids: Indices, effort: str, seed: int, team: Team
) -> ChipNet:
    chips, labels = torch.from_numpy(pixels), torch.from_numpy(class_ids)
    counts = labels.bincount().float()

    def batches(steps: range) -> Iterator[tuple[Tensor, Tensor]]:
        for step in steps:
            state = np.random.SeedSequence([seed, step, team.rank]).generate_state(1)
            generator = torch.Generator().manual_seed(int(state[0]))
            rows = torch.multinomial(1 / counts[labels], _BATCH, True, generator=generator)
            yield jittered(chips[rows].to(team.device), generator), labels[rows].to(team.device)

    with repeatable(seed):
        network = ChipNet(len(counts)).to(team.device).to(memory_format=torch.channels_last)
        train(
            _Objective(network), batches, OneCycle(STEPS[effort], _LEARNING_RATE), team, "Learning"
        )
    with torch.no_grad():  # logit adjustment (Menon and others, 2021)
        network.head.bias.sub_(_RARITY_WEIGHT * counts.log().to(team.device))
    return network.eval()


@torch.no_grad()
def probabilities(network: ChipNet, pixels: Pixels) -> Floats:
    """(N, classes)."""
    parts = []
    for some in torch.from_numpy(pixels).split(_CHIPS_AT_ONCE):
        views = fixed_views(some.to(network.head.bias.device))
        parts.append(torch.stack([network(view) for view in views]).mean(dim=0).softmax(dim=1))
    return torch.cat(parts).cpu().numpy().astype(np.float64)
