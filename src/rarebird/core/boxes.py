"""The box convention, and conversions to and from corners.

A box is five float64 numbers, `(cx, cy, length, width, angle)`, in pixels and radians.
(0, 0) is the top-left corner of the top-left pixel. The angle runs from the x axis to the
long axis, clockwise on screen:

    (0, 0) ------------------------> x
      |         0
      |        /  ` .
      |       3   c  ` . - - - - -
      |        ` .   ` . ` 1   ) angle
      |            ` .   `/.
      v                ` 2   ` long axis
      y

A canonical box has `length >= width` and an angle in [-π/2, π/2); a square's angle is in
[-π/4, π/4). So one rectangle has one box. For example, (400, 200, 200, 40, 30°) has the corners
(323.40, 132.68), (496.60, 232.68), (476.60, 267.32) and (303.40, 167.32).
"""

import numpy as np
from numpy.typing import ArrayLike

from rarebird.core.arrays import Floats

_UNIT_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
# Keeps rounding noise from deciding which side is long, or which end of the range an angle takes.
_TOLERANCE = 1e-9
_AT_ONCE = 2**14  # fitting a box takes a kilobyte of temporaries


def canonical(boxes: ArrayLike) -> Floats:
    """The same rectangles, (N, 5), each in its canonical form."""
    cx, cy, along, across, angle = np.asarray(boxes, dtype=np.float64).reshape(-1, 5).T
    length, width = np.maximum(along, across), np.minimum(along, across)
    angle = np.where(along < across, angle + np.pi / 2, angle)
    period = np.where(length - width <= _TOLERANCE * length, np.pi / 2, np.pi)
    angle = angle - period * np.floor(angle / period + 0.5 + _TOLERANCE)
    return np.stack([cx, cy, length, width, angle], axis=1)


def to_corners(boxes: Floats) -> Floats:
    """Boxes (N, 5) to corners (N, 4, 2), clockwise on screen. Edge 0-1 is a long side."""
    along, across = np.moveaxis(_UNIT_CORNERS * boxes[:, None, 2:4], -1, 0)
    cos, sin = np.cos(boxes[:, 4:]), np.sin(boxes[:, 4:])
    offsets = np.stack([along * cos - across * sin, along * sin + across * cos], axis=-1)
    return boxes[:, None, :2] + offsets


def from_corners(points: Floats) -> Floats:
    """The smallest box (N, 5) round each set of a few points (N, K, 2), given in any order."""
    if len(points) > _AT_ONCE:
        parts = np.split(points, range(_AT_ONCE, len(points), _AT_ONCE))
        return np.concatenate([from_corners(part) for part in parts])
    origin = points.mean(axis=1)
    local = (points - origin[:, None]) @ np.array([1, 1j])
    # One side of the smallest box passes through two of the points.
    first, second = np.triu_indices(points.shape[1], k=1)
    angles = np.angle(local[:, second] - local[:, first])
    turned = local[:, None, :] * np.exp(-1j * angles)[:, :, None]
    low = turned.real.min(axis=2) + 1j * turned.imag.min(axis=2)
    high = turned.real.max(axis=2) + 1j * turned.imag.max(axis=2)
    sides = high - low
    best = np.arange(len(points)), np.argmin(sides.real * sides.imag, axis=1)
    centre = (low + high)[best] / 2 * np.exp(1j * angles[best])
    cx, cy = origin[:, 0] + centre.real, origin[:, 1] + centre.imag
    return canonical(np.stack([cx, cy, sides[best].real, sides[best].imag, angles[best]], axis=1))


def bounds(corners: Floats) -> Floats:
    """Corners (N, K, 2) to their envelopes (N, 4): left, top, right, bottom."""
    return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)


def upright_corners(envelopes: Floats) -> Floats:
    """Envelopes (N, 4) to corners (N, 4, 2), clockwise from the top left."""
    return envelopes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]


def to_local(points: Floats, boxes: Floats) -> tuple[Floats, Floats]:
    """How far points (..., 2) lie along and across boxes (..., 5), from their centres."""
    dx, dy = points[..., 0] - boxes[..., 0], points[..., 1] - boxes[..., 1]
    cos, sin = np.cos(boxes[..., 4]), np.sin(boxes[..., 4])
    return dx * cos + dy * sin, dy * cos - dx * sin
