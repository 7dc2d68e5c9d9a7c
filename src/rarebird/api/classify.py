"""`classify learn`, `predict` and `evaluate`."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from rarebird.api.learning import Effort, check_learning
from rarebird.core.address import AnyPath, to_address
from rarebird.core.errors import RarebirdError, require
from rarebird.core.reading import Reading, Values

if TYPE_CHECKING:
    from rarebird.classifier.model import Classifier, Predictions
    from rarebird.evaluation.confusion import ChipEvaluation


def learn(
    chips: AnyPath,
    output: AnyPath | None = None,
    *,
    size: int | None = None,
    bands: str | Sequence[str | int] | None = None,
    values: Values | None = None,
    effort: Effort = "normal",
    seed: int = 0,
    device: str | None = None,
) -> Classifier:
    """Learn to name chips, also those of classes that have only a few.

    Args:
        chips: A folder that holds a folder of chips for each class.
        size: The side in pixels that chips are seen at. By default their own, from 32 to 96.

    The other arguments are those of `rarebird.learn`.
    """
    from rarebird.classifier.model import learn_classifier
    from rarebird.io.chips import find_chips

    require(size is None or 16 <= size <= 512, "--size", size, "from 16 to 512")
    check_learning(output, effort, seed)
    asked = Reading.asked(bands, values)
    model = learn_classifier(find_chips(Path(chips)), asked, size, effort, seed, device)
    if output is not None:
        model.save(output)
    return model


def predict(
    model: Classifier | AnyPath,
    chips: AnyPath | Sequence[AnyPath],
    output: AnyPath | None = None,
    *,
    device: str | None = None,
) -> Predictions:
    """Name chips: images, or folders to search in depth. `output` is a `.csv` file to write."""
    from rarebird.io.layers.table import write_columns
    from rarebird.io.output import check_writable
    from rarebird.io.rasters.finding import find_images

    if output is not None:
        require(Path(output).suffix.lower() == ".csv", "-o", str(output), "a .csv file")
        check_writable(Path(output))
    places = [chips] if isinstance(chips, str | PathLike) else chips
    require(len(places) > 0, "The chips", chips, "an image or a folder")
    found = {name: each.address for name, each in find_images(map(to_address, places)).items()}
    result = _loaded(model).predict(found, device)
    if output is not None:
        columns = result.image_names, result.class_names, result.scores.round(6)
        write_columns(dict(zip(("image", "class", "score"), columns, strict=True)), Path(output))
    return result


def evaluate(
    model: Classifier | AnyPath,
    chips: AnyPath,
    *,
    confusion: AnyPath | None = None,
    device: str | None = None,
) -> ChipEvaluation:
    """F1 on chips in a folder for each class. `confusion` is a `.png` to draw that matrix in."""
    from rarebird.evaluation.confusion import draw_confusion, score_chips
    from rarebird.io.chips import find_chips
    from rarebird.io.picture import check_picture_output

    if confusion is not None:
        check_picture_output(Path(confusion))
    classifier, files = _loaded(model), find_chips(Path(chips))
    for name in sorted(files.keys() - set(classifier.classes)):
        raise RarebirdError(
            f"The model has no class {name!r}. It knows: {', '.join(classifier.classes)}."
        )
    given = classifier.predict({n: c for each in files.values() for n, c in each.items()}, device)
    truth = [name for name, each in files.items() for _ in each]
    result = score_chips(truth, given.class_names.tolist(), classifier.classes)
    if confusion is not None:
        draw_confusion(result, Path(confusion))
    return result


def _loaded(model: Classifier | AnyPath) -> Classifier:
    from rarebird.classifier.model import Classifier

    return model if isinstance(model, Classifier) else Classifier.load(model)
