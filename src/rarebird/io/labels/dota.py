"""DOTA `labelTxt`: `x1 y1 x2 y2 x3 y3 x4 y4 class [difficulty]`, a file for each image."""

import re
from collections.abc import Iterator
from pathlib import Path

from rarebird.core.labels import Label, Labels
from rarebird.io.output import replacing
from rarebird.io.text import numbered_lines, numbers, parse_rows

NAME = "DOTA"
SUFFIX = ".txt"
UPRIGHT = False

_HEADERS = ("imagesource:", "gsd:")
_STARTS_WITH_NUMBERS = re.compile(r"([-+.,\deE]+\s+){4}")
_TWO_NUMBERS = re.compile(r"(^| )-?[\d.]+ -?[\d.]+( |$)")
_DIFFICULTY = re.compile(r"(?P<clear>0(\.0*)?|false)|[12](\.0*)?|true", re.I)  # 2: cut by a tiler
_NOT_A_CLASS = re.compile(r"(^| )-?\d*\.\d+$|,\d+$")


def recognises(file: Path) -> bool:
    return any(
        line.lower().startswith(_HEADERS) or _STARTS_WITH_NUMBERS.match(line)
        for _, line in numbered_lines(file)
    )


def read(file: Path, image: str) -> Iterator[Label]:
    def parse(line: str) -> Label:
        fields = line.partition(" # ")[0].split()
        if len(fields) < 9:
            raise ValueError("expected 'x1 y1 x2 y2 x3 y3 x4 y4 class', in pixels")
        corners, words = numbers(fields[:8]), fields[8:]
        if _TWO_NUMBERS.search(" ".join(words[:-1])):
            raise ValueError("expected one box of four corners, but there are more numbers")
        if all(0 <= value <= 1 for value in corners[1:]) and corners[1] % 1:
            raise ValueError("expected corners in pixels, but these look like YOLO's fractions")
        if len(words) == 1 and fields[0].isdecimal() and words[0].isdecimal():
            raise ValueError("the class could be the first number or the last; end the row with 0")
        if len(words) > 1 and (flag := _DIFFICULTY.fullmatch(words[-1])):
            return Label(image, " ".join(words[:-1]), corners, difficult=not flag["clear"])
        if _NOT_A_CLASS.search(name := " ".join(words)):
            raise ValueError(f"expected a class, then a space and 0 or 1, not {name[:40]!r}")
        return Label(image, name, corners)

    rows = [row for row in numbered_lines(file) if not row[1].lower().startswith(_HEADERS)]
    return parse_rows(file, rows, parse)


def write(labels: Labels, file: Path) -> None:
    """Write the labels of one image."""
    rows = zip(labels.corners.reshape(-1, 8), labels.class_names, labels.difficult, strict=True)
    lines = (
        f"{' '.join(f'{value:.2f}' for value in corners)} {name} {int(difficult)}\n"
        for corners, name, difficult in rows
    )
    with replacing(file) as scratch:
        scratch.write_text("".join(lines), encoding="utf-8")
