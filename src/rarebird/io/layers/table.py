"""Detections as CSV."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rarebird.core.detections import Detections
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label
from rarebird.io.layers.columns import from_rows, to_columns
from rarebird.io.output import replacing
from rarebird.io.text import read_text

# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_EXCEL_HINT = re.compile(r"\Asep=.\n")
_DECIMAL_COMMA = re.compile(r"^(-?\d+),(\d+)$")


def write(found: Detections, path: Path) -> None:
    columns = to_columns(found)
    cells = [
        map(_as_text, column)
        if column.dtype == object
        else np.where(np.isnan(column), None, column)  # type: ignore[call-overload]
        for column in columns.values()
    ]
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*cells, strict=True))


def read(path: Path) -> Iterator[Label]:
    text = _EXCEL_HINT.sub("", read_text(path)).lstrip("\n")
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    if delimiter == ";":  # as spreadsheets save it where the decimal mark is a comma
        rows = ((n, [_DECIMAL_COMMA.sub(r"\1.\2", cell) for cell in row]) for n, row in rows)
    filled = (row for row in rows if any(row[1]))
    try:
        for label in from_rows(path, next(filled, (0, []))[1], filled, "line"):
            yield label._replace(
                image=_from_text(label.image), class_name=_from_text(label.class_name)
            )
    except csv.Error as error:
        raise RarebirdError(f"{path}, line {reader.line_num}: {error}. Correct it.") from error


def _as_text(name: str) -> str:
    return f"'{name}" if _FORMULA.match(name) else name


def _from_text(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
