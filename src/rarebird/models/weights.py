"""A network's weights, to and from the arrays that a model folder holds."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn


def weights_of(network: nn.Module) -> dict[str, NDArray[Any]]:
    return {name: value.cpu().contiguous().numpy() for name, value in network.state_dict().items()}


def restored[Network: nn.Module](
    build: Callable[[], Network], weights: Mapping[str, NDArray[Any]]
) -> Network:
    """Raises RuntimeError if the weights don't fit."""
    with torch.device("meta"):
        network = build()
    network.load_state_dict({k: torch.tensor(v) for k, v in weights.items()}, assign=True)
    return network.eval()
