"""Published S2A-Net checkpoints, in the layouts of csuhan/s2anet and of mmrotate 0.x and 1.x."""

import pickle
import re
import warnings
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rarebird.core.errors import RarebirdError
from rarebird.models.resnet import BLOCKS
from rarebird.models.s2anet import S2ANet, Shape

# Our name for a part, then a pattern for its name in any of the layouts.
_FIRST, _SECOND = r"(?:fam_head|bbox_head_init)\.", r"(?:odm_head|bbox_head_refine\.0)\."
_PARTS = {
    r"neck.lateral.\1": r"neck\.lateral_convs\.(\d)\.conv",
    r"neck.smooth.\1": r"neck\.fpn_convs\.([012])\.conv",
    "neck.p6": r"neck\.fpn_convs\.3\.conv",
    "neck.p7": r"neck\.fpn_convs\.4\.conv",
    **{
        f"head.{ours}.{2 * layer}": rf"(?:{head}|bbox_head\.{prefix}_){kind}_convs\.{layer}\.conv"
        for ours, head, prefix, kind in (
            ("rough_box", _FIRST, "fam", "reg"),
            ("rough_class", _FIRST, "fam", "cls"),
            ("box", _SECOND, "odm", "reg"),
            ("class_tower", _SECOND, "odm", "cls"),
        )
        for layer in (0, 1)
    },
    "head.rough_box.4": rf"{_FIRST}retina_reg|bbox_head\.fam_reg",
    "head.rough_class.4": rf"{_FIRST}retina_cls|bbox_head\.fam_cls",
    r"head.align.\1": r"align_conv\.ac\.(\d)\.deform_conv",
    "head.align.0": rf"(?:{_SECOND}feat_refine_module|bbox_head\.align_conv)\.deform_conv",
    "head.rotating": rf"(?:{_SECOND}|bbox_head\.)or_conv",
    "head.box.4": rf"(?:{_SECOND}|bbox_head\.)(?:odm|retina)_reg",
    "head.classify": rf"(?:{_SECOND}|bbox_head\.)(?:odm|retina)_cls",
}


def read_published(file: Path) -> tuple[Shape, dict[str, Tensor], tuple[str, ...]]:
    """The network's shape, its weights under our names, and its classes if the file names them."""
    try:
        stored = _load_without_running(file)
        theirs = {k.removeprefix("module."): v for k, v in stored.get("state_dict", stored).items()}
        shape, weights = _convert(theirs)
        count = len(weights["head.classify.bias"])
        with torch.device("meta"):
            network = S2ANet(shape, count, upright=False)
        network.load_state_dict(weights, assign=True)
        about = stored.get("meta", {})
        about = {key.lower(): value for key, value in about.get("dataset_meta", about).items()}
    except Exception as error:  # torch.load passes on whatever its parsers raise
        raise RarebirdError(
            f"{file} is not a whole S2A-Net checkpoint of csuhan/s2anet or mmrotate, with a ResNet "
            "backbone. Download it again, or give --base a model folder."
        ) from error
    names = about.get("classes")
    named = isinstance(names, list | tuple) and len(names) == count
    return shape, weights, tuple(map(str, names)) if named else ()  # type: ignore[arg-type]


class _Inert:
    """Stands in for any class or function that a checkpoint names."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


class _Rebuilder:
    """With no attributes, because a pickle could set those of torch's own function."""

    __slots__ = ()

    def __call__(self, *layout: Any) -> Tensor:
        return torch._utils._rebuild_tensor_v2(*layout)


class _TensorsOnly(pickle.Unpickler):
    """For the format of torch before 1.6, which csuhan's files have and `weights_only` refuses."""

    def find_class(self, module: str, name: str) -> Any:
        return {"OrderedDict": OrderedDict, "_rebuild_tensor_v2": _Rebuilder()}.get(name, _Inert)


def _load_without_running(file: Path) -> Any:
    """mmengine saves its loggers beside the weights. They are read as blanks, never imported."""
    with file.open("rb") as stream:
        if stream.peek(1).startswith(pickle.PROTO):
            guarded = SimpleNamespace(
                __name__=__name__,
                Unpickler=_TensorsOnly,
                load=lambda *given, **options: _TensorsOnly(*given, **options).load(),
            )
            return torch.load(stream, "cpu", guarded, weights_only=False)
    names = torch.serialization.get_unsafe_globals_in_checkpoint(file)
    with (
        torch.serialization.safe_globals([(_Inert, name) for name in names]),
        warnings.catch_warnings(action="ignore"),
    ):
        return torch.load(file, "cpu", weights_only=True)


def _convert(theirs: Mapping[str, Tensor]) -> tuple[Shape, dict[str, Tensor]]:
    weights = {name: value for name, value in theirs.items() if name.startswith("backbone.")}
    for name, value in theirs.items():
        part, _, kind = name.rpartition(".")
        for ours, pattern in _PARTS.items():
            if kind in ("weight", "bias") and (match := re.fullmatch(pattern, part)):
                weights[f"{match.expand(ours)}.{kind}"] = value.float()
    weights["head.rotating.weight"] = weights["head.rotating.weight"].squeeze(2)

    is_csuhan, is_mmrotate_1 = (
        any(name.startswith(head) for name in theirs) for head in ("bbox_head.", "bbox_head_init.")
    )
    if is_csuhan:  # its first stage ends in 1×1 layers
        for name in ("head.rough_box.4.weight", "head.rough_class.4.weight"):
            weights[name] = functional.pad(weights[name], (1, 1, 1, 1))
    if is_mmrotate_1:  # its anchors stand at a quarter turn, and ours at none
        for name, turn in (("head.rough_box.4.weight", 0), ("head.rough_box.4.bias", 0.5)):
            along, across, width, height, angle = weights[name]
            weights[name] = torch.stack([-across, along, width, height, angle + turn])

    blocks = sum(name.startswith("backbone.layer3.") and "conv1" in name for name in weights)
    bottleneck = "backbone.layer1.0.conv3.weight" in weights
    depth = next(d for d, each in BLOCKS.items() if (each[2], d >= 50) == (blocks, bottleneck))
    filters, width = weights["head.rotating.weight"].shape[:2]
    shape = Shape(
        depth,
        width,
        filters,
        class_kernel=3,
        aligns=sum(name.startswith("head.align.") for name in weights),
        centred_anchors=is_csuhan,
    )
    return shape, weights
