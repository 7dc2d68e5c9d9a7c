"""Rows of text files, with errors that name the file and the line."""

import io
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from rarebird.core import limits
from rarebird.core.errors import RarebirdError

LARGEST_NUMBER = 1e9
_HEAD, _PART = 2**16, 2**22


def check_size(path: Path) -> None:
    remedy = "Split it, or use a GeoPackage."
    limits.refuse_past(limits.FILE_BYTES, path.stat().st_size, "bytes", path, remedy)


def read_bytes(path: Path) -> bytes:
    with _explained(path):
        check_size(path)
        return path.read_bytes()


def read_text(path: Path) -> str:
    with _opened(path) as file:
        check_size(path)
        return file.read()


def head(path: Path) -> str:
    """Enough of a file's start to tell its format by."""
    with _opened(path, errors="replace") as file:
        return file.read(_HEAD)


def count_marks(path: Path, marks: Sequence[bytes]) -> list[int]:
    """How often each occurs, up to the limit on boxes, without holding the file in memory."""
    counts, before = [0] * len(marks), b""
    with _opened(path, errors="replace", newline="") as file:
        check_size(path)
        while max(counts) <= limits.BOXES and (part := file.read(_PART).encode()):
            for n, mark in enumerate(marks):
                join = before[len(before) - len(mark) + 1 :] + part[: len(mark) - 1]
                counts[n] += part.count(mark) + join.count(mark)
            before = part
    return counts


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers from 1."""
    lines = (line.strip() for line in read_text(path).split("\n"))
    return [(number, line) for number, line in enumerate(lines, start=1) if line]


def parse_rows[Raw, Row](
    path: Path | str,
    rows: Iterable[tuple[int, Raw]],
    parse: Callable[[Raw], Row],
    unit: str = "line",
) -> Iterator[Row]:
    """Apply `parse` to numbered rows. It raises ValueError to say what is wrong with one."""
    for number, row in rows:
        try:
            yield parse(row)
        except ValueError as error:
            raise RarebirdError(
                f"{path}, {unit} {number}: {error}. Correct or delete that {unit}."
            ) from error


def numbers(fields: Iterable[str]) -> list[float]:
    values = []
    for field in fields:
        try:
            value = float(field)
        except TypeError, ValueError:
            value = math.nan
        if not abs(value) < LARGEST_NUMBER:
            raise ValueError(f"expected a number such as 12.5, not {str(field)[:40]!r}")
        values.append(value)
    return values


def check_box_count(files: Sequence[Path], marks: Sequence[bytes], where: Path) -> None:
    """Each of `marks` occurs about once for each box."""
    if not marks or sum(file.stat().st_size for file in files) <= limits.BOXES:
        return
    totals = [0] * len(marks)
    for file in files:
        totals = list(map(sum, zip(totals, count_marks(file, marks), strict=True)))
        limits.refuse_boxes(max(totals), where)


@contextmanager
def _opened(path: Path, errors: str = "strict", newline: str | None = None) -> Iterator[TextIO]:
    """As UTF-8, or as the UTF-16 that Windows calls Unicode."""
    with _explained(path), path.open("rb") as file:
        encoding = json.detect_encoding(file.peek(4)[:4])
        with io.TextIOWrapper(file, encoding, errors, newline) as text:
            yield text


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RarebirdError(f"Can't read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise RarebirdError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
