"""From pixels to the map and back. Map coordinates appear only here and in map layers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from pyproj import CRS, Geod, Transformer
from rasterio.control import GroundControlPoint
from rasterio.transform import GCPTransformer

from rarebird.core.arrays import Floats

LON_LAT = "EPSG:4326"  # here always longitude first
_EARTH = Geod(ellps="WGS84")


class Location(ABC):
    crs: str | None
    """The system in which a layer over this image is written."""

    @abstractmethod
    def to_map(self, pixels: Floats, crs: str | None = None) -> Floats:
        """Pixels (..., 2) to easting and northing, in `crs` or else in the image's own."""

    @abstractmethod
    def to_pixels(self, points: Floats, crs: str | None = None) -> Floats:
        """The inverse of `to_map`. Points that the projection can't reach are not finite."""

    def measure(self, corners: Floats) -> Floats:
        """Outlines (N, 4, 2) to (N, 5): lon, lat, length and width in metres, and axis in degrees.

        The axis is that of the side that is longer on the ground, 0 to 180 from true north.
        """
        side_middles = (corners + np.roll(corners, -1, axis=1)) / 2
        centres = corners.mean(axis=1, keepdims=True)
        points = self.to_map(np.concatenate([centres, side_middles], axis=1), LON_LAT)
        centre, left, front, right, back = (tuple(point.T) for point in points.swapaxes(0, 1))
        along, across = _EARTH.inv(*back, *front)[2], _EARTH.inv(*left, *right)[2]
        axis = np.where(
            along >= across, _EARTH.inv(*centre, *front)[0], _EARTH.inv(*centre, *right)[0]
        )
        length, width = np.maximum(along, across), np.minimum(along, across)
        return np.stack([(centre[0] + 180) % 360 - 180, centre[1], length, width, axis % 180], 1)


@dataclass(frozen=True)
class Grid(Location):
    """x = a·column + b·row + c and y = d·column + e·row + f. With no `crs`, it is not on Earth."""

    affine: tuple[float, float, float, float, float, float]
    crs: str | None = None

    def to_map(self, pixels: Floats, crs: str | None = None) -> Floats:
        matrix = np.reshape(self.affine, (2, 3))
        return reproject(pixels @ matrix[:, :2].T + matrix[:, 2], self.crs, crs)

    def to_pixels(self, points: Floats, crs: str | None = None) -> Floats:
        matrix = np.reshape(self.affine, (2, 3))
        points = reproject(points, crs, self.crs)
        with np.errstate(invalid="ignore"):
            if is_in_degrees(self.crs):
                points = near_longitude(points, matrix[0, 2])
            return (points - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T


@dataclass(frozen=True)
class ControlPoints(Location):
    """A thin-plate spline through them, on a plane that touches the Earth at the first.

    On that plane neither 180° nor a pole is special.
    """

    points: tuple[tuple[float, float, float, float], ...]
    """Column, row, longitude and latitude."""
    crs: str | None = LON_LAT

    def to_map(self, pixels: Floats, crs: str | None = None) -> Floats:
        columns, rows = pixels.reshape(-1, 2).T
        with self._spline() as spline:
            flat = np.stack(spline.xy(rows, columns, np.zeros(len(rows)), offset="ul"), axis=-1)
        return reproject(flat.reshape(pixels.shape), self._plane, crs or self.crs)

    def to_pixels(self, points: Floats, crs: str | None = None) -> Floats:
        x, y = reproject(points, crs or self.crs, self._plane).reshape(-1, 2).T
        with self._spline() as spline:
            rows, columns = spline.rowcol(x, y, np.zeros(len(x)), op=np.positive)
        return np.stack([columns, rows], axis=-1).reshape(points.shape)

    @property
    def _plane(self) -> str:
        *_, longitude, latitude = self.points[0]
        return f"+proj=aeqd +datum=WGS84 +lon_0={longitude} +lat_0={latitude}"

    def _spline(self) -> GCPTransformer:
        points = np.array(self.points)
        points[:, 2:] = reproject(points[:, 2:], LON_LAT, self._plane)
        gcps = [GroundControlPoint(row, column, x, y, 0) for column, row, x, y in points]
        return GCPTransformer(gcps, tps=True)


def reproject(points: Floats, source: str | None, target: str | None) -> Floats:
    """Points (..., 2). Where either system is unknown, the two are taken to be the same."""
    if not (source and target) or source == target:
        return points
    return np.stack(_projection(source, target).transform(points[..., 0], points[..., 1]), axis=-1)


def near_longitude(points: Floats, longitude: Floats | float) -> Floats:
    """Points (..., 2) in degrees, moved by whole turns so that a shape does not break at 180°."""
    turns = np.round((points[..., 0] - longitude) / 360)
    return np.stack([points[..., 0] - 360 * turns, points[..., 1]], axis=-1)


@lru_cache
def is_in_degrees(crs: str | None) -> bool:
    return crs is not None and CRS(crs).is_geographic


@lru_cache
def _projection(source: str, target: str) -> Transformer:
    return Transformer.from_crs(CRS(source), CRS(target), always_xy=True)
