"""CVAT for images: one XML file for all of them."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label
from rarebird.io.markup import read_xml, root_tag
from rarebird.io.sheet import (
    Sheet,
    class_name,
    forward_slashes,
    is_true,
    polygon,
    stated_size,
    turned_envelope,
)
from rarebird.io.text import numbers, parse_rows

NAME = "CVAT"
SUFFIXES = (".xml",)
MARKS = (b"<box ", b"<polygon ")

_SIDES = {
    "box": ("xtl", "ytl", "xbr", "ybr"),
    "ellipse": ("cx", "cy", "rx", "ry"),
    "mask": ("left", "top", "width", "height"),
}


def recognises(file: Path) -> bool:
    return root_tag(file) == "annotations"


def read(file: Path) -> Iterator[Sheet]:
    root = read_xml(file)
    if root.find("track") is not None:
        raise RarebirdError(f"{file} holds tracks, and no images. Export it as 'CVAT for images'.")
    for image in root.iter("image"):
        name, drawn = image.get("name", ""), [each for each in image if each.tag != "tag"]
        shapes = [each for each in drawn if each.tag in (*_SIDES, "polygon")]
        rows = list(parse_rows(f"{file}, {name}", enumerate(shapes, start=1), _parse, "shape"))
        size = stated_size(image.get("width"), image.get("height"))
        path = f"{image.get('subset', '')}/{forward_slashes(name)}".lstrip("/")
        yield Sheet(file, (path,), rows, size, skipped=len(drawn) - len(shapes))


def _parse(shape: Element) -> Label:
    name = class_name(shape.get("label"))
    difficult = is_true(shape.findtext("attribute[@name='difficult']"))
    if shape.tag == "polygon":
        points = numbers(shape.get("points", "").replace(";", ",").split(","))
        return Label(name, polygon(points), difficult)
    a, b, c, d = sides = numbers(shape.get(field, f"no {field}") for field in _SIDES[shape.tag])
    if shape.tag != "box":
        sides = [a - c, b - d, a + c, b + d] if shape.tag == "ellipse" else [a, b, a + c, b + d]
    (degrees,) = numbers([shape.get("rotation", "0")])
    return turned_envelope(name, sides, degrees, difficult)
