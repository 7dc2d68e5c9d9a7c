import math

import pytest
import torch
from torch.nn import functional

from rarebird.models.contrastive import Contrast, ContrastiveMemory


def by_the_equations(batch, bank, settings):
    """Proposals are (embedding, class, IoU), and the bank's are (embedding, class, age)."""

    def term(z, y, keys):
        strengths = [math.exp(z @ key / settings.temperature) for key, _, _ in keys]
        partners = [
            -weight * math.log(strength / sum(strengths))
            for strength, (_, label, weight) in zip(strengths, keys, strict=True)
            if label == y
        ]
        return sum(partners) / len(partners) if partners else 0

    total = 0
    for i, (z, y, c) in enumerate(batch):
        others = [(key, label, 1) for j, (key, label, o) in enumerate(batch) if j != i and o > 0.5]
        past = [(key, label, max(0, 0.95 - settings.age_decay * t)) for key, label, t in bank]
        phi = (c > 0.5) * (c if settings.iou_weight else 1)
        total += phi * (term(z, y, others) + term(z, y, past))
    return total / max(len(batch), 1)


@pytest.mark.parametrize(
    "settings",
    [
        Contrast(),
        Contrast(memory=9, age_decay=0.4, temperature=0.1),
        Contrast(memory=40, age_decay=0.4, iou_weight=False, projection=False),
        Contrast(memory=0),
    ],
)
def test_the_loss_matches_a_plain_loop_step_after_step(settings):
    torch.manual_seed(0)
    memory, bank = ContrastiveMemory(6, settings), []
    for count in (1, 8, 0, 12, 3, 10):
        features = torch.randn(count, 6, requires_grad=True)
        classes, overlaps = torch.randint(3, (count,)), torch.rand(count) * 0.7 + 0.3
        embeddings = functional.normalize(memory.project(features), dim=1).detach()
        batch = list(zip(embeddings, classes.tolist(), overlaps.tolist(), strict=True))

        loss = memory(features, classes, overlaps)
        assert loss.item() == pytest.approx(by_the_equations(batch, bank, settings), abs=1e-5)
        loss.backward()
        assert features.grad.isfinite().all()
        newest = [(z, y, 0) for z, y, c in batch if c > 0.5]
        bank = (newest + [(z, y, age + 1) for z, y, age in bank])[: settings.memory]
    assert not memory.embeddings.requires_grad
