"""The working scales, from the sizes of the boxes."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from rarebird.core.arrays import Floats
from rarebird.core.detector import Level
from rarebird.core.spread import pooled_spread
from rarebird.data.shots import Shots

SIZE = 50.0  # between three and four patches: the root of an object's area, at its ideal scale

_MAX_SCALE = 4.0  # beyond this there is no more to see, and time grows with the square
_MAX_LENGTH = 160.0  # so that a long object fits in a view
_TILE, _OVERLAP = 1008, 84
_USUAL_SPREAD, _DEVIATIONS = 0.3, 1.8  # of the logs of sizes
_REACH = 0.75  # how far from its ideal scale an object is still found
_COARSE_REACH = 0.3  # less, because a coarse level costs almost nothing
_ODD_SHARE = 0.03  # of many boxes, at each end: too rare to be worth a level
_STEP = math.log(2)


def ideal_scales(sides: Floats) -> Floats:
    """For lengths and widths (..., 2)."""
    return np.minimum(SIZE / np.sqrt(sides.prod(axis=-1)), _MAX_LENGTH / sides.max(axis=-1))


def best_zooms(boxes: Floats, image_zoom: float) -> Floats:
    """Their ideal scales, as far as a search reaches. `image_zoom` is from `Shots.zooms`."""
    return np.minimum(ideal_scales(boxes[..., 2:4]), _MAX_SCALE * image_zoom)


def choose_levels(shots: Shots, earlier: Sequence[Level] = ()) -> tuple[Level, ...]:
    """Each is half of the one before. A class has as many as its sizes need.

    They keep in step with `earlier` ones, so that a search can share those, and kept features.
    """
    logs = [np.log(ideal_scales(sides)) for sides in shots.sides()]
    middles, spreads = np.array([(each.mean(), _spread(each)) for each in logs]).T
    lows, highs = np.array([np.quantile(each, (_ODD_SHARE, 1 - _ODD_SHARE)) for each in logs]).T
    finest = np.maximum(np.maximum(middles + spreads, highs) - _REACH, middles - _STEP / 2)
    coarsest = np.minimum(middles - spreads, lows) + _COARSE_REACH
    wanted = math.exp(max(finest.max(), middles.max() - _alike_range(middles) / 2))
    scale = min(float(f"{wanted:.3g}"), _MAX_SCALE)
    if earlier:
        scale = earlier[0].scale * 2.0 ** round(math.log2(scale / earlier[0].scale))
    firsts = np.floor((math.log(scale) - finest) / _STEP).clip(0)
    lasts = np.ceil((math.log(scale) - coarsest) / _STEP).clip(firsts)
    steps = np.arange(int(lasts.max()) + 1)
    searched = (firsts <= steps[:, None]) & (steps[:, None] <= lasts)
    return tuple(
        Level(scale / 2**step, tuple(np.flatnonzero(its).tolist()), _TILE, _OVERLAP)
        for step, its in enumerate(searched)
        if its.any()
    )


def merge_levels(levels: Iterable[Level]) -> tuple[Level, ...]:
    """One for each scale, the finest first."""
    class_ids: dict[float, set[int]] = {}
    for level in sorted(levels, key=lambda level: -level.scale):
        class_ids.setdefault(level.scale, set()).update(level.class_ids)
    return tuple(Level(s, tuple(sorted(ids)), _TILE, _OVERLAP) for s, ids in class_ids.items())


def _spread(logs: Floats) -> float:
    """How far from their mean the sizes to come may lie."""
    return _DEVIATIONS * pooled_spread(logs, _USUAL_SPREAD)


def _alike_range(middles: Floats) -> float:
    """Of the classes that are small enough to share the finest level."""
    return float(np.ptp(middles[middles > middles.max() - _STEP]))
