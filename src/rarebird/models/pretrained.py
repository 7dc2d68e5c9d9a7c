"""Pretrained DINOv2 weights, from Hugging Face or a folder in its layout."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from rarebird.core.errors import RarebirdError
from rarebird.models.dinov2 import Dinov2, Shape

REPOSITORY = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
_FILES = ("config.json", "model.safetensors")

log = logging.getLogger(__name__)


def load_dinov2(folder: Path | None, depths: tuple[float, ...]) -> Dinov2:
    """Load from `folder`, or the pinned download. `depths` places the taps, from 0 to 1."""
    folder = folder or _download()
    config_file, weights_file = (folder / name for name in _FILES)
    try:
        shape = TypeAdapter(Shape).validate_json(config_file.read_bytes())
        taps = {max(1, round(depth * shape.num_hidden_layers)) for depth in depths}
        with torch.device("meta"):
            network = Dinov2(shape, tuple(sorted(taps)))
        network.load_state_dict(_convert(load_file(weights_file), max(taps)), assign=True)
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        raise RarebirdError(
            f"{folder} does not hold a whole DINOv2 backbone. It needs {' and '.join(_FILES)} "
            f"as in huggingface.co/{REPOSITORY}."
        ) from error
    return network


def _convert(stored: Mapping[str, Tensor], blocks: int) -> dict[str, Tensor]:
    """Rename the weights, join q, k and v, and fold each layer scale into the layer before it."""
    if "embeddings.register_tokens" in stored:
        raise ValueError("register tokens are not supported")
    positions = stored["embeddings.position_embeddings"]
    side = round((positions.shape[1] - 1) ** 0.5)
    weights = {
        "class_token": stored["embeddings.cls_token"] + positions[:, :1],
        "positions": positions[:, 1:].mT.unflatten(2, (side, side)),
    }
    for kind in ("weight", "bias"):
        weights[f"embed.{kind}"] = stored[f"embeddings.patch_embeddings.projection.{kind}"]
        for index in range(blocks):
            prefix = f"encoder.layer.{index}."
            old = {key.removeprefix(prefix): v for key, v in stored.items() if prefix in key}
            scale_shape = (-1, 1) if kind == "weight" else (-1,)
            scales = [old[f"layer_scale{n}.lambda1"].view(scale_shape) for n in (1, 2)]
            qkv = [old[f"attention.attention.{part}.{kind}"] for part in ("query", "key", "value")]
            block = {
                "norm1": old[f"norm1.{kind}"],
                "qkv": torch.cat(qkv),
                "mix": old[f"attention.output.dense.{kind}"] * scales[0],
                "norm2": old[f"norm2.{kind}"],
                "expand": old[f"mlp.fc1.{kind}"],
                "reduce": old[f"mlp.fc2.{kind}"] * scales[1],
            }
            weights |= {f"blocks.{index}.{name}.{kind}": value for name, value in block.items()}
    return {name: value.float().contiguous() for name, value in weights.items()}


def _download() -> Path:
    """The folder of the pinned revision. Once its files are cached, nothing asks the network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    paths: list[Any] = [try_to_load_from_cache(REPOSITORY, f, revision=REVISION) for f in _FILES]
    if not all(isinstance(path, str) for path in paths):
        log.info("Downloading %s (88 MB). This happens once.", REPOSITORY)
        try:
            paths = [hf_hub_download(REPOSITORY, file, revision=REVISION) for file in _FILES]
        except Exception as error:  # the hub passes on the errors of its HTTP and storage clients
            raise RarebirdError(
                f"Can't download the backbone {REPOSITORY} ({type(error).__name__}). Connect to "
                f"the internet once, or put its {' and '.join(_FILES)} in a folder and give "
                "--backbone FOLDER."
            ) from error
    return Path(paths[0]).parent
