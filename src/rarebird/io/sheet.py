"""What every reader of labels yields, and the few sums that they share."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Protocol

from rarebird.core.address import Address
from rarebird.core.labels import Label

_UNSEEN = re.compile("[\0\u200b\ufeff]")


class Sheet(NamedTuple):
    """What one file says of one image."""

    file: Path
    references: tuple[str, ...]
    """What the image may be called, with or without its folder and ending, likeliest first."""
    rows: list[Label]
    size: tuple[int, int] | None = None
    """The width and height that the file gives for the image."""
    skipped: int = 0
    """Points, lines and masks, which have no box."""
    image: Address | None = None
    """If the reader had to find it."""
    in_fractions: bool = False
    """Whether points are shares of the image's width and height."""
    was_in_shares: bool = False
    """Whether the points were worked out from `size`, and so fit the image at any other."""
    is_partial: bool = False
    """Whether other files may label the same image."""
    is_detected: bool = False
    """Whether a model found these boxes."""
    is_classless: bool = False
    """Whether the file names no class, and so may not be labels at all."""


class Format(Protocol):
    @property
    def NAME(self) -> str: ...

    @property
    def SUFFIXES(self) -> tuple[str, ...]: ...

    @property
    def MARKS(self) -> tuple[bytes, ...]:
        """Bytes that occur once for each box, to count boxes by without parsing them."""

    def recognises(self, file: Path) -> bool: ...

    def read(self, file: Path) -> Iterator[Sheet]: ...


def sheets_by_image(
    file: Path, rows: Iterable[tuple[str, Label]], is_detected: bool
) -> Iterator[Sheet]:
    """From a table whose rows each name their image."""
    rows_of: dict[str, list[Label]] = {}
    for image, row in rows:
        rows_of.setdefault(image, []).append(row)
    for image, its_rows in rows_of.items():
        yield Sheet(file, (image,), its_rows, is_partial=True, is_detected=is_detected)


def forward_slashes(path: str) -> str:
    return path.replace("\\", "/")


def own_or_named(file: Path, named: str | None) -> tuple[str, ...]:
    """A file's own stem outranks the name inside it, which is stale once the pair is renamed."""
    named = forward_slashes(named or "").strip()
    if not named:
        return (file.stem,)
    return (named, file.stem) if PurePosixPath(named).stem == file.stem else (file.stem, named)


def envelope(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [left, top, right, top, right, bottom, left, bottom]


def turned(cx: float, cy: float, width: float, height: float, radians: float) -> list[float]:
    """The corners of an upright box that is then turned clockwise about its centre."""
    half = envelope(-width / 2, -height / 2, width / 2, height / 2)
    return turned_about(cx, cy, half, radians)


def turned_about(x: float, y: float, offsets: Sequence[float], radians: float) -> list[float]:
    cos, sin = math.cos(radians), math.sin(radians)
    pairs = zip(offsets[::2], offsets[1::2], strict=True)
    return [v for dx, dy in pairs for v in (x + dx * cos - dy * sin, y + dx * sin + dy * cos)]


def turned_envelope(name: str, sides: Sequence[float], degrees: float, difficult: bool) -> Label:
    """CVAT's box, in any of its exports: left, top, right and bottom, before it is turned."""
    left, top, right, bottom = sides
    centre = (left + right) / 2, (top + bottom) / 2
    points = turned(*centre, right - left, bottom - top, math.radians(degrees))
    return Label(name, points, difficult, upright=not degrees % 360)


def polygon(points: Sequence[float]) -> Sequence[float]:
    """Without a last point that repeats the first."""
    if len(points) < 6 or len(points) % 2:
        raise ValueError("expected a polygon of three points or more, each an x and a y")
    return points[:-2] if len(points) > 8 and points[:2] == points[-2:] else points


def plain_name(text: str) -> str:
    """An odd space or an unseen character that was pasted in would make a second class."""
    return " ".join(_UNSEEN.sub("", text).split())


def class_name(text: str | None) -> str:
    if not (name := plain_name(text or "")):
        raise ValueError("the class is blank")
    return name


def is_true(value: object) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def stated_size(width: str | float | None, height: str | float | None) -> tuple[int, int] | None:
    """None where tools leave it blank or zero."""
    try:
        size = int(float(width or 0)), int(float(height or 0))
    except ValueError, OverflowError:
        return None
    return size if min(size) > 0 else None
