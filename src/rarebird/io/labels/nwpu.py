"""NWPU VHR-10 `ground truth`: `(x1,y1),(x2,y2),class`, a file for each image."""

import re
from collections.abc import Iterator
from pathlib import Path

from rarebird.core.labels import Label
from rarebird.io.sheet import Sheet, envelope
from rarebird.io.text import head, numbered_lines, numbers, parse_rows

NAME = "NWPU VHR-10"
SUFFIXES = (".txt",)
MARKS = (b"\n", b"\r")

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
    return any(_ROW.match(line.strip()) for line in head(file).splitlines())


def read(file: Path) -> Iterator[Sheet]:
    yield Sheet(file, (file.stem,), list(parse_rows(file, numbered_lines(file), _parse)))


def _parse(line: str) -> Label:
    match = _ROW.fullmatch(line)
    if not match:
        raise ValueError("expected '(x1,y1),(x2,y2),class'")
    class_number = int(match[5])
    if not 1 <= class_number <= len(CLASSES):
        raise ValueError(f"expected a class from 1 to {len(CLASSES)}, not {class_number}")
    return Label(CLASSES[class_number - 1], envelope(*numbers(match.groups()[:4])), upright=True)
