"""The frozen backbone in 8-bit integers, on ONNX Runtime."""

import hashlib
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rarebird.core.errors import RarebirdError
from rarebird.core.runtime import cores, open_graph, refuse_telemetry
from rarebird.core.version import __version__
from rarebird.io.output import staging
from rarebird.models.dinov2 import PATCH, Dinov2, Windows
from rarebird.models.graphs import quiet, to_graph

log = logging.getLogger(__name__)

LEAST_WIDTH = 256  # a narrower one gains nothing

_LAYERS = ("qkv", "mix", "expand", "reduce")
# A few outlying channels make these the source of half of the squared error.
_IN_FLOAT = ((0, "expand"), (0, "reduce"), (2, "reduce"))


def in_int8(backbone: Dinov2) -> Windows:
    """Each window is run alone, because its activations choose their own scale."""
    refuse_telemetry()
    session, pool = open_graph(_graph(backbone)), ThreadPoolExecutor(cores())

    def features(window: Tensor) -> Tensor:
        inputs = {"pixels": np.ascontiguousarray(window.numpy())}
        return torch.from_numpy(session.run(None, inputs)[0])

    return lambda windows: pool.map(features, windows)


def _graph(backbone: Dinov2) -> bytes:
    """Models share their backbone, so it is kept beside the download."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    tools = [__version__, *map(version, ("onnx", "onnxruntime"))]
    total = hashlib.sha256(repr((tools, backbone.taps, _IN_FLOAT)).encode())
    for weights in backbone.state_dict().values():
        total.update(weights.contiguous().numpy().data)
    kept = Path(HF_ASSETS_CACHE, "rarebird", f"{total.hexdigest()[:24]}-int8.onnx")
    with suppress(OSError):
        data = kept.read_bytes()
        if hashlib.sha256(data).hexdigest() == kept.with_suffix(".sha256").read_text():
            return data

    from onnxruntime.quantization import quantize_dynamic

    log.info("Converting the backbone to int8. This happens once.")
    with TemporaryDirectory(prefix="rarebird-") as folder, quiet():
        file, graph = Path(folder, kept.name), to_graph(backbone, PATCH, ["features"])
        # Weights of 7 bits, because AVX2's sums of two products would overflow with 8.
        layers = _quantised_nodes(graph, backbone)
        quantize_dynamic(graph, file, ["MatMul"], True, reduce_range=True, nodes_to_quantize=layers)
        data = file.read_bytes()
    try:
        with staging(kept.parent) as scratch:
            (scratch / kept.name).write_bytes(data)
            (scratch / kept.name).with_suffix(".sha256").write_text(
                hashlib.sha256(data).hexdigest()
            )
    except RarebirdError:
        log.warning("Can't keep it in %s, so each run will convert it. Set HF_HOME.", kept.parent)
    return data


def _quantised_nodes(graph: Any, backbone: Dinov2) -> list[str]:
    weights = {each.name for each in graph.graph.initializer}
    linear = [n.name for n in graph.graph.node if n.op_type == "MatMul" and n.input[1] in weights]
    layers = [(block, layer) for block in range(len(backbone.blocks)) for layer in _LAYERS]
    return [name for name, layer in zip(linear, layers, strict=True) if layer not in _IN_FLOAT]
