"""How much a measure of objects varies, judged from a few of them."""

import math

import numpy as np

from rarebird.core.arrays import Floats

_USUAL_COUNT = 2


def pooled_spread(values: Floats, usual: float) -> float:
    """Their standard deviation. A few values say little, so the usual one counts as two more."""
    squares = len(values) * np.var(values) + _USUAL_COUNT * usual**2
    return math.sqrt(squares / (len(values) - 1 + _USUAL_COUNT))
