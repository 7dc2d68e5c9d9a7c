"""NWPU VHR-10 `ground truth`: `(x1,y1),(x2,y2),class`, a file for each image."""

import re
from collections.abc import Iterator
from pathlib import Path

from rarebird.core.labels import Label
from rarebird.io.text import numbered_lines, numbers, parse_rows

NAME = "NWPU VHR-10"
SUFFIX = ".txt"
UPRIGHT = True

CLASSES = (
    "airplane",
    "ship",
    "storage-tank",
    "baseball-diamond",
    "tennis-court",
    "basketball-court",
    "ground-track-field",
    "harbor",
    "bridge",
    "vehicle",
)
_ROW = re.compile(r"\s*".join([r"\(([^,]+),([^,]+)\)", ",", r"\(([^,]+),([^,]+)\)", ",", r"(\d+)"]))


def recognises(file: Path) -> bool:
    return any(_ROW.match(line) for _, line in numbered_lines(file))


def read(file: Path, image: str) -> Iterator[Label]:
    def parse(line: str) -> Label:
        match = _ROW.fullmatch(line)
        if not match:
            raise ValueError("expected '(x1,y1),(x2,y2),class'")
        left, top, right, bottom = numbers(match.groups()[:4])
        class_number = int(match[5])
        if not 1 <= class_number <= len(CLASSES):
            raise ValueError(f"expected a class from 1 to {len(CLASSES)}, not {class_number}")
        corners = [left, top, right, top, right, bottom, left, bottom]
        return Label(image, CLASSES[class_number - 1], corners)

    return parse_rows(file, numbered_lines(file), parse)
