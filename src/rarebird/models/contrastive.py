"""FOMC's memorable contrastive learning (Section III-C). It is used only in training."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

_EMBEDDING = 128
_MIN_IOU = 0.5  # θ
_NEWEST_WEIGHT = 0.95  # w₀
_EMPTY = -1


@dataclass(frozen=True)
class Contrast:
    weight: float = 0.3
    """λ in Eq. 7."""
    memory: int = 8192
    """N. With 0, proposals are compared only within their batch."""
    age_decay: float = 0.01
    """α in Eq. 6."""
    temperature: float = 0.3
    """τ, which the paper does not give."""
    iou_weight: bool = True
    projection: bool = True


class ContrastiveMemory(nn.Module):
    """A projection encoder, and a queue of past proposals with the newest first."""

    embeddings: Tensor
    class_ids: Tensor
    ages: Tensor

    def __init__(
        self, channels: int, settings: Contrast, gather: Callable[[Tensor], Tensor] = torch.clone
    ) -> None:
        """`gather` joins the rows of all processes, so that they keep one bank."""
        super().__init__()
        self.settings, self.gather = settings, gather
        self.project = nn.Sequential()
        if settings.projection:  # two 1×1 convolutions, computed only where there is a proposal
            layers = nn.Linear(channels, _EMBEDDING), nn.ReLU(), nn.Linear(_EMBEDDING, _EMBEDDING)
            self.project, channels = nn.Sequential(*layers), _EMBEDDING
        self.register_buffer("embeddings", torch.zeros(settings.memory, channels))
        self.register_buffer("class_ids", torch.full((settings.memory,), _EMPTY))
        self.register_buffer("ages", torch.zeros(settings.memory))

    def forward(self, features: Tensor, class_ids: Tensor, overlaps: Tensor) -> Tensor:
        """L_MCL of M proposals: features (M, channels), classes, and IoU with their boxes.

        They then join the queue.
        """
        centred = overlaps > _MIN_IOU  # Eq. 2
        embeddings = functional.normalize(self.project(features[centred]).float(), dim=1)
        class_ids, own = class_ids[centred], class_ids[centred, None]
        others = ~torch.eye(len(embeddings), dtype=torch.bool, device=embeddings.device)
        in_batch = self._pull(embeddings, embeddings, others, own == class_ids, 1.0)  # Eq. 4
        freshness = (_NEWEST_WEIGHT - self.settings.age_decay * self.ages).clamp(min=0)  # Eq. 6
        filled, alike = self.class_ids != _EMPTY, own == self.class_ids
        cross_batch = self._pull(embeddings, self.embeddings, filled, alike, freshness)  # Eq. 5
        self._enqueue(embeddings.detach(), class_ids)

        weights = overlaps[centred] if self.settings.iou_weight else 1  # Eq. 2
        return (weights * (in_batch + cross_batch)).sum() / max(len(features), 1)  # Eqs. 1 and 3

    def _pull(
        self, queries: Tensor, keys: Tensor, present: Tensor, alike: Tensor, weights: Tensor | float
    ) -> Tensor:
        """For each query, the weighted mean of -log p over the present keys of its class."""
        logits = (queries @ keys.T).float() / self.settings.temperature
        # Not -inf, which would give NaN where no key is present.
        log_p = logits.masked_fill(~present, -1e4).log_softmax(dim=1)
        partners = alike & present
        return -(log_p * partners * weights).sum(dim=1) / partners.sum(dim=1).clamp(min=1)

    def _enqueue(self, embeddings: Tensor, class_ids: Tensor) -> None:
        embeddings, class_ids, size = (
            self.gather(embeddings),
            self.gather(class_ids),
            len(self.ages),
        )
        self.embeddings = torch.cat([embeddings, self.embeddings])[:size]
        self.class_ids = torch.cat([class_ids, self.class_ids])[:size]
        self.ages = torch.cat([self.ages.new_zeros(len(class_ids)), self.ages + 1])[:size]
