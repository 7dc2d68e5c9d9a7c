"""The verbs. Each imports the rows that it needs when called, so that all of them start fast."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from rarebird.core.errors import RarebirdError, require
from rarebird.recipes.fomc.options import ClassLayer, Epochs, FomcOptions, Size

if TYPE_CHECKING:
    from rarebird.core.detections import Detections
    from rarebird.data.shots import Shots
    from rarebird.evaluation.scores import Evaluation
    from rarebird.experiments.reproduce import Reproduction
    from rarebird.io.model_folder import Card, Stored
    from rarebird.model import Images, Model

log = logging.getLogger(__name__)

AnyPath = str | PathLike[str]
Effort = Literal["low", "normal", "high"]
Benchmark = Literal["dota", "hrsc", "nwpu"]
Recipe = Literal["quick", "fomc"]


def learn(
    labels: AnyPath,
    output: AnyPath | None = None,
    *,
    images: AnyPath | None = None,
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
) -> Model:
    """Learn to find the classes that are boxed in `labels`.

    Args:
        labels: A label file, or a folder of them.
        output: The folder to save the model in.
        images: The image or folder of images, if not beside the labels.
        classes: The classes to learn, as a list or with commas between. By default, all.
        shots: Draw this many objects of each class, and learn from those alone.
        complete: Every object of these classes is boxed, so all other ground is background.
        base: A FOMC model or its folder, or a published S2A-Net checkpoint, to add classes to.
        recipe: How to learn. By default that of `base`, or else quick.
        upright: Learn and predict axis-aligned boxes.
        effort: How many views and steps to learn from.
        seed: Decides the shots, the views and the first weights.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. By default, the fastest there is.
        backbone: A folder with the `config.json` and `model.safetensors` of DINOv2, or for FOMC of
            the ResNet, in place of the download.
        fomc: That recipe's own options.
    """
    from rarebird.io.model_folder import Stored

    require(recipe in (None, *get_args(Recipe)), "--recipe", recipe, " or ".join(get_args(Recipe)))
    require(shots is None or shots > 0, "--shots", shots, "1 or more")
    _check_learning(output, effort, seed)
    start = None if base is None else _read_base(base, recipe)
    if start is None and recipe != "fomc" and fomc not in (None, FomcOptions()):
        raise RarebirdError("FOMC's options were given for the quick recipe. Add --recipe fomc.")
    fomc = (fomc or FomcOptions()) if start or recipe == "fomc" else None
    if isinstance(start, Stored) and start.card.upright and not upright:
        log.info("The base model is upright, so this one will be too.")
        upright = True
    drawn = _draw(labels, images, classes, shots, complete, upright, seed)
    if isinstance(start, Stored) and _is_same_folder(base, output):
        lost = [each.name for each in start.card.classes if each.name not in drawn.classes]
        if lost:
            raise RarebirdError(
                f"This would replace the base with a model that can't find {', '.join(lost)}. "
                "Give shots of those too, or change -o."
            )
    return _train(drawn, output, effort, seed, device, backbone, fomc, start, None)


def pretrain(
    labels: AnyPath,
    output: AnyPath | None = None,
    *,
    images: AnyPath | None = None,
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
    _check_learning(output, effort, seed)
    drawn = _draw(labels, images, classes, None, True, upright, seed)
    return _train(drawn, output, effort, seed, device, backbone, options, None, Epochs())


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


def reproduce(
    benchmark: Benchmark,
    data: AnyPath,
    output: AnyPath,
    *,
    tables: str | Sequence[str] | None = None,
    shots: Sequence[int] | None = None,
    seeds: Sequence[int] | None = None,
    size: Size | None = None,
    effort: Effort = "normal",
    steps: int | None = None,
    dry_run: bool = False,
    device: str | None = None,
    backbone: AnyPath | None = None,
    dinov2: AnyPath | None = None,
) -> Reproduction:
    """Run the FOMC paper's experiments on one set, and write a report. Finished runs are kept.

    Args:
        benchmark: Whose protocol to follow.
        data: The official download, unpacked; or `train/` and `test/` folders of images and labels.
        output: The folder for the shots, the models, the scores and the report.
        tables: Any of main, baselines, ablation, sweeps, seeds and curve, or all. By default, all
            at the paper's size, and the ablation at the small one.
        shots: In place of the paper's. Tables with one number of shots take the largest.
        seeds: By default 0, and 0 to 9 for the table of seeds.
        size: By default small on a CPU, and the paper's on a GPU.
        effort: As in `learn`.
        steps: As in `FomcOptions`, for every stage.
        dry_run: Only plan the runs, and estimate their time.
        device: As in `learn`.
        backbone: A folder with the ResNet's weights, in place of the download.
        dinov2: Likewise, for the quick recipe's row.
    """
    from rarebird.experiments.reproduce import Request, reproduce

    names = get_args(Benchmark)
    require(benchmark in names, "The benchmark", benchmark, " or ".join(names))
    require(all(each > 0 for each in shots or ()), "--shots", shots, "1 or more")
    for seed in seeds or [0]:
        _check_learning(None, effort, seed)
    options = FomcOptions(size=size, steps=steps, dinov2=_optional_path(dinov2))
    request = Request(benchmark, tables, shots, seeds, effort, options, _optional_path(backbone))
    return reproduce(request, Path(data), Path(output), device, dry_run)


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
        output: The folder for its files, whose names start with `demo-`.
        seed: Decides the scene, the shots and the model.
        device: As in `learn`.
        backbone: As in `learn`.
    """
    from rarebird.data.demo_files import write_demo_files
    from rarebird.io.labels import read_labels
    from rarebird.io.picture import draw_detections
    from rarebird.models.device import choose_device
    from rarebird.models.pretrained import load_dinov2

    _check_learning(None, "low", seed)
    choose_device(device)
    load_dinov2(_optional_path(backbone), depths=(0,))  # fail before an earlier demo is replaced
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


