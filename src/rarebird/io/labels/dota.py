"""DOTA `labelTxt`: `x1 y1 x2 y2 x3 y3 x4 y4 class [difficulty]`, a file for each image."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label, Labels
from rarebird.io.labels import yolo
from rarebird.io.sheet import Sheet, class_name
from rarebird.io.text import head, numbered_lines, numbers, parse_rows

NAME = "DOTA"
SUFFIXES = (".txt",)
MARKS = (b"\n", b"\r")

_HEADERS = ("imagesource:", "gsd:")
_STARTS_WITH_NUMBERS = re.compile(r"([-+.,\deE]+\s+){4}")
_TWO_NUMBERS = re.compile(r"(^| )-?[\d.]+ -?[\d.]+( |$)")
_DIFFICULTY = re.compile(r"(?P<clear>0(\.0*)?|false)|[12](\.0*)?|true", re.I)  # 2: cut by a tiler
_NOT_A_CLASS = re.compile(r"(^| )-?\d*\.\d+$|,\d+$")


def recognises(file: Path) -> bool:
    lines = (line.strip() for line in head(file).splitlines())
    is_like = any(
        each.lower().startswith(_HEADERS) or _STARTS_WITH_NUMBERS.match(each) for each in lines
    )
    return is_like and not yolo.recognises(file)


def read(file: Path) -> Iterator[Sheet]:
    lines = [row for row in numbered_lines(file) if not row[1].lower().startswith(_HEADERS)]
    yield Sheet(file, (file.stem,), list(parse_rows(file, lines, _parse)))


def to_text(labels: Labels) -> str:
    """The file of one image."""
    for name in labels.classes:
        _check_class(name)
    corners = labels.corners.reshape(-1, 8).tolist()
    rows = zip(corners, labels.class_names, labels.difficult, strict=True)
    return "".join(
        f"{' '.join(f'{value:.2f}' for value in corners)} {name} {int(difficult)}\n"
        for corners, name, difficult in rows
    )


def _parse(line: str) -> Label:
    fields = line.partition(" # ")[0].split()
    if len(fields) < 9:
        raise ValueError("expected 'x1 y1 x2 y2 x3 y3 x4 y4 class', in pixels")
    corners, words = numbers(fields[:8]), fields[8:]
    if _TWO_NUMBERS.search(" ".join(words[:-1])):
        raise ValueError("expected one box of four corners, but there are more numbers")
    if corners[1] % 1 and all(0 <= value <= 1 for value in corners[1:]):
        raise ValueError("expected corners in pixels, but these look like YOLO's fractions")
    if len(words) == 1 and fields[0].isdecimal() and words[0].isdecimal():
        raise ValueError("the class could be the first number or the last; end the row with 0")
    if len(words) > 1 and (flag := _DIFFICULTY.fullmatch(words[-1])):
        return Label(class_name(" ".join(words[:-1])), corners, difficult=not flag["clear"])
    if _NOT_A_CLASS.search(name := " ".join(words)):
        raise ValueError(f"expected a class, then a space and 0 or 1, not {name[:40]!r}")
    return Label(class_name(name), corners)


def _check_class(name: str) -> None:
    with suppress(ValueError):
        if _parse(f"0 0 9 0 9 9 0 9 {name} 0").class_name == name:
            return
    raise RarebirdError(
        f"A DOTA row can't hold the class {name!r}. Rename it, or choose another --to."
    )
