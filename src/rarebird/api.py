"""The verbs. Each imports the rows that it needs when called, so that all of them start fast."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from rarebird import __version__
from rarebird.core.errors import RarebirdError

if TYPE_CHECKING:
    from rarebird.core.detections import Detections
    from rarebird.evaluation.scores import Evaluation
    from rarebird.io.model_folder import Card
    from rarebird.model import Images, Model

log = logging.getLogger(__name__)

AnyPath = str | PathLike[str]
Effort = Literal["low", "normal", "high"]
Recipe = Literal["quick"]


def learn(
    labels: AnyPath,
    output: AnyPath | None = None,
    *,
    images: AnyPath | None = None,
    classes: str | Sequence[str] | None = None,
    shots: int | None = None,
    complete: bool = False,
    recipe: Recipe = "quick",
    upright: bool = False,
    effort: Effort = "normal",
    seed: int = 0,
    device: str | None = None,
    backbone: AnyPath | None = None,
) -> Model:
    """Learn to find the classes that are boxed in `labels`.

    Args:
        labels: A label file, or a folder of them.
        output: The folder to save the model in.
        images: The image or folder of images, if not beside the labels.
        classes: The classes to learn, as a list or with commas between. By default, all.
        shots: Draw this many objects of each class, and learn from those alone.
        complete: Every object of these classes is boxed, so all other ground is background.
        recipe: How to learn.
        upright: Learn and predict axis-aligned boxes.
        effort: How many views and steps to learn from.
        seed: Decides the shots, the views and the first weights.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. By default, the fastest there is.
        backbone: A folder with DINOv2's `config.json` and `model.safetensors`, in place of the
            download.
    """
    from rarebird.data.shots import draw_shots
    from rarebird.io.labels import read_labels
    from rarebird.io.model_folder import Card, ClassCard, check_model_output
    from rarebird.model import Model

    _require(recipe in get_args(Recipe), "--recipe", recipe, " or ".join(get_args(Recipe)))
    _require(effort in get_args(Effort), "--effort", effort, " or ".join(get_args(Effort)))
    _require(shots is None or shots > 0, "--shots", shots, "1 or more")
    _require(0 <= seed < 2**63, "--seed", seed, "from 0 to 2^63 - 1")
    if output is not None:
        check_model_output(Path(output))
    boxed = read_labels(Path(labels), _optional_path(images))
    if boxed.upright and not upright:
        log.info("These labels are axis-aligned, so the model's boxes will be too.")
    drawn = draw_shots(
        boxed, classes, shots, complete=complete, upright=upright or boxed.upright, seed=seed
    )

    from rarebird.models.device import choose_device
    from rarebird.recipes.quick.learn import learn_quick

    detector, thresholds = learn_quick(
        drawn, effort, seed, choose_device(device), _optional_path(backbone)
    )
    card = Card(
        recipe=recipe,
        classes=tuple(
            ClassCard(name=name, threshold=threshold, shots=count)
            for name, threshold, count in zip(
                drawn.classes, thresholds, drawn.counts(), strict=True
            )
        ),
        upright=drawn.upright,
        levels=detector.levels,
        resolution_m=drawn.resolution,
        complete=complete,
        effort=effort,
        seed=seed,
        settings=detector.settings(),
        rarebird_version=__version__,
    )
    model = Model(card, detector.weights())
    if output is not None:
        model.save(output)
    return model


def detect(
    model: Model | AnyPath,
    images: Images,
    output: AnyPath | None = None,
    *,
    min_score: float | None = None,
    dota: bool = False,
    device: str | None = None,
) -> Detections:
    """Find a model's classes in images of any size.

    Args:
        model: A model, or its folder.
        images: An image, a folder to search in depth, several of either, or one array.
        output: A `.gpkg`, `.geojson` or `.csv` file to write.
        min_score: The least score to keep. By default, each class's own threshold.
        dota: Write DOTA Task 1 files into the folder `output`.
        device: As in `learn`.
    """
    return _loaded(model).detect(images, output, min_score=min_score, dota=dota, device=device)


def evaluate(
    truth: AnyPath,
    detections: Detections | AnyPath,
    *,
    images: AnyPath | None = None,
    classes: str | Sequence[str] | None = None,
) -> Evaluation:
    """Score detections against complete labels, by the rules of the DOTA devkit.

    Args:
        truth: A label file, or a folder of them.
        detections: What `detect` returned or wrote.
        images: The image or folder of images, if not beside the labels.
        classes: The classes to score. By default, all those in the truth.
    """
    from rarebird.core.detections import Detections
    from rarebird.evaluation.names import align_images, note_class_gaps
    from rarebird.evaluation.scores import score
    from rarebird.io.labels import read_labels
    from rarebird.io.layers import read_detections

    true = read_labels(Path(truth), _optional_path(images))
    if isinstance(detections, Detections):
        found = detections.to_labels()
    else:
        found = read_detections(Path(detections))
    found = align_images(found, true)
    evaluation = score(true, found, classes)
    if classes is None:
        note_class_gaps(found, true)
    return evaluation


def info(model: Model | AnyPath) -> Card:
    """What a model finds, and how it was learned. Its weights are checked on the way."""
    return _loaded(model).card


class Demo(NamedTuple):
    """What `demo` found, and where it left its files."""

    detections: Detections
    evaluation: Evaluation
    labels: Path
    layer: Path
    picture: Path


def demo(
    output: AnyPath = "rarebird-demo",
    *,
    seed: int = 0,
    device: str | None = None,
    backbone: AnyPath | None = None,
) -> Demo:
    """Generate a scene, learn from a few of its objects, find the rest, and score the result.

    Args:
        output: A new or empty folder, or that of an earlier demo.
        seed: Decides the scene, the shots and the model.
        device: As in `learn`.
        backbone: As in `learn`.
    """
    from rarebird.data.demo_files import write_demo_files
    from rarebird.io.labels import read_labels
    from rarebird.io.picture import draw_detections

    _require(0 <= seed < 2**63, "--seed", seed, "from 0 to 2^63 - 1")
    files = write_demo_files(Path(output), seed)
    model = learn(
        files.labels, files.model, effort="low", seed=seed, device=device, backbone=backbone
    )
    found = model.detect(files.scene, files.layer, device=device)
    draw_detections(files.scene, found, read_labels(files.labels), files.picture)
    return Demo(found, evaluate(files.truth, found), files.labels, files.layer, files.picture)


def _loaded(model: Model | AnyPath) -> Model:
    from rarebird.model import Model

    return model if isinstance(model, Model) else Model.load(model)


def _optional_path(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path)


def _require(holds: bool, option: str, value: object, allowed: str) -> None:
    if not holds:
        raise RarebirdError(f"{option} must be {allowed}, not {value!r}.")
