"""The optional parts of an install, as `pyproject.toml` names them."""

from importlib.util import find_spec
from typing import Literal

from rarebird.core.errors import RarebirdError

Extra = Literal["onnx", "ray", "reproduce", "synth", "web"]

MODULES: dict[Extra, tuple[str, ...]] = {
    "onnx": ("onnx", "onnxruntime", "onnxscript"),
    "ray": ("pyarrow", "ray"),
    "reproduce": ("matplotlib", "scipy", "sklearn"),
    "synth": ("cv2", "diffusers", "peft", "scipy", "sklearn", "transformers"),
    "web": ("fastapi", "starlette", "uvicorn"),
}


def has_extra(extra: Extra) -> bool:
    return all(map(find_spec, MODULES[extra]))


def require_extra(extra: Extra, needed_by: str) -> None:
    """`needed_by` is a verb or an option."""
    if not has_extra(extra):
        raise RarebirdError(f"{needed_by} needs an extra. Run: pip install 'rarebird[{extra}]'")
