"""ONNX Runtime, which is an extra."""

import os
from importlib.util import find_spec
from typing import Any, Literal

Runtime = Literal["fastest", "torch"]


def can_run_graphs() -> bool:
    """Making one needs the rest of the extra too."""
    return find_spec("onnxruntime") is not None


def refuse_telemetry() -> None:
    """ONNX Runtime starts to report to its maker as it is imported, before any call can stop it."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def open_graph(graph: bytes) -> Any:
    """On one thread. An input to each core wastes less than all cores on each small layer."""
    refuse_telemetry()
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def cores() -> int:
    """Those that we may use, which Ray or Slurm can make fewer than the host's."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return max(1, int(asked) if asked.isdecimal() else allowed or 1)
