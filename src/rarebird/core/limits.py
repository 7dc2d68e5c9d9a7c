"""The most that is read. Each is above what people bring, and is checked before the long work."""

from rarebird.core.errors import RarebirdError

IMAGE_SIDE = 500_000
BLOCK_BYTES = 2**30
"""Of what must be decoded in one piece: a strip, a tile, or a photo that EXIF turns."""
BOXES = 5_000_000
FILE_BYTES = 2**30
"""Of a file that is parsed whole, and of what a zip of labels unpacks to."""
NESTING = 200
"""Of XML, JSON, YAML and folders."""


def refuse_past(limit: int, amount: float, unit: str, where: object, remedy: str) -> None:
    if amount > limit:
        raise RarebirdError(f"{where} is past the limit of {limit:,} {unit}. {remedy}")


def refuse_boxes(count: int, where: object) -> None:
    refuse_past(BOXES, count, "boxes", where, "Give a part of it.")
