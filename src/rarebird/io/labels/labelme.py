"""LabelMe and X-AnyLabeling JSON, a file for each image. Points are already turned."""

import math
from collections.abc import Iterator
from pathlib import Path

from pydantic import TypeAdapter

from rarebird.core.labels import Label
from rarebird.io.markup import Number, Record, checked, read_json
from rarebird.io.sheet import Sheet, class_name, envelope, own_or_named, polygon, stated_size
from rarebird.io.text import count_marks, parse_rows

NAME = "LabelMe"
SUFFIXES = (".json",)
MARKS = (b'"points"',)

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


class _Shape(Record):
    label: str
    points: list[tuple[Number, Number]]
    shape_type: str | None = None
    difficult: bool | None = None


class _File(Record):
    shapes: list[_Shape]
    imagePath: str | None = None
    imageWidth: Number | None = None
    imageHeight: Number | None = None


_FILE = TypeAdapter(_File)


def recognises(file: Path) -> bool:
    return all(count_marks(file, [b'"shapes"']))


def read(file: Path) -> Iterator[Sheet]:
    saved = checked(read_json(file), _FILE, file)
    shapes = [row for row in enumerate(saved.shapes, 1) if row[1].shape_type not in _WITHOUT_AREA]
    yield Sheet(
        file,
        own_or_named(file, saved.imagePath),
        list(parse_rows(file, shapes, _parse, "shape")),
        stated_size(saved.imageWidth, saved.imageHeight),
        skipped=len(saved.shapes) - len(shapes),
    )


def _parse(shape: _Shape) -> Label:
    name, difficult = class_name(shape.label), bool(shape.difficult)
    points = [value for point in shape.points for value in point]
    if shape.shape_type == "circle" and len(points) == 4:
        (x, y), radius = shape.points[0], math.dist(*shape.points)
        points = envelope(x - radius, y - radius, x + radius, y + radius)
    elif shape.shape_type in ("rectangle", "mask") and len(points) == 4:
        points = envelope(*points)
    is_envelope = shape.shape_type in ("rectangle", "mask", "circle")
    upright = is_envelope and len(set(points[::2])) <= 2 and len(set(points[1::2])) <= 2
    return Label(name, polygon(points), difficult, upright=upright)
