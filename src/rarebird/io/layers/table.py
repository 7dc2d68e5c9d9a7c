"""Boxes as CSV."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label
from rarebird.io.layers.columns import BOX_COLUMNS, SURENESS_COLUMNS, Columns, Layer, parse_row
from rarebird.io.output import replacing
from rarebird.io.sheet import Sheet, sheets_by_image
from rarebird.io.text import head, parse_rows, read_text

NAME = "rarebird CSV"
SUFFIXES = (".csv",)
MARKS = (b"\n", b"\r")

# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_EXCEL_HINT = re.compile(r"\Asep=.\n")
_DECIMAL_COMMA = re.compile(r"^(-?\d+),(\d+)$")
_ROWS_AT_ONCE = 2**14


def write(layer: Layer, path: Path) -> None:
    write_columns(layer.columns(), path)


def write_columns(columns: Columns, path: Path) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        for start in range(0, len(columns["image"]), _ROWS_AT_ONCE):
            parts = (column[start : start + _ROWS_AT_ONCE] for column in columns.values())
            writer.writerows(zip(*map(_cells, parts), strict=True))


def recognises(file: Path) -> bool:
    start = head(file)[:4096].lower()
    return all(name in start for name in ("x4", "y4"))


def read(file: Path) -> Iterator[Sheet]:
    text = _EXCEL_HINT.sub("", read_text(file)).lstrip("\n")
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    if delimiter == ";":  # as spreadsheets save it where the decimal mark is a comma
        rows = ((n, [_DECIMAL_COMMA.sub(r"\1.\2", cell) for cell in row]) for n, row in rows)
    filled = (row for row in rows if any(row[1]))

    def parse(row: list[str]) -> tuple[str, Label]:
        if len(row) <= max(positions[: len(BOX_COLUMNS)]) or any(row[len(header) :]):
            raise ValueError(f"expected {len(header)} values, not {len(row)}")
        image, name, *corners, score, difficult = (
            row[n] if n < len(row) else "" for n in positions
        )
        if not image:
            raise ValueError("the image is blank")
        return _from_text(image), parse_row(_from_text(name), score, difficult, corners)

    try:
        header = [name.lower() for name in next(filled, (0, []))[1]]
        positions = _positions(file, header)
        yield from sheets_by_image(file, parse_rows(file, filled, parse), "score" in header)
    except csv.Error as error:
        raise RarebirdError(f"{file}, line {reader.line_num}: {error}. Correct it.") from error


def _positions(file: Path, header: list[str]) -> list[int]:
    """Columns may be in any order. One that is absent is placed past the last."""
    if missing := [name for name in BOX_COLUMNS if name not in header]:
        raise RarebirdError(
            f"{file} has no column {missing[0]!r} in its first row. That must name "
            f"{','.join(BOX_COLUMNS)}, as `rarebird detect` writes them."
        )
    names = (*BOX_COLUMNS, *SURENESS_COLUMNS)
    if repeated := [name for name in names if header.count(name) > 1]:
        raise RarebirdError(f"{file} has two columns named {repeated[0]!r}. Rename one.")
    return [header.index(name) if name in header else len(header) for name in names]


def _cells(column: np.ndarray) -> list[object]:
    if column.dtype == object:
        return [f"'{name}" if _FORMULA.match(name) else name for name in column]
    return np.where(np.isnan(column), None, column).tolist()  # type: ignore[call-overload]


def _from_text(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
