"""The weights that a stage starts from: an earlier model's, a published one's, or ImageNet's."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import TypeAdapter
from torch import Tensor
from torch.nn import functional

from rarebird.io.model_folder import Stored
from rarebird.models.published import read_published
from rarebird.models.s2anet import S2ANet, Shape

log = logging.getLogger(__name__)

_CLASS_LAYERS = ("head.rough_class.4.", "head.classify.")


@dataclass(frozen=True, eq=False)
class Base:
    shape: Shape
    weights: Mapping[str, Tensor]
    classes: tuple[str, ...]
    scale: float | None = None
    resolution: float | None = None


def base_from(source: Stored | Path) -> Base:
    if isinstance(source, Path):
        return Base(*read_published(source))
    card, weights = source
    return Base(
        shape=TypeAdapter(Shape).validate_python(card.settings),
        weights={name.removeprefix("network."): torch.tensor(v) for name, v in weights.items()},
        classes=tuple(each.name for each in card.classes),
        scale=card.levels[0].scale,
        resolution=card.resolution_m,
    )


def start_from(base: Base, network: S2ANet, classes: tuple[str, ...]) -> None:
    """Classes match by name, and new ones keep their fresh weights."""
    if lost := [name for name in base.classes if name not in classes]:
        log.warning(
            "The new model will not find %s. FOMC keeps only the base's classes that have shots.",
            ", ".join(lost),
        )
    new_rows = [row for row, name in enumerate(classes) if name in base.classes]
    old_rows = [base.classes.index(classes[row]) for row in new_rows]
    weights = network.state_dict()
    for name, fresh in weights.items():
        if name.startswith(_CLASS_LAYERS):
            fresh[new_rows] = _with_kernel_of(fresh, base.weights[name][old_rows])
        elif fresh.is_floating_point():
            fresh.copy_(base.weights[name])


def _with_kernel_of(fresh: Tensor, old: Tensor) -> Tensor:
    """A 1×1 layer is the middle of a 3×3 one, which on even ground is the sum of its taps."""
    if old.shape[2:] == fresh.shape[2:]:
        return old
    return functional.pad(old, (1, 1, 1, 1)) if old.shape[2] == 1 else old.sum((2, 3), keepdim=True)
