"""An image's name and place on Earth. Map coordinates appear only here and in the writers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pyproj import CRS, Geod, Transformer

from rarebird.core.arrays import Floats
from rarebird.core.boxes import to_corners

LON_LAT = "OGC:CRS84"
_EARTH = Geod(ellps="WGS84")


@dataclass(frozen=True)
class Location:
    """Where pixels lie: x = a·column + b·row + c and y = d·column + e·row + f, in `crs`."""

    affine: tuple[float, float, float, float, float, float]
    crs: str

    def to_map(self, pixels: Floats, crs: str | None = None) -> Floats:
        """Pixels (..., 2) to easting and northing, in the image's own CRS or in `crs`."""
        matrix = np.reshape(self.affine, (2, 3))
        points = pixels @ matrix[:, :2].T + matrix[:, 2]
        if crs is None or crs == self.crs:
            return points
        projection = Transformer.from_crs(CRS(self.crs), CRS(crs), always_xy=True)
        return np.stack(projection.transform(points[..., 0], points[..., 1]), axis=-1)

    def measure(self, boxes: Floats) -> Floats:
        """Boxes (N, 5) to (N, 5): lon, lat, length and width in metres, and axis in degrees.

        The axis is that of the side that is longer on the ground, 0 to 180 from true north.
        """
        corners = to_corners(boxes)
        side_middles = (corners + np.roll(corners, -1, axis=1)) / 2
        points = self.to_map(np.concatenate([boxes[:, None, :2], side_middles], axis=1), LON_LAT)
        centre, left, front, right, back = (tuple(point.T) for point in points.swapaxes(0, 1))
        along, across = _EARTH.inv(*back, *front)[2], _EARTH.inv(*left, *right)[2]
        axis = np.where(
            along >= across, _EARTH.inv(*centre, *front)[0], _EARTH.inv(*centre, *right)[0]
        )
        length, width = np.maximum(along, across), np.minimum(along, across)
        return np.stack([(centre[0] + 180) % 360 - 180, centre[1], length, width, axis % 180], 1)


@dataclass(frozen=True)
class Scene:
    """One image, without its pixels."""

    name: str
    width: int
    height: int
    location: Location | None = None

    @cached_property
    def resolution(self) -> float | None:
        """Metres of ground a pixel, at the centre; None if the scene is not located."""
        if self.location is None:
            return None
        one_pixel = np.array([[self.width / 2, self.height / 2, 1, 1, 0]])
        return float(np.sqrt(self.location.measure(one_pixel)[0, 2:4].prod()))

    def zoom_to(self, resolution: float | None) -> float:
        """The enlargement that gives `resolution` metres a pixel; 1 if either side is unknown."""
        return self.resolution / resolution if resolution and self.resolution else 1.0
