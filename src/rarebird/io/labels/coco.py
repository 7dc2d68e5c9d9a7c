"""COCO JSON: one file for all images."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pydantic import TypeAdapter

from rarebird.core.boxes import bounds
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label, Labels
from rarebird.io.markup import Number, Record, checked, read_json
from rarebird.io.sheet import (
    Sheet,
    class_name,
    forward_slashes,
    is_true,
    polygon,
    stated_size,
    turned_envelope,
)
from rarebird.io.text import count_marks, numbers, parse_rows

NAME = "COCO"
SUFFIXES = (".json",)
MARKS = (b'"category_id"',)


class _Image(Record):
    id: str
    file_name: str
    width: Number | None = None
    height: Number | None = None


class _Category(Record):
    id: str
    name: str


class _Annotation(Record):
    image_id: str
    category_id: str
    segmentation: list[list[Number]] | list[Number] | dict[str, Any] | None = None
    bbox: list[Number] | None = None
    iscrowd: bool | None = None
    attributes: dict[str, Any] | None = None


class _File(Record):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = []


_FILE = TypeAdapter(_File)


def recognises(file: Path) -> bool:
    return all(count_marks(file, [b'"file_name"', b'"categories"']))


def read(file: Path) -> Iterator[Sheet]:
    saved = checked(read_json(file), _FILE, file)
    names = {each.id: each.name for each in saved.categories}
    rows_of: dict[str, list[Label]] = {image.id: [] for image in saved.images}
    if len(rows_of) < len(saved.images):
        raise RarebirdError(f"Two images in {file} have one id. Export it again.")

    def parse(annotation: _Annotation) -> tuple[str, Label]:
        if annotation.image_id not in rows_of or annotation.category_id not in names:
            raise ValueError("its image_id or category_id is not listed")
        return annotation.image_id, _label(annotation, class_name(names[annotation.category_id]))

    for image_id, row in parse_rows(file, enumerate(saved.annotations, 1), parse, "annotation"):
        rows_of[image_id].append(row)
    for image in saved.images:
        size = stated_size(image.width, image.height)
        yield Sheet(file, (forward_slashes(image.file_name),), rows_of[image.id], size)


def to_text(labels: Labels, sizes: Mapping[str, tuple[int, int]]) -> str:
    image_ids = {name: number for number, name in enumerate(labels.images, start=1)}
    class_ids = {name: number for number, name in enumerate(labels.classes, start=1)}
    envelopes = bounds(labels.corners)
    envelopes[:, 2:] -= envelopes[:, :2]
    areas = shapely.area(shapely.polygons(labels.corners))
    numeric = (
        np.round(each, 2).tolist() for each in (labels.corners.reshape(-1, 8), envelopes, areas)
    )
    rows = zip(
        labels.image_names, labels.class_names, labels.difficult.tolist(), *numeric, strict=True
    )
    annotations = [
        {
            "id": number,
            "image_id": image_ids[image],
            "category_id": class_ids[name],
            "segmentation": [] if labels.upright else [corners],
            "bbox": envelope,
            "area": area,
            "iscrowd": 0,
            "attributes": {"difficult": difficult},
        }
        for number, (image, name, difficult, corners, envelope, area) in enumerate(rows, start=1)
    ]
    images = [
        {"id": number, "file_name": name, "width": sizes[name][0], "height": sizes[name][1]}
        for name, number in image_ids.items()
    ]
    categories = [{"id": number, "name": name} for name, number in class_ids.items()]
    whole = {"info": {}, "images": images, "categories": categories, "annotations": annotations}
    return json.dumps(whole, ensure_ascii=False) + "\n"


def _label(annotation: _Annotation, name: str) -> Label:
    attributes = annotation.attributes or {}
    # CVAT, which shows in `occluded`, calls every mask a crowd.
    is_crowd = bool(annotation.iscrowd) and "occluded" not in attributes
    difficult = is_crowd or is_true(attributes.get("difficult"))
    # The polygons of one annotation are the parts of one object. A mask has only its bbox.
    parts = annotation.segmentation if isinstance(annotation.segmentation, list) else []
    if points := [v for part in parts for v in (part if isinstance(part, list) else [part])]:
        return Label(name, polygon(points), difficult)
    if len(annotation.bbox or []) == 5:
        raise ValueError(
            "a bbox of five numbers is ambiguous: tools differ on whether it starts at the centre "
            "or a corner, and on the angle's unit and direction. Give the corners as a polygon"
        )
    if not annotation.bbox or len(annotation.bbox) != 4:
        raise ValueError("expected a segmentation, or a bbox of x, y, width and height")
    left, top, width, height = annotation.bbox
    (degrees,) = numbers([str(attributes.get("rotation") or 0)])
    return turned_envelope(name, [left, top, left + width, top + height], degrees, difficult)
