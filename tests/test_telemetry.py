"""ONNX Runtime must be told before it is imported. A stand-in notes what it would have read."""

import os
import sys

import pytest
from helpers import write_text

from rarebird.inference.graph import GraphDetector
from rarebird.recipes.quick import int8


@pytest.fixture(autouse=True)
def stand_in(tmp_path, monkeypatch):
    text = "import os\nraise LookupError(os.environ.get('ORT_DISABLE_TELEMETRY'))"
    monkeypatch.syspath_prepend(write_text(tmp_path / "onnxruntime.py", text).parent)
    monkeypatch.delitem(sys.modules, "onnxruntime", raising=False)
    monkeypatch.setattr(os, "environ", {})


def test_a_student_starts_no_telemetry():
    with pytest.raises(LookupError, match=r"^1$"):
        GraphDetector(b"", ("ship",), (), upright=False)


def test_int8_starts_no_telemetry(monkeypatch):
    monkeypatch.setattr(int8, "_graph", lambda backbone: __import__("onnxruntime"))
    with pytest.raises(LookupError, match=r"^1$"):
        int8.in_int8(None)
