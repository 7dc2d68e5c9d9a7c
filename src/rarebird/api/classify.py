"""`classify learn`, `predict` and `evaluate`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from rarebird.api.learning import Effort, check_learning
from rarebird.classifier.options import ClassifierOptions, Network
from rarebird.core.address import AnyPath, optional_path, to_address
from rarebird.core.errors import RarebirdError, require
from rarebird.core.framing import Framing
from rarebird.core.progress import is_first_process
from rarebird.core.reading import Reading, Values, reading_for

if TYPE_CHECKING:
    from rarebird.classifier.model import Classifier, Predictions
    from rarebird.evaluation.confusion import ChipEvaluation

_COLUMNS = ("image", "class", "score")
_LAYER_SUFFIXES = (".gpkg", ".geojson", ".csv")


def learn(
    chips: AnyPath,
    output: AnyPath | None = None,
    *,
    synthetic: AnyPath | None = None,
    size: int | None = None,
    network: Network = "small",
    vote: int = 1,
    plain: bool = False,
    backbone: AnyPath | None = None,
    bands: str | Sequence[str | int] | None = None,
    values: Values | None = None,
    effort: Effort = "normal",
    seed: int = 0,
    device: str | None = None,
) -> Classifier:
    """Learn to name chips, also those of classes that have only a few.

    Args:
        chips: A folder that holds a folder of chips for each class.
        size: The side in pixels that chips are seen at. By default their own, from 32 to 64,
            and no more than the synthetic chips have.
        synthetic: More chips of some of those classes, such as `synth generate` writes.
        network: `resnet50` is the synthesis paper's, with its schedule.
        vote: How many checkpoints vote. They are ranked on a sixth of `chips`, held aside.
        plain: Draw every chip equally often, and give rare classes no help.
        backbone: A folder with the ResNet's `model.safetensors`, in place of the download.

    The other arguments are those of `rarebird.learn`.
    """
    from rarebird.classifier.model import learn_classifier
    from rarebird.data.chips import check_learnable, read_chips
    from rarebird.io.chips import check_outside, find_chips

    options = ClassifierOptions(network, size, plain, vote, optional_path(backbone), effort, seed)
    check_learning(output, effort, seed)
    if output is not None:
        check_outside(output, chips)
    asked, files = Reading.asked(bands, values), find_chips(Path(chips))
    check_learnable(files)
    extra = {} if synthetic is None else find_chips(Path(synthetic), may_be_synthetic=True)
    model = learn_classifier(read_chips(files, asked), extra, options, device)
    if output is not None and is_first_process():
        model.save(output)
    return model


def predict(
    model: Classifier | AnyPath,
    chips: AnyPath | Sequence[AnyPath],
    output: AnyPath | None = None,
    *,
    images: AnyPath | None = None,
    bands: str | Sequence[str | int] | None = None,
    values: Values | None = None,
    device: str | None = None,
) -> Predictions:
    """Name chips, or the boxes of a layer of detections.

    Args:
        chips: Images, or folders to search in depth; or one layer that `detect` wrote.
        output: A `.csv` file to write; for a layer, also a `.gpkg` or `.geojson`.
        images: The image or folder of images that a layer's boxes are in, if not beside it.

    The other arguments are those of `rarebird.detect`.
    """
    import numpy as np

    from rarebird.classifier.model import Predictions
    from rarebird.data.chips import frame
    from rarebird.io.layers.earlier import check_columns
    from rarebird.io.layers.table import write_columns
    from rarebird.io.output import check_writable
    from rarebird.io.rasters.finding import find_images

    places = [chips] if isinstance(chips, str | PathLike) else chips
    require(len(places) > 0, "The chips", chips, "an image or a folder")
    asked = Reading.asked(bands, values)
    if len(places) == 1 and Path(places[0]).suffix.lower() in _LAYER_SUFFIXES:
        return _predict_layer(
            _loaded(model), Path(places[0]), optional_path(output), images, asked, device
        )
    if images is not None:
        raise RarebirdError("--images is for a layer of detections, not for chips. Leave it out.")
    if output is not None:
        require(Path(output).suffix.lower() == ".csv", "-o", str(output), "a .csv file")
        check_writable(Path(output))
        check_columns(Path(output), _COLUMNS)
    classifier = _loaded(model)
    found = {name: each.address for name, each in find_images(map(to_address, places)).items()}
    named = classifier.name(frame(found, _as_asked(classifier.card.framing, asked)), device)
    result = Predictions(np.array(list(found), dtype=object), *named)
    if output is not None:
        columns = result.image_names, result.class_names, result.scores.round(6)
        write_columns(dict(zip(_COLUMNS, columns, strict=True)), Path(output))
    return result


def evaluate(
    model: Classifier | AnyPath,
    chips: AnyPath,
    *,
    confusion: AnyPath | None = None,
    bands: str | Sequence[str | int] | None = None,
    values: Values | None = None,
    device: str | None = None,
) -> ChipEvaluation:
    """F1 on chips in a folder for each class. `confusion` is a `.png` to draw that matrix in."""
    from rarebird.data.chips import read_examples
    from rarebird.evaluation.confusion_picture import draw_confusion
    from rarebird.io.chips import find_chips
    from rarebird.io.picture import check_picture_output

    if confusion is not None:
        check_picture_output(Path(confusion))
    classifier, files = _loaded(model), find_chips(Path(chips))
    framing = _as_asked(classifier.card.framing, Reading.asked(bands, values))
    result = classifier.evaluate(read_examples(files, classifier.classes, framing), device)
    if confusion is not None:
        draw_confusion(result, Path(confusion))
    return result


def _predict_layer(
    model: Classifier,
    path: Path,
    output: Path | None,
    images: AnyPath | None,
    asked: Reading,
    device: str | None,
) -> Predictions:
    from rarebird.classifier.model import Predictions
    from rarebird.classifier.relabel import relabel
    from rarebird.io.labels import read_label_set
    from rarebird.io.layers import check_output, write_layer

    if output is not None:
        check_output(output, (), (), dota=False)
        if output.exists() and path.exists() and output.samefile(path):
            raise RarebirdError(f"Columns that you added to {path} would be lost. Change -o.")
    place = None if images is None else to_address(images)
    found = read_label_set(path, place, prefer_detections=True).labels
    layer = relabel(model, found, _as_asked(model.scene_framing, asked), device)
    if output is not None:
        write_layer(layer, output)
    labels = layer.labels
    return Predictions(labels.image_names, labels.class_names, layer.trailing["class_score"])


def _as_asked(framing: Framing, asked: Reading) -> Framing:
    return replace(framing, reading=reading_for(framing.reading, asked))


def _loaded(model: Classifier | AnyPath) -> Classifier:
    from rarebird.classifier.model import Classifier

    return model if isinstance(model, Classifier) else Classifier.load(model)
