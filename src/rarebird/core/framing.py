"""How chips of any size and depth become the squares that a classifier sees."""

from dataclasses import dataclass

from rarebird.core.reading import Reading


@dataclass(frozen=True)
class Framing:
    side: int
    scale: float
    """One for all chips, because an object's size says much of its class."""
    resolution_m: float | None
    reading: Reading
