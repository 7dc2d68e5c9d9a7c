"""The columns that every table of detections has."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarebird.core.arrays import Indices
from rarebird.core.detections import Detections
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label
from rarebird.core.scene import Location
from rarebird.io.text import numbers, parse_rows

CORNERS = ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")
REQUIRED = ("image", "class", "score", *CORNERS)
_DECIMALS_ON_MAP = {"lon": 8, "lat": 8, "length_m": 2, "width_m": 2, "axis_deg": 1}


def to_columns(found: Detections) -> dict[str, NDArray[Any]]:
    """Map columns are there if any scene is located, and NaN for the scenes that are not."""
    columns: dict[str, NDArray[Any]] = {"image": found.image_names, "class": found.class_names}
    columns["score"] = found.scores.round(6)
    columns |= zip(CORNERS, found.corners.reshape(-1, 8).round(2).T, strict=True)
    if any(scene.location for scene in found.scenes):
        measures = np.full((len(found), len(_DECIMALS_ON_MAP)), np.nan)
        for location, rows in located_rows(found):
            measures[rows] = location.measure(found.boxes[rows])
        for (name, decimals), values in zip(_DECIMALS_ON_MAP.items(), measures.T, strict=True):
            columns[name] = values.round(decimals)
    return columns


def located_rows(found: Detections) -> Iterator[tuple[Location, Indices]]:
    """Each located scene that has finds, with their rows."""
    order = np.argsort(found.scene_ids, kind="stable")
    ends = np.cumsum(np.bincount(found.scene_ids, minlength=len(found.scenes)))
    for scene, rows in zip(found.scenes, np.split(order, ends), strict=False):
        if scene.location and len(rows):
            yield scene.location, rows


def from_rows(
    path: Path, header: Sequence[str], rows: Iterable[tuple[int, Sequence[Any]]], unit: str
) -> Iterator[Label]:
    """Detections from numbered rows, whose columns may be in any order."""
    names = [name.strip().lower() for name in header]
    if missing := [name for name in REQUIRED if name not in names]:
        raise RarebirdError(
            f"{path} has no column {missing[0]!r}. Detections need {','.join(REQUIRED)}, "
            "as `rarebird detect` writes them."
        )
    if repeated := [name for name in REQUIRED if names.count(name) > 1]:
        raise RarebirdError(f"{path} has two columns named {repeated[0]!r}. Rename one.")
    positions = [names.index(name) for name in REQUIRED]

    def parse(row: Sequence[Any]) -> Label:
        if len(row) <= max(positions) or any(row[len(names) :]):
            raise ValueError(f"expected {len(names)} values, not {len(row)}")
        image, class_name, *values = (row[position] for position in positions)
        if not (image and class_name):
            raise ValueError("the image or the class is blank")
        score, *corners = numbers(values)
        return Label(str(image), str(class_name), corners, score=score)

    return parse_rows(path, rows, parse, unit)
