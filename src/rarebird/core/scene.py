"""An image's name, size and place on Earth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rarebird.core.arrays import Floats
from rarebird.core.boxes import to_corners, upright_corners
from rarebird.core.location import Grid, Location

BELOW_THE_AXIS = Grid((1, 0, 0, 0, -1, 0))
"""Where QGIS lays an image that has no coordinates at all."""


@dataclass(frozen=True)
class Scene:
    """One image, without its pixels."""

    name: str
    width: int
    height: int
    frame: Location = BELOW_THE_AXIS
    """Where a GIS draws it, on Earth or not."""

    @property
    def location(self) -> Location | None:
        return self.frame if self.frame.crs else None

    @property
    def corners(self) -> Floats:
        """(4, 2), in pixels."""
        return upright_corners(np.array([[0.0, 0, self.width, self.height]]))[0]

    @cached_property
    def resolution(self) -> float | None:
        """Metres of ground a pixel, at the centre; None if the scene is not located."""
        if self.location is None:
            return None
        one_pixel = to_corners(np.array([[self.width / 2, self.height / 2, 1, 1, 0]]))
        return float(np.sqrt(self.location.measure(one_pixel)[0, 2:4].prod()))

    def zoom_to(self, resolution: float | None) -> float:
        """The enlargement that gives `resolution` metres a pixel; 1 if either side is unknown."""
        return self.resolution / resolution if resolution and self.resolution else 1.0


def usual_resolution(scenes: Sequence[Scene]) -> float | None:
    """The median metres a pixel, if all are located."""
    known = [scene.resolution for scene in scenes if scene.resolution]
    return float(np.median(known)) if len(known) == len(scenes) else None
