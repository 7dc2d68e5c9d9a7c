"""Naming the boxes of a layer of detections."""

from dataclasses import replace

import numpy as np

from rarebird.classifier.model import Classifier
from rarebird.core.framing import Framing
from rarebird.core.labels import Labels, rows_by_name
from rarebird.core.progress import each_of
from rarebird.data.chips import cut
from rarebird.data.shots import check_labelled
from rarebird.io.layers.columns import DETECTIONS, Layer
from rarebird.io.rasters.misfits import note_misfits

_AT_ONCE = 4096


def relabel(model: Classifier, found: Labels, framing: Framing, device: str | None) -> Layer:
    """The same boxes and scores under the model's classes, with the old class beside them."""
    boxes = found.boxes
    rows_of = {name: rows for name, rows in found.rows_by_image().items() if len(rows)}
    rasters = {
        name: check_labelled(found.images[name], name, framing.reading, boxes[rows])
        for name, rows in rows_of.items()
    }
    note_misfits(rasters.values(), framing.reading)
    names, scores = found.class_names.copy(), np.zeros(len(found))
    in_reading_order = np.concatenate([np.empty(0, np.intp), *rows_of.values()])
    for start in each_of("Naming the boxes", range(0, len(found), _AT_ONCE)):
        rows = in_reading_order[start : start + _AT_ONCE]
        parts = rows_by_name(found.image_names[rows]).items()
        pixels = np.concatenate(
            [cut(rasters[name], boxes[rows[its]], framing) for name, its in parts]
        )
        names[rows], scores[rows] = model.name(pixels, device)
    return Layer(
        name=DETECTIONS,
        labels=replace(found, class_names=names),
        classes=model.classes,
        scenes={name: raster.scene for name, raster in rasters.items()},
        leading={"score": found.scores.round(6)},
        trailing={"class_score": scores.round(6), "detected_as": found.class_names},
    )
