"""Where a dataset lies."""

import logging
import math
from contextlib import suppress
from typing import Any

import numpy as np
from pyproj.exceptions import ProjError
from rasterio._err import CPLE_BaseError

from rarebird.core.location import LON_LAT, ControlPoints, Grid, reproject
from rarebird.core.scene import Scene

log = logging.getLogger(__name__)

_MOST_CONTROL_POINTS = 1000  # a spline's cost grows with the cube


def scene_of(dataset: Any, name: str) -> Scene:
    """Located by its grid, or else by its ground control points, if that puts it on Earth."""
    size, (gcps, gcp_crs) = (dataset.width, dataset.height), dataset.gcps
    has_grid = not (dataset.transform.is_identity or dataset.transform.is_degenerate)
    plain = Scene(name, *size, Grid(dataset.transform[:6])) if has_grid else Scene(name, *size)
    if not (dataset.crs if has_grid else gcps and gcp_crs):
        return plain
    # A local survey grid, another planet, or metres labelled as degrees, has no size on Earth.
    with suppress(ProjError, CPLE_BaseError, ValueError):
        if has_grid:
            scene = Scene(name, *size, Grid(dataset.transform[:6], dataset.crs.to_wkt()))
        else:
            scene = Scene(name, *size, _control_points(gcps, gcp_crs.to_wkt()))
        if 0 < (scene.resolution or 0) < math.inf:
            return scene
    log.warning("%s has coordinates that are not on Earth, so only pixels are used.", name)
    return plain


def _control_points(gcps: list[Any], crs: str) -> ControlPoints:
    points = np.array([(each.col, each.row, each.x, each.y) for each in gcps], dtype=np.float64)
    points[:, 2:] = reproject(points[:, 2:], crs, LON_LAT)
    if np.linalg.matrix_rank(points[:, :2] - points[0, :2]) < 2:
        raise ValueError("the points are in a row")
    points = points[np.unique(points[:, :2], axis=0, return_index=True)[1]]  # one for each pixel
    chosen = np.random.default_rng(0).permutation(len(points))[:_MOST_CONTROL_POINTS]
    return ControlPoints(tuple(map(tuple, points[np.sort(chosen)].tolist())))
