"""`learn` and `pretrain`."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from rarebird.api.labels import label_set
from rarebird.api.models import loaded
from rarebird.core.address import AnyPath, optional_path
from rarebird.core.cache import LearningCache
from rarebird.core.errors import RarebirdError, require
from rarebird.core.reading import Reading, Values, reading_for
from rarebird.recipes.fomc.options import ClassLayer, Epochs, FomcOptions, Size

if TYPE_CHECKING:
    from rarebird.data.shots import Shots
    from rarebird.io.labels import LabelSet
    from rarebird.io.model_folder import Card, Stored
    from rarebird.model import Model

log = logging.getLogger(__name__)

Effort = Literal["low", "normal", "high"]
Recipe = Literal["quick", "fomc"]


def learn(
    labels: AnyPath,
    output: AnyPath | None = None,
    *,
    images: AnyPath | None = None,
    layer: str | None = None,
    class_field: str | None = None,
    bands: str | Sequence[str | int] | None = None,
    values: Values | None = None,
    classes: str | Sequence[str] | None = None,
    shots: int | None = None,
    complete: bool = False,
    base: Model | AnyPath | None = None,
    recipe: Recipe | None = None,
    upright: bool = False,
    effort: Effort = "normal",
    seed: int = 0,
    device: str | None = None,
    backbone: AnyPath | None = None,
    fomc: FomcOptions | None = None,
    cache: LearningCache | None = None,
) -> Model:
    """Learn to find the classes that are boxed in `labels`.

    Args:
        labels: A label file or map layer, or a folder or zip of them.
        output: The folder to save the model in.
        images: The image, its link, or a folder of images, if not beside the labels.
        layer: The layer to read, in a GeoPackage that has several.
        class_field: A map layer's column of classes. By default, `class` or `label`.
        bands: One to three bands to see, by number or name, as a list or with commas between.
        values: What the numbers of an image deeper than 8 bits are. By default, judged from them.
        classes: The classes to learn, as a list or with commas between. By default, all.
        shots: Draw this many objects of each class, and learn from those alone.
        complete: Every object of these classes is boxed, so all other ground is background.
        base: A model or its folder, or a published S2A-Net checkpoint, to add classes or boxes to.
        recipe: How to learn. By default that of `base`, or else quick.
        upright: Learn and predict axis-aligned boxes.
        effort: How many views and steps to learn from.
        seed: Decides the shots, the views and the first weights.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. By default, the fastest there is.
        backbone: A folder with the `config.json` and `model.safetensors` of DINOv2, or for FOMC of
            the ResNet, in place of the download. Not with a `base`, which holds its own.
        fomc: That recipe's own options.
        cache: Give the same one each time, and the quick recipe revises what it last learned.
    """
    from rarebird.model import Model

    require(recipe in (None, *get_args(Recipe)), "--recipe", recipe, " or ".join(get_args(Recipe)))
    require(shots is None or shots > 0, "--shots", shots, "1 or more")
    check_learning(output, effort, seed)
    if base is not None and backbone is not None:
        raise RarebirdError("A --base holds its own backbone. Leave --backbone out.")
    start = None if base is None else _read_base(base, recipe)
    card = start.card if isinstance(start, Model) else None
    is_fomc = card.recipe == "fomc" if card else bool(start) or recipe == "fomc"
    if not is_fomc and fomc not in (None, FomcOptions()):
        raise RarebirdError("FOMC's options were given for the quick recipe. Add --recipe fomc.")
    fomc = (fomc or FomcOptions()) if is_fomc else None
    if card and card.upright and not upright:
        log.info("The base model is upright, so this one will be too.")
        upright = True
    reading, source = Reading.asked(bands, values), label_set(labels, images, layer, class_field)
    if card and not is_fomc:
        reading = reading_for(card.reading, reading)
    drawn = _draw(source, reading, classes, shots, complete, upright, seed)
    if isinstance(start, Model):
        _check_base(start.card, drawn, start.is_stored_in(output))
    stored = start.stored if isinstance(start, Model) else start
    return _train(drawn, output, effort, seed, device, backbone, fomc, stored, None, cache)


def pretrain(
    labels: AnyPath,
    output: AnyPath | None = None,
    *,
    images: AnyPath | None = None,
    layer: str | None = None,
    class_field: str | None = None,
    bands: str | Sequence[str | int] | None = None,
    values: Values | None = None,
    classes: str | Sequence[str] | None = None,
    upright: bool = False,
    size: Size | None = None,
    class_layer: ClassLayer = "fc",
    effort: Effort = "normal",
    steps: int | None = None,
    seed: int = 0,
    device: str | None = None,
    backbone: AnyPath | None = None,
) -> Model:
    """FOMC's base stage: learn common classes from complete labels, as a `base` for `learn`.

    The arguments are those of `learn` and `FomcOptions`.
    """
    options = FomcOptions(size=size, class_layer=class_layer, freeze="nothing", steps=steps)
    check_learning(output, effort, seed)
    reading, source = Reading.asked(bands, values), label_set(labels, images, layer, class_field)
    drawn = _draw(source, reading, classes, None, True, upright, seed)
    return _train(drawn, output, effort, seed, device, backbone, options, None, Epochs())


def check_learning(output: AnyPath | None, effort: str, seed: int) -> None:
    from rarebird.io.model_folder import check_model_output

    require(effort in get_args(Effort), "--effort", effort, " or ".join(get_args(Effort)))
    require(0 <= seed < 2**63, "--seed", seed, "from 0 to 2^63 - 1")
    if output is not None:
        check_model_output(Path(output))


def _read_base(base: Model | AnyPath, recipe: str | None) -> Model | Path:
    """A model, or the path of a published checkpoint."""
    file = Path(base) if isinstance(base, str | PathLike) else None
    start = file if file and file.is_file() else loaded(base)
    its = "fomc" if isinstance(start, Path) else start.card.recipe
    if its == "student":
        raise RarebirdError("A student can't be a --base. Add to its teacher, and distill that.")
    if recipe not in (None, its):
        raise RarebirdError(f"The base learns by the {its} recipe. Leave --recipe {recipe} out.")
    return start


def _check_base(base: Card, drawn: Shots, is_replaced: bool) -> None:
    lost = [each.name for each in base.classes if each.name not in drawn.classes]
    if base.recipe == "fomc" and lost and is_replaced:
        raise RarebirdError(
            f"This would replace the base with a model that can't find {', '.join(lost)}. "
            "Give shots of those too, or change -o."
        )
    if base.recipe == "quick" and drawn.upright and not base.upright:
        raise RarebirdError(
            "The base draws oriented boxes, so it can't learn upright ones. Give oriented labels "
            "and no --upright, or learn a separate model."
        )


def _draw(
    source: LabelSet,
    reading: Reading,
    classes: str | Sequence[str] | None,
    shots: int | None,
    complete: bool,
    upright: bool,
    seed: int,
) -> Shots:
    from rarebird.data.shots import draw_shots
    from rarebird.io.labels.map_layer import MapLayers

    boxed, unlabelled, empty = source.labels, len(source.unlabelled), len(source.empty)
    # A layer has no file for each image, so there an image with no box is no sign of a slip.
    if (unlabelled or empty) and (complete or source.format != MapLayers.NAME):
        log.warning(
            "Of %d images, %d have no label file and %d have an empty one. "
            "`rarebird check` names them.",
            *(len(boxed.images) + unlabelled, unlabelled, empty),
        )
    if boxed.upright and not upright:
        log.info("These labels are axis-aligned, so the model's boxes will be too.")
    upright = upright or boxed.upright
    drawn = draw_shots(
        boxed, classes, shots, complete=complete, upright=upright, seed=seed, reading=reading
    )
    for image in drawn.images:
        if problem := boxed.size_mismatch(image.scene):
            log.warning("%s", problem)
    return drawn


def _train(
    shots: Shots,
    output: AnyPath | None,
    effort: str,
    seed: int,
    device: str | None,
    backbone: AnyPath | None,
    fomc: FomcOptions | None,
    base: Stored | Path | None,
    epochs: Epochs | None,
    cache: LearningCache | None = None,
) -> Model:
    from rarebird.learning import learn_model
    from rarebird.models.device import choose_device
    from rarebird.recipes.job import Job, scratch_for
    from rarebird.training.team import Team

    team = Team(choose_device(device))
    with scratch_for(optional_path(output), team) as scratch:
        job = Job(effort, seed, team, optional_path(backbone), scratch, cache)
        model = learn_model(shots, job, fomc, base, epochs)
        if output is not None and team.leads:
            model.save(output)
    return model
