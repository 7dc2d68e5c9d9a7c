"""Pretrained backbones, from Hugging Face or a folder in its layout."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from rarebird.core.errors import RarebirdError
from rarebird.models.dinov2 import Dinov2, Shape
from rarebird.models.resnet import ResNet

_FILES = ("config.json", "model.safetensors")
_DAY = 86_400


class Source(NamedTuple):
    repository: str
    revision: str
    megabytes: int


DINOV2 = Source("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", 88)
RESNETS = {  # torchvision's first ImageNet weights, which S2A-Net starts from
    18: Source("timm/resnet18.tv_in1k", "bbd144b3e5565108aad885f145491d11bc6ce807", 47),
    50: Source("timm/resnet50.tv_in1k", "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa", 102),
}

log = logging.getLogger(__name__)


def load_dinov2(folder: Path | None, depths: tuple[float, ...]) -> Dinov2:
    """Load from `folder`, or the pinned download. `depths` places the taps, from 0 to 1."""
    folder = folder or _download(DINOV2)
    config_file, weights_file = (folder / name for name in _FILES)
    try:
        shape = TypeAdapter(Shape).validate_json(config_file.read_bytes())
        taps = {max(1, round(depth * shape.num_hidden_layers)) for depth in depths}
        with torch.device("meta"):
            network = Dinov2(shape, tuple(sorted(taps)))
        network.load_state_dict(_convert(load_file(weights_file), max(taps)), assign=True)
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        raise _not_a_backbone(folder, "DINOv2", DINOV2) from error
    return network


def load_resnet(network: ResNet, folder: Path | None) -> None:
    source = RESNETS[network.depth]
    folder = folder or _download(source)
    try:
        stored = load_file(folder / _FILES[1])
        network.load_state_dict({k: v for k, v in stored.items() if not k.startswith("fc.")})
    except (OSError, RuntimeError, SafetensorError) as error:
        raise _not_a_backbone(folder, f"ResNet-{network.depth}", source) from error


def _not_a_backbone(folder: Path, name: str, source: Source) -> RarebirdError:
    return RarebirdError(
        f"{folder} does not hold a whole {name} backbone. It needs {' and '.join(_FILES)} "
        f"as in huggingface.co/{source.repository}."
    )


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


def limit_hub_wait() -> None:
    """Some mirrors' set-up asks for a wait of years, which overflows the HTTP client's clock."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _DAY)


def _download(source: Source) -> Path:
    """The folder of the pinned revision. Once its files are cached, nothing asks the network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, revision, megabytes = source
    paths: list[Any] = [try_to_load_from_cache(repository, f, revision=revision) for f in _FILES]
    if not all(isinstance(path, str) for path in paths):
        log.info("Downloading %s (%d MB). This happens once.", repository, megabytes)
        limit_hub_wait()
        try:
            paths = [hf_hub_download(repository, file, revision=revision) for file in _FILES]
        except Exception as error:  # the hub passes on the errors of its HTTP and storage clients
            raise RarebirdError(
                f"Can't download the backbone {repository} ({type(error).__name__}). Connect to "
                f"the internet once, or put its {' and '.join(_FILES)} in a folder and give "
                "that folder (see --help)."
            ) from error
    return Path(paths[0]).parent
