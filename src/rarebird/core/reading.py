"""How a model reads an image: which bands, and how their numbers become brightness."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self, get_args

from rarebird.core.errors import require

Values = Literal["linear", "power", "decibels", "iq"]


class Stretch(NamedTuple):
    """Of one band, in amplitude or brightness."""

    black: float
    median: float
    white: float


@dataclass(frozen=True)
class Reading:
    """What is left empty is settled for each image, from the image itself."""

    bands: tuple[str, ...] = ()
    """Names, or numbers from 1."""
    band_count: int | None = None
    """Numbers mean nothing in an image with another count of bands."""
    values: Values | None = None
    """What the user says of these images."""
    learned_values: Values | None = None
    """What the user said of a model's images."""
    stretches: tuple[Stretch, ...] = ()
    """One for each band, for images deeper than 8 bits whose values are in their range."""

    @classmethod
    def asked(cls, bands: str | Sequence[str | int] | None, values: Values | None) -> Self:
        """From `--bands` and `--values`."""
        kinds = get_args(Values)
        require(values in (None, *kinds), "--values", values, " or ".join(kinds))
        parts = bands.split(",") if isinstance(bands, str) else bands or ()
        names = tuple(str(part).strip() for part in parts)
        is_sound = bands is None or (1 <= len(names) <= 3 and all(names))
        require(is_sound, "--bands", bands, "one to three names or numbers, such as 3,2,1 or VV,VH")
        return cls(names, values=values)


def reading_for(learned: Reading, asked: Reading) -> Reading:
    """The model's, but for what the user says of these images."""
    reading = replace(learned, bands=asked.bands, band_count=None) if asked.bands else learned
    return replace(reading, values=asked.values)