def _check_learning(output: AnyPath | None, effort: str, seed: int) -> None:
    from rarebird.io.model_folder import check_model_output

    require(effort in get_args(Effort), "--effort", effort, " or ".join(get_args(Effort)))
    require(0 <= seed < 2**63, "--seed", seed, "from 0 to 2^63 - 1")
    if output is not None:
        check_model_output(Path(output))


def _read_base(base: Model | AnyPath, recipe: str | None) -> Stored | Path:
    """A model, or the path of a published checkpoint."""
    is_checkpoint = isinstance(base, str | PathLike) and Path(base).is_file()
    start = Path(base) if is_checkpoint else _loaded(base).stored  # type: ignore[arg-type]
    if recipe == "quick" or (not isinstance(start, Path) and start.card.recipe == "quick"):
        raise RarebirdError(
            "--base needs a FOMC model, such as `rarebird pretrain` writes, and learns by that "
            "recipe. For the quick recipe, give the boxes of all the classes and no --base."
        )
    return start


def _is_same_folder(base: Model | AnyPath | None, output: AnyPath | None) -> bool:
    if output is None or not isinstance(base, str | PathLike):
        return False
    return Path(output).exists() and Path(output).samefile(base)


def _draw(
    labels: AnyPath,
    images: AnyPath | None,
    classes: str | Sequence[str] | None,
    shots: int | None,
    complete: bool,
    upright: bool,
    seed: int,
) -> Shots:
    from rarebird.data.shots import draw_shots
    from rarebird.io.labels import read_labels

    boxed = read_labels(Path(labels), _optional_path(images))
    if boxed.upright and not upright:
        log.info("These labels are axis-aligned, so the model's boxes will be too.")
    upright = upright or boxed.upright
    return draw_shots(boxed, classes, shots, complete=complete, upright=upright, seed=seed)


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
) -> Model:
    from rarebird.learning import learn_model, scratch_for
    from rarebird.models.device import choose_device
    from rarebird.recipes.job import Job
    from rarebird.training.team import Team

    team = Team(choose_device(device))
    with scratch_for(_optional_path(output), team) as scratch:
        job = Job(effort, seed, team, _optional_path(backbone), scratch)
        model = learn_model(shots, job, fomc, base, epochs)
        if output is not None and team.leads:
            model.save(output)
    return model
