"""Rows of text files, with errors that name the file and the line."""

import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from rarebird.core.errors import RarebirdError

Raw = TypeVar("Raw")
Row = TypeVar("Row")

_LARGEST_NUMBER = 1e9


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise RarebirdError(f"Can't read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise RarebirdError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers from 1."""
    lines = (line.strip() for line in read_text(path).split("\n"))
    return [(number, line) for number, line in enumerate(lines, start=1) if line]


def parse_rows(
    path: Path, rows: Iterable[tuple[int, Raw]], parse: Callable[[Raw], Row], unit: str = "line"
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
        except (TypeError, ValueError):
            value = math.nan
        if not abs(value) < _LARGEST_NUMBER:
            raise ValueError(f"expected a number such as 12.5, not {str(field)[:40]!r}")
        values.append(value)
    return values
