"""FOMC's whole loss (Eq. 7)."""

from torch import Tensor, nn

from rarebird.models.anchor_coding import Truth, assign, loss
from rarebird.models.contrastive import ContrastiveMemory
from rarebird.models.s2anet import S2ANet


class FomcObjective(nn.Module):
    def __init__(self, network: S2ANet, memory: ContrastiveMemory | None) -> None:
        super().__init__()
        self.network, self.memory = network, memory

    def forward(self, pixels: Tensor, truth: Truth) -> Tensor:
        out, upright = self.network(pixels), self.network.upright
        rough, proposals = assign(out.anchors, truth), assign(out.refined, truth)
        total = loss(out.anchors, out.rough_logits, out.rough_deltas, rough, upright)
        total = total + loss(out.refined, out.logits, out.deltas, proposals, upright)
        if self.memory is None:
            return total
        features = out.class_features.flatten(0, 1)[proposals.positives]
        contrast = self.memory(features, proposals.class_ids, proposals.overlaps)
        return total + self.memory.settings.weight * contrast
