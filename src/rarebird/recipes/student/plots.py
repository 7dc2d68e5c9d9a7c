"""The ground that a student learns from, and what its teacher found there."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from rarebird.core.arrays import Floats, Indices, Mask, Pixels
from rarebird.core.detections import Detections
from rarebird.core.detector import Level
from rarebird.core.errors import RarebirdError
from rarebird.core.progress import each_of
from rarebird.core.tiles import cover
from rarebird.inference.images import pixels_searched
from rarebird.io.rasters.raster import Raster
from rarebird.recipes.quick.levels import ideal_scales
from rarebird.recipes.student.detector import ENLARGEMENT

log = logging.getLogger(__name__)

# In the teacher's pixels. Where only some ground is searched, large plots waste less of its tiles.
_SIDE, _SAMPLED_SIDE = 1024, 4096
_MOST_SCALE = 1.25  # convolutions gain nothing from pixels that were only interpolated
_MAX_RATIO = 3.0  # classes within this ratio of sizes share a pass
_TILE, _OVERLAP = 1024, 48
_FEW, _ONE_ASIDE_IN, _MANY_IMAGES = 30, 10, 10


class Window(NamedTuple):
    image_id: int
    envelope: Floats
    """Left, top, right and bottom, in the image's pixels."""


@dataclass(frozen=True, eq=False)
class Plot:
    """A window at one level's scale, with the finds of that level's classes in its pixels."""

    level: Level
    pixels: Pixels
    finds: Detections
    is_sure: Mask
    """The other finds are taught neither as objects nor as background."""
    is_aside: bool


def choose_windows(
    images: Sequence[tuple[Raster, float]], teacher: Sequence[Level], most: float, seed: int
) -> list[Window]:
    """All the ground; or if the teacher would see over `most` pixels there, a random part."""
    cost, finest = sum(each.scale**2 for each in teacher), max(each.scale for each in teacher)
    total = pixels_searched(images, teacher)
    side, windows, costs = _SIDE if total <= most else _SAMPLED_SIDE, [], []
    for image_id, (raster, zoom) in enumerate(images):
        grid = cover(*raster.size(1), max(1, round(side / finest / zoom)), 0, 1)
        windows += [Window(image_id, envelope) for envelope in grid.windows]
        costs += list(cost * zoom**2 * (grid.windows[:, 2:] - grid.windows[:, :2]).prod(axis=1))
    if total <= most:
        return windows
    log.info("Learning from a random %.1f%% of the ground. --effort sets that.", 100 * most / total)
    order = np.random.default_rng(seed).permutation(len(windows))
    count = np.searchsorted(np.cumsum(np.take(costs, order)), most) + 1
    return [windows[number] for number in sorted(order[:count])]


def student_levels(sure: Detections, zooms: Sequence[float]) -> tuple[Level, ...]:
    """From the sizes of what was found, which say more than a few shots did."""
    for name, count in sure.counts().items():
        if not count:
            raise RarebirdError(
                f"The model finds no {name!r} on the ground that it searched, so a student could "
                "not learn it. Give images that hold more, or raise --effort."
            )
        if count < _FEW:
            log.warning(
                "The model finds only %d of %r here, so the student may miss many.", count, name
            )
    logs = np.log(sure.boxes[:, 2:4] * np.take(zooms, sure.scene_ids)[:, None])
    sides = np.exp([logs[sure.class_ids == each].mean(axis=0) for each in range(len(sure.classes))])
    scales = np.minimum(ideal_scales(sides) / ENLARGEMENT, _MOST_SCALE)
    groups: list[list[int]] = []
    for class_id in np.argsort(scales, kind="stable").tolist():
        if not groups or scales[class_id] > _MAX_RATIO * scales[groups[-1][0]]:
            groups.append([])
        groups[-1].append(class_id)
    middles = (np.sqrt(scales[group[0]] * scales[group[-1]]) for group in groups)
    return tuple(
        Level(float(f"{scale:.3g}"), tuple(sorted(group)), _TILE, _OVERLAP)
        for scale, group in zip(middles, groups, strict=True)
    )


def centred_in(found: Detections, windows: Sequence[Window]) -> Detections:
    return found[np.concatenate([_near(found, window, reach=0) for window in windows])]


def read_plots(
    images: Sequence[tuple[Raster, float]],
    windows: Sequence[Window],
    found: Detections,
    thresholds: Floats,
    levels: Sequence[Level],
) -> list[Plot]:
    is_sure = found.scores >= thresholds[found.class_ids]
    sure_finds = found[is_sure]
    counts = [list(centred_in(sure_finds, [window]).counts().values()) for window in windows]
    numbered = list(zip(windows, _held_aside(windows, np.array(counts)).tolist(), strict=True))
    plots = []
    for image_id, its in groupby(each_of("Reading the ground", numbered), lambda w: w[0].image_id):
        raster, zoom = images[image_id]
        with raster.open() as reader:
            for (window, is_aside), level in product(its, levels):
                scale, rows = level.scale * zoom, _near(found, window, reach=0.5)
                rows = rows[np.isin(found.class_ids[rows], level.class_ids)]
                left, top, right, bottom = (window.envelope * scale).astype(int).tolist()
                patch = reader.read(left, top, max(right, left + 1), max(bottom, top + 1), scale)
                boxes = found.boxes[rows] * (*[scale] * 4, 1) - (left, top, 0, 0, 0)
                sure = is_sure[rows] & np.isin(rows, _near(found, window, reach=0))
                if patch.valid.any():
                    finds = replace(found[rows], boxes=boxes)
                    plots.append(Plot(level, patch.pixels, finds, sure, is_aside))
    return plots


def _near(found: Detections, window: Window, reach: float) -> Indices:
    """The finds whose centre is within `reach` of their lengths of the window."""
    rows = np.flatnonzero(found.scene_ids == window.image_id)
    centres, slack = found.boxes[rows, :2], reach * found.boxes[rows, 2:3]
    low, high = window.envelope.reshape(2, 2)
    return rows[((centres >= low - slack) & (centres < high + slack)).all(axis=1)]


def _held_aside(windows: Sequence[Window], counts: Indices) -> Mask:
    """Whole images, if there are many: evenly from the fullest down, but never most of a class."""
    groups = np.unique([window.image_id for window in windows], return_inverse=True)[1]
    if groups.max() + 1 < _MANY_IMAGES:
        groups = np.arange(len(windows))
    totals = np.zeros((groups.max() + 1, counts.shape[1]))
    np.add.at(totals, groups, counts)
    spare, chosen = totals.sum(axis=0) / 2, []
    fullest_first = np.argsort(-totals.sum(axis=1), kind="stable")
    first = min(int(totals.any(axis=1).sum()), _ONE_ASIDE_IN) // 2
    for group in fullest_first[first::_ONE_ASIDE_IN]:
        if (totals[group] <= spare).all():
            spare -= totals[group]
            chosen.append(group)
    return np.isin(groups, chosen)
