"""What `inference` needs of a recipe or a runtime: tiles in, `Detections` out."""

from dataclasses import dataclass
from typing import Protocol

from rarebird.core.arrays import Pixels
from rarebird.core.detections import Detections


@dataclass(frozen=True)
class Level:
    """One pass over a scene, for the classes that have objects of a like size."""

    scale: float
    """Tile pixels for each pixel of an image like those learned from."""
    class_ids: tuple[int, ...]
    tile: int
    """The longest side of a tile, in tile pixels."""
    overlap: int


class Detector(Protocol):
    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def levels(self) -> tuple[Level, ...]: ...

    @property
    def upright(self) -> bool:
        """Whether its boxes are axis-aligned."""

    @property
    def multiple(self) -> int:
        """The sides of its tiles are multiples of this."""

    def predict(self, tiles: Pixels, level: Level, min_score: float) -> Detections:
        """Search RGB tiles (B, H, W, 3) for the classes of `level`.

        Boxes are canonical and in tile pixels, and `scene_ids` give each one's tile. They may
        overlap: the caller suppresses duplicates.
        """
