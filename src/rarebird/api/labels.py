"""`check`, `convert` and `evaluate`, which need no network."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from rarebird.core.address import AnyPath, to_address
from rarebird.core.errors import require
from rarebird.core.reading import Reading, Values

if TYPE_CHECKING:
    from rarebird.core.detections import Detections
    from rarebird.data.checkup import Checkup
    from rarebird.evaluation.scores import Evaluation
    from rarebird.io.labels import LabelSet

LabelFormat = Literal["dota", "yolo", "coco", "geojson", "gpkg"]


def check(
    labels: AnyPath,
    *,
    images: AnyPath | None = None,
    preview: AnyPath | None = None,
    layer: str | None = None,
    class_field: str | None = None,
    bands: str | Sequence[str | int] | None = None,
    values: Values | None = None,
) -> Checkup:
    """What `labels` hold, and what looks wrong with them.

    Args:
        preview: A `.png` or `.jpg` to draw the boxes in, on the images as `learn` would see them.

    The other arguments are those of `learn`.
    """
    from rarebird.data.checkup import examine
    from rarebird.data.preview import draw_preview
    from rarebird.io.picture import check_picture_output

    reading = Reading.asked(bands, values)
    if preview is not None:
        check_picture_output(Path(preview))
    source = label_set(labels, images, layer, class_field)
    checkup, scenes, reasons = examine(source)
    if preview is not None:
        draw_preview(source.labels, scenes, reasons != "", reading, Path(preview))
    return checkup


def convert(
    labels: AnyPath,
    output: AnyPath,
    *,
    to: LabelFormat,
    images: AnyPath | None = None,
    layer: str | None = None,
    class_field: str | None = None,
) -> dict[str, int]:
    """Write labels in another format. Returns how many boxes of each class were written.

    Args:
        output: A folder for `dota` and `yolo`, and a file for the others.

    The other arguments are those of `learn`.
    """
    from rarebird.core.labels import rows_by_name
    from rarebird.io.labels.converting import write_labels

    require(to in get_args(LabelFormat), "--to", to, " or ".join(get_args(LabelFormat)))
    source = label_set(labels, images, layer, class_field)
    write_labels(source, Path(output), to)
    return dict(
        sorted((n, len(rows)) for n, rows in rows_by_name(source.labels.class_names).items())
    )


def evaluate(
    truth: AnyPath,
    detections: Detections | AnyPath,
    *,
    images: AnyPath | None = None,
    layer: str | None = None,
    class_field: str | None = None,
    classes: str | Sequence[str] | None = None,
    report: AnyPath | None = None,
    bands: str | Sequence[str | int] | None = None,
    values: Values | None = None,
) -> Evaluation:
    """Score detections against complete labels, by the rules of the DOTA devkit.

    Args:
        truth: Labels, as for `learn`.
        detections: What `detect` returned or wrote.
        images: The image or folder of images, if not beside the labels.
        layer: The layer of `truth`, as in `learn`.
        class_field: Likewise.
        classes: The classes to score. By default, all those in the truth.
        report: An `.html` file for the curves, and pictures of the worst mistakes.
        bands: Those that the pictures show, as in `learn`.
        values: Likewise.
    """
    from rarebird.core.detections import Detections
    from rarebird.evaluation.matching import match
    from rarebird.evaluation.names import align_images, note_gaps
    from rarebird.evaluation.report import check_report_output, write_report
    from rarebird.evaluation.scores import note_understated_ap, score_matches
    from rarebird.io.labels import read_detections

    reading = Reading.asked(bands, values)
    if report is not None:
        check_report_output(Path(report))
    true = label_set(truth, images, layer, class_field).labels
    if isinstance(detections, Detections):
        found = detections.to_labels()
    else:
        found = read_detections(Path(detections), true.images)
    found = align_images(found, true)
    matches = match(true, found)
    evaluation = score_matches(matches, classes)
    note_gaps(found, true, evaluation.classes)
    if not isinstance(detections, Detections):
        note_understated_ap(evaluation, found)
    if report is not None:
        write_report(evaluation, matches, reading, Path(report))
    return evaluation


def label_set(
    labels: AnyPath, images: AnyPath | None, layer: str | None, class_field: str | None
) -> LabelSet:
    from rarebird.io.labels import read_label_set

    return read_label_set(
        Path(labels), None if images is None else to_address(images), layer, class_field
    )
