"""DOTA Task 1: `Task1_<class>.txt` files of `image score x1 y1 ... x4 y4`."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote

from rarebird.core.detections import Detections
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label
from rarebird.io.images import without_suffix
from rarebird.io.layers.columns import CORNERS, to_columns
from rarebird.io.output import staging
from rarebird.io.text import numbered_lines, numbers, parse_rows

PREFIX = "Task1_"
_PATTERN = f"{PREFIX}*.txt"
_NOT_IN_FILE_NAMES = re.compile(r'[%/\\:*?"<>|\x00-\x1f]')


def write(found: Detections, folder: Path) -> None:
    with staging(folder) as scratch:
        for class_id, class_name in enumerate(found.classes):
            columns = to_columns(found[found.class_ids == class_id])
            images = map(without_suffix, columns["image"])
            rows = zip(images, *(columns[name] for name in ("score", *CORNERS)), strict=True)
            text = "".join(" ".join(map(str, row)) + "\n" for row in rows)
            (scratch / _file_name(class_name)).write_text(text, encoding="utf-8")


def check_replaceable(folder: Path, classes: Sequence[str], images: Sequence[str]) -> None:
    ours = set(map(_file_name, classes))
    if others := sorted(file for file in folder.glob(_PATTERN) if file.name not in ours):
        raise RarebirdError(
            f"{others[0]} is from another model, and would be scored with this one's. Change -o."
        )
    if len(set(map(without_suffix, images))) < len(images):
        raise RarebirdError(
            "Two images differ only in their ending, which Task 1 files leave out. "
            "Rename one, or write a .csv."
        )


def read(path: Path) -> Iterator[Label]:
    """From a folder of these files, or from one."""
    files = sorted(path.glob(_PATTERN)) if path.is_dir() else [path]
    if not files:
        raise RarebirdError(f"No {_PATTERN} in {path}. Give the file or folder that detect wrote.")
    for file in files:
        class_name = unquote(file.stem.removeprefix(PREFIX))
        yield from parse_rows(file, numbered_lines(file), partial(_parse, class_name))


def _parse(class_name: str, line: str) -> Label:
    image, *values = line.rsplit(maxsplit=9)
    if len(values) < 9:
        raise ValueError("expected 'image score x1 y1 x2 y2 x3 y3 x4 y4'")
    score, *corners = numbers(values)
    return Label(image, class_name, corners, score=score)


def _file_name(class_name: str) -> str:
    return f"{PREFIX}{_NOT_IN_FILE_NAMES.sub(lambda m: quote(m[0], safe=''), class_name)}.txt"
