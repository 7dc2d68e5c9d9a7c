"""The verbs that read labels and run no network. Their docstrings are the help."""

import logging
from pathlib import Path

from rarebird import api
from rarebird.cli import printing
from rarebird.cli.app import Bands, ClassField, Images, Layer, Output, Values, app

log = logging.getLogger(__name__)


@app.command(sort_key=3)
def evaluate(
    truth: Path,
    detections: Path,
    /,
    *,
    images: Images = None,
    layer: Layer = None,
    class_field: ClassField = None,
    classes: str | None = None,
    report: Path | None = None,
    bands: Bands = None,
    values: Values = None,
    json: bool = False,
) -> None:
    """Score detections against complete labels, by the rules of the DOTA devkit.

    Args:
        truth: A label file or map layer, or a folder or zip of them.
        detections: What detect wrote. For AP, detect with --min-score 0.01.
        classes: The classes to score, as A,B. By default, all those in the truth.
        report: An .html file for the curves, and pictures of the worst mistakes.
        json: Print JSON in place of a table.
    """
    evaluation = api.evaluate(
        truth,
        detections,
        images=images,
        layer=layer,
        class_field=class_field,
        classes=classes,
        report=report,
        bands=bands,
        values=values,
    )
    if json:
        printing.as_json(evaluation.to_dict())
    else:
        printing.evaluation(evaluation)
    if report:
        log.info("Wrote %s", report)


@app.command(sort_key=4)
def check(
    labels: Path,
    /,
    *,
    preview: Path | None = None,
    images: Images = None,
    layer: Layer = None,
    class_field: ClassField = None,
    bands: Bands = None,
    values: Values = None,
    json: bool = False,
) -> None:
    """Show what LABELS hold, and what looks wrong with them.

    Args:
        labels: A label file or map layer, or a folder or zip of them.
        preview: A .png or .jpg to draw the boxes in.
        json: Print JSON, with every list in full.
    """
    checkup = api.check(
        labels,
        images=images,
        preview=preview,
        layer=layer,
        class_field=class_field,
        bands=bands,
        values=values,
    )
    if json:
        printing.as_json(checkup.to_dict())
    else:
        printing.checkup(checkup)
    if preview:
        log.info("Wrote %s", preview)


@app.command(sort_key=5)
def convert(
    labels: Path,
    /,
    *,
    output: Output,
    to: api.LabelFormat,
    images: Images = None,
    layer: Layer = None,
    class_field: ClassField = None,
) -> None:
    """Write LABELS in another format.

    Args:
        labels: A label file or map layer, or a folder or zip of them.
        output: A folder for dota and yolo, and a file for the others.
        to: The format to write.
    """
    printing.boxes(
        api.convert(labels, output, to=to, images=images, layer=layer, class_field=class_field)
    )
    log.info("Wrote %s", output)
