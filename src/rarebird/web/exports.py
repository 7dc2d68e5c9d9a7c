"""The layer and the model, as files to download."""

import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from rarebird.io.layers import write_detections
from rarebird.io.model_folder import read_model, write_model
from rarebird.web.desk import Desk
from rarebird.web.finds import with_boxes


def export_layer(desk: Desk, ending: str) -> bytes:
    with desk.lock:
        desk.marks.refresh()
        found = with_boxes(desk.finds, desk.marks)
    with TemporaryDirectory(prefix="rarebird-") as folder:
        file = Path(folder, f"found.{ending}")
        write_detections(replace(found, scenes=tuple(desk.album.scenes)), file)
        return file.read_bytes()


def export_model(desk: Desk) -> bytes:
    """A zip of its folder, with the thresholds that the page shows."""
    with desk.lock:
        card, weights = read_model(desk.required_model().folder)
        thresholds = dict(desk.finds.thresholds)
    classes = tuple(
        each.model_copy(update={"threshold": thresholds.get(each.name, each.threshold)})
        for each in card.classes
    )
    with TemporaryDirectory(prefix="rarebird-") as folder:
        model = Path(folder, "model")
        write_model(model, card.model_copy(update={"classes": classes}), weights)
        return Path(shutil.make_archive(str(model), "zip", folder, model.name)).read_bytes()
