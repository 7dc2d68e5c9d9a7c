"""Exact rotated IoU, for numpy arrays and torch tensors alike."""

from types import ModuleType
from typing import Any

import numpy as np

from rarebird.core.arrays import Floats


def iou[Array](first: Array, second: Array, xp: ModuleType = np) -> Array:
    """The IoU (N,) of each box of `first` (N, 5) with the same row of `second`; 0 without area.

    `xp` is the arrays' library.
    """
    a: Any = first
    b: Any = second
    first_area, second_area = a[:, 2] * a[:, 3], b[:, 2] * b[:, 3]
    shared = xp.minimum(_shared_area(a, b, xp).clip(0), xp.minimum(first_area, second_area))
    union = first_area + second_area - shared
    return (shared / (union + (union == 0))).clip(0, 1)


def all_ious(first: Floats, second: Floats) -> Floats:
    """(N, M): of every pair among a few boxes."""
    pairs = first.repeat(len(second), axis=0), np.tile(second, (len(first), 1))
    return iou(*pairs).reshape(len(first), len(second))


def _shared_area(first: Any, second: Any, xp: ModuleType) -> Any:
    """Clamp the outline of `first` into `second`, and integrate x dy round it (Green's theorem).

    No edges are intersected, so equal boxes and shared edges need no special case.
    """
    x, y = _corners_in_frame(first, second, xp)
    next_x, next_y = x[[1, 2, 3, 0]], y[[1, 2, 3, 0]]
    # Clamped y changes only along this part of each edge...
    y_from, y_to, begin, end = _clamp(y, next_y, second[:, 3] / 2)
    part = x + begin * (next_x - x), x + end * (next_x - x)
    # ...where clamped x stands still, moves evenly, and stands still again.
    x_from, x_to, begin, end = _clamp(*part, second[:, 2] / 2)
    mean_x = x_to + (x_from - x_to) * (begin + end) / 2
    return (mean_x * (y_to - y_from)).sum(0)


def _corners_in_frame(boxes: Any, frames: Any, xp: ModuleType) -> tuple[Any, Any]:
    """Each (4, N): how far the corners of `boxes` lie along and across `frames`."""
    dx, dy = boxes[:, 0] - frames[:, 0], boxes[:, 1] - frames[:, 1]
    cos, sin = xp.cos(frames[:, 4]), xp.sin(frames[:, 4])
    x, y = dx * cos + dy * sin, dy * cos - dx * sin
    length, width, turn = boxes[:, 2], boxes[:, 3], boxes[:, 4] - frames[:, 4]
    along = xp.stack([-length, length, length, -length]) / 2
    across = xp.stack([-width, -width, width, width]) / 2
    cos, sin = xp.cos(turn), xp.sin(turn)
    return x + along * cos - across * sin, y + along * sin + across * cos


def _clamp(start: Any, end: Any, limit: Any) -> tuple[Any, Any, Any, Any]:
    """Both ends clamped to ±limit, then the shares of the way at which those values are met."""
    first, last = start.clip(-limit, limit), end.clip(-limit, limit)
    span = (end - start) * (first != last) + (first == last)  # if equal, any share will do
    return first, last, ((first - start) / span).clip(0, 1), ((last - start) / span).clip(0, 1)
