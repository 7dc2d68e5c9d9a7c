"""Label Studio's JSON and JSON-MIN: one file for all images, in percent of each."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import AliasChoices, Field, TypeAdapter

from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label
from rarebird.io.markup import Number, Record, checked, read_json
from rarebird.io.rasters.finding import is_image
from rarebird.io.sheet import (
    Sheet,
    class_name,
    envelope,
    forward_slashes,
    polygon,
    stated_size,
    turned_about,
)
from rarebird.io.text import count_marks, parse_rows

NAME = "Label Studio"
SUFFIXES = (".json",)
MARKS = (b'"original_width"',)

_CLASS_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels", "choices")


class _Region(Record):
    original_width: Number
    original_height: Number
    names: list[str] | None = Field(None, validation_alias=AliasChoices(*_CLASS_KEYS))
    from_name: str = ""
    points: list[tuple[Number, Number]] = []
    x: Number = 0
    y: Number = 0
    width: Number = 0
    height: Number = 0
    radiusX: Number = 0
    radiusY: Number = 0
    rotation: Number = 0


class _Result(Record, extra="allow"):
    id: str = ""
    value: dict[str, Any] = {}


class _Annotation(Record):
    id: int = 0
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False


class _Task(Record, extra="allow"):
    data: dict[str, Any] | None = None
    annotation_id: int | None = 0
    """In JSON-MIN, where it is null if nobody has done the task."""
    annotations: list[_Annotation] = Field(
        [], validation_alias=AliasChoices("annotations", "completions")
    )


_TASKS, _REGIONS = TypeAdapter(list[_Task]), TypeAdapter(list[_Region])


def recognises(file: Path) -> bool:
    return all(count_marks(file, MARKS))


def read(file: Path) -> Iterator[Sheet]:
    saved = read_json(file)
    tasks = checked(saved if isinstance(saved, list) else [saved], _TASKS, file)
    # JSON-MIN has a row for each annotation, with the newest first. That one is kept.
    tasks.sort(key=lambda task: task.annotation_id or 0)
    done = {_image(task, file): drawn for task in tasks if (drawn := _drawn(task)) is not None}
    for image, drawn in done.items():
        shaped = [each for each in drawn if each.keys() & {"points", "height", "radiusX"}]
        if len({str((each.get("to_name"), each.get("item_index", 0))) for each in shaped}) > 1:
            raise RarebirdError(
                f"In {file}, the task of {image} has boxes on several images. Give each a task."
            )
        regions = checked(shaped, _REGIONS, f"{file}, {image}")
        rows = parse_rows(f"{file}, {image}", enumerate(regions, start=1), _parse, "region")
        sizes = (stated_size(each.original_width, each.original_height) for each in regions)
        skipped = len(drawn) - len(shaped)
        yield Sheet(file, (image,), list(rows), next(sizes, None), skipped, was_in_shares=True)


def _drawn(task: _Task) -> list[dict[str, Any]] | None:
    """Its regions, flat as JSON-MIN has them; None if nobody has done the task."""
    if task.annotation_id is None:
        return None
    if task.data is None:
        lists = (each for each in (task.model_extra or {}).values() if isinstance(each, list))
        parts = [part for each in lists for part in each if isinstance(part, dict)]
        return [part for part in parts if "original_width" in part]
    done = [each for each in task.annotations if not each.was_cancelled]
    if not done:
        return None
    # Several annotations are opinions on the same objects. A region's class may be a result apart.
    regions: dict[object, dict[str, Any]] = {}
    best = max(reversed(done), key=lambda each: (each.ground_truth, each.id))
    for number, part in enumerate(best.result):
        regions.setdefault(part.id or number, {}).update((part.model_extra or {}) | part.value)
    return [each for each in regions.values() if each.keys() & {"x", "points", "rle"}]


def _image(task: _Task, file: Path) -> str:
    """Links are only names here. They are never fetched."""
    data = task.data or task.model_extra or {}
    for value in [data.get("image"), *data.values()]:
        path = forward_slashes(unquote(str(value).rpartition("?d=")[2].partition("?")[0]))
        if is_image(Path(path)):
            return path
    raise RarebirdError(f"A task in {file} names no image. Export it again as JSON.")


def _parse(region: _Region) -> Label:
    name = class_name(region.from_name if region.names is None else next(iter(region.names), ""))
    across, down = region.original_width / 100, region.original_height / 100
    if region.points:
        return Label(name, polygon([v for x, y in region.points for v in (x * across, y * down)]))
    sides = envelope(0, 0, region.width * across, region.height * down)
    if region.radiusX:
        half = region.radiusX * across, region.radiusY * down
        sides = envelope(-half[0], -half[1], *half)
    points = turned_about(region.x * across, region.y * down, sides, math.radians(region.rotation))
    return Label(name, points, upright=not region.rotation % 360)
