"""Where the views look, and how closely."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import shapely

from rarebird.core.arrays import Floats
from rarebird.core.detector import Level
from rarebird.data.remarks import Remark
from rarebird.data.shots import Shots
from rarebird.data.views import SIDE, View, in_reading_order, random_turn
from rarebird.recipes.quick.levels import best_zooms

_NEAR_SHOT_SHARE, _NEAR_REMARK_SHARE = 0.7, 0.2
_CLOSE_UP_ONE_IN = 10
_MAX_LOG_ZOOM = 0.55
_MAX_SHIFT = 0.35  # of a side


class Place(NamedTuple):
    """Somewhere that views should show."""

    image_id: int
    class_id: int
    points: Floats
    """(2,), or (N, 2) to choose from."""
    box: Floats | None = None
    """What to show at its ideal scale. Without one, a view has the scale of a level."""
    is_remark: bool = False

    @classmethod
    def of_box(cls, image_id: int, class_id: int, box: Floats) -> Self:
        return cls(image_id, class_id, box[:2], box)

    @classmethod
    def of_remark(cls, image_id: int, remark: Remark) -> Self:
        if not remark.is_region:
            return cls(image_id, remark.class_id, remark.box[:2], remark.box, is_remark=True)
        low, high = np.reshape(remark.ground.bounds, (2, 2))
        spread = np.random.default_rng(0).uniform(low, high, (64, 2))
        inside = spread[shapely.contains_xy(remark.ground, spread)]
        points = np.vstack([shapely.get_coordinates(remark.ground.representative_point()), inside])
        return cls(image_id, remark.class_id, points, is_remark=True)


def plan_views(
    shots: Shots, levels: Sequence[Level], count: int, rng: np.random.Generator
) -> list[View]:
    """For each class in turn: most near a shot, some near any remarks, and the rest anywhere."""
    boxed = [[each[i] for i in rng.permutation(len(each))] for each in shots.places()]
    image_ids, count = rng.permutation(len(shots.images)).tolist(), max(count, 8 * len(boxed))
    remarks = [(n, each) for n, image in enumerate(shots.images) for each in image.remarks]
    remarks = [remarks[i] for i in rng.permutation(len(remarks))]

    places = []
    for number in range(count):
        visit, class_id = divmod(number, len(shots.classes))
        if number < _NEAR_SHOT_SHARE * count:
            image_id, box = boxed[class_id][visit % len(boxed[class_id])]
            # A search also meets it at the wrong levels, where its parts can pass for objects.
            shown = box if rng.integers(_CLOSE_UP_ONE_IN) else None
            places.append(Place(image_id, class_id, box[:2], shown))
        elif remarks and number < (_NEAR_SHOT_SHARE + _NEAR_REMARK_SHARE) * count:
            places.append(Place.of_remark(*remarks[number % len(remarks)]))
        else:
            image_id = image_ids[number % len(image_ids)]
            size = shots.images[image_id].scene.corners[2]
            places.append(Place(image_id, class_id, rng.uniform(0.08, 0.92, 2) * size))
    return views_of(places, shots, levels, rng)


def views_of(
    places: Sequence[Place], shots: Shots, levels: Sequence[Level], rng: np.random.Generator
) -> list[View]:
    """One near each place, in reading order."""
    views, zooms = [], shots.zooms()
    for image_id, class_id, points, box, _ in places:
        if box is None:
            scales = [level.scale for level in levels if class_id in level.class_ids]
            zoom = float(rng.choice(scales)) * zooms[image_id] * _wobble(rng)
        else:
            zoom = zoom_on(box, zooms[image_id], rng)
        turn = random_turn(shots.upright, rng)
        shift = rng.uniform(-1, 1, 2) @ turn * _MAX_SHIFT * SIDE / zoom
        views.append(View(image_id, rng.choice(np.atleast_2d(points)) + shift, turn, zoom))
    return in_reading_order(views)


def zoom_on(box: Floats, image_zoom: float, rng: np.random.Generator) -> float:
    return float(best_zooms(box, image_zoom)) * _wobble(rng)


def _wobble(rng: np.random.Generator) -> float:
    return math.exp(rng.uniform(-1, 1) * _MAX_LOG_ZOOM)
