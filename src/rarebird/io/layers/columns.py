"""The table that every layer of boxes has."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray

from rarebird.core.arrays import Indices
from rarebird.core.detections import Detections
from rarebird.core.labels import Kind, Label, Labels, rows_by_name
from rarebird.core.scene import Scene
from rarebird.io.sheet import class_name, is_true
from rarebird.io.text import numbers

DETECTIONS = "detections"
REVIEW_LAYERS: tuple[Kind, ...] = get_args(Kind)
REVIEW_ENDING = ".review.gpkg"
CORNERS = ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")
BOX_COLUMNS = ("image", "class", *CORNERS)
FIND_COLUMNS = (*BOX_COLUMNS, "score")
SURENESS_COLUMNS = ("score", "difficult")
"""Finds have the first, and labels the second."""
CLASS_COLUMNS = ("class", "label")
_DECIMALS_ON_MAP = {"lon": 8, "lat": 8, "length_m": 2, "width_m": 2, "axis_deg": 1}
OPTIONAL_COLUMNS = (*_DECIMALS_ON_MAP, "area", "class_score", "detected_as")

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Layer:
    """Detections or labels, on their way to a file."""

    name: str
    labels: Labels
    classes: Sequence[str]
    scenes: Mapping[str, Scene]
    leading: Columns
    """Its own columns that go before the corners, and those that go last."""
    trailing: Columns

    @classmethod
    def of_detections(cls, found: Detections) -> Self:
        scenes, trailing = {scene.name: scene for scene in found.scenes}, {}
        if found.areas:
            rows, area_ids = found.in_areas()
            trailing["area"] = np.full(len(found), "", dtype=object)
            # Backwards, so that the first of several stays.
            trailing["area"][rows[::-1]] = np.array(found.areas.names, dtype=object)[area_ids[::-1]]
        scores = {"score": found.scores.round(6)}
        return cls(DETECTIONS, found.to_labels(), found.classes, scenes, scores, trailing)

    @classmethod
    def of_labels(cls, labels: Labels, scenes: Mapping[str, Scene]) -> Self:
        return cls("labels", labels, labels.classes, scenes, {}, {"difficult": labels.difficult})

    def columns(self) -> Columns:
        """Map columns are there if any scene is located, and NaN for the scenes that are not."""
        labels = self.labels
        columns: Columns = {
            "image": labels.image_names,
            "class": labels.class_names,
            **self.leading,
        }
        columns |= zip(CORNERS, labels.corners.reshape(-1, 8).round(2).T, strict=True)
        if any(scene.location for scene in self.scenes.values()):
            measures = np.full((len(labels), len(_DECIMALS_ON_MAP)), np.nan)
            for scene, rows in self.parts():
                if scene.location:
                    measures[rows] = scene.location.measure(labels.corners[rows])
            for (name, decimals), values in zip(_DECIMALS_ON_MAP.items(), measures.T, strict=True):
                columns[name] = values.round(decimals)
        return columns | self.trailing

    def parts(self) -> Iterator[tuple[Scene, Indices]]:
        """Each scene that has boxes, with their rows."""
        for name, rows in rows_by_name(self.labels.image_names).items():
            yield self.scenes[name], rows


def parse_row(name: str, score: str, difficult: str, corners: Sequence[str]) -> Label:
    """A row that somebody added by hand has no score, and is taken as sure."""
    sureness, *points = numbers([score or "1", *corners])
    return Label(class_name(name), points, is_true(difficult), sureness)
