"""One function for each verb. Their docstrings are the help."""

import json as json_module
import logging
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from rarebird import __version__, api
from rarebird.cli import printing

log = logging.getLogger(__name__)

app = App(
    name="rarebird",
    help="Box a few objects in an aerial, satellite or radar image, and get the rest on a map.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
    result_action="return_none",
)

Output = Annotated[Path, Parameter(name=["--output", "-o"])]


@app.command(sort_key=0)
def demo(
    *,
    output: Output = Path("rarebird-demo"),
    seed: int = 0,
    device: str | None = None,
    backbone: Path | None = None,
) -> None:
    """Learn and detect on a generated scene, in about a minute.

    Args:
        output: The folder for the scene, the model, the map layer and the picture.
        seed: Decides the scene and the model.
        device: cpu, cuda, cuda:N or mps. By default, the fastest there is.
        backbone: A folder with DINOv2's weights, in place of the download.
    """
    printing.demo(api.demo(output, seed=seed, device=device, backbone=backbone))


@app.command(sort_key=1)
def learn(
    labels: Path,
    /,
    *,
    output: Output,
    images: Path | None = None,
    classes: str | None = None,
    shots: int | None = None,
    complete: bool = False,
    recipe: api.Recipe = "quick",
    upright: bool = False,
    effort: api.Effort = "normal",
    seed: int = 0,
    device: str | None = None,
    backbone: Path | None = None,
) -> None:
    """Learn to find the classes that are boxed in LABELS.

    Args:
        labels: A DOTA or NWPU label file, or a folder of them. A few boxes a class are enough.
        output: The folder to save the model in.
        images: The image or folder of images, if not beside the labels.
        classes: The classes to learn, as A,B. By default, all.
        shots: Draw this many objects of each class, and learn from those alone.
        complete: Every object of these classes is boxed, so all other ground is background.
        recipe: How to learn.
        upright: Learn and predict axis-aligned boxes.
        effort: How many views and steps to learn from.
        seed: Decides the shots, the views and the first weights.
        device: cpu, cuda, cuda:N or mps. By default, the fastest there is.
        backbone: A folder with DINOv2's weights, in place of the download.
    """
    model = api.learn(
        labels,
        output,
        images=images,
        classes=classes,
        shots=shots,
        complete=complete,
        recipe=recipe,
        upright=upright,
        effort=effort,
        seed=seed,
        device=device,
        backbone=backbone,
    )
    printing.classes(model.card)
    log.info("Saved the model in %s", output)


@app.command(sort_key=2)
def detect(
    model: Path,
    images: Annotated[list[Path], Parameter(name="IMAGE_OR_FOLDER...")],
    /,
    *,
    output: Output,
    min_score: float | None = None,
    dota: bool = False,
    device: str | None = None,
) -> None:
    """Find a model's classes in images of any size, and print the count of each.

    Args:
        model: The folder that learn wrote.
        images: PNG, JPEG or GeoTIFF images, or folders to search in depth.
        output: A .gpkg, .geojson or .csv file; with --dota, a folder.
        min_score: The least score to keep, from 0 to 1. By default, each class's own threshold.
        dota: Write DOTA Task 1 files.
        device: cpu, cuda, cuda:N or mps. By default, the fastest there is.
    """
    printing.counts(
        api.detect(model, images, output, min_score=min_score, dota=dota, device=device)
    )
    log.info("Wrote %s", output)


@app.command(sort_key=3)
def evaluate(
    truth: Path,
    detections: Path,
    /,
    *,
    images: Path | None = None,
    classes: str | None = None,
    json: bool = False,
) -> None:
    """Score detections against complete labels, by the rules of the DOTA devkit.

    Args:
        truth: A DOTA or NWPU label file, or a folder of them.
        detections: What detect wrote. For AP, detect with --min-score 0.01.
        images: The image or folder of images, if not beside the labels.
        classes: The classes to score, as A,B. By default, all those in the truth.
        json: Print JSON in place of a table.
    """
    evaluation = api.evaluate(truth, detections, images=images, classes=classes)
    if json:
        print(json_module.dumps(evaluation.to_dict(), indent=2))
    else:
        printing.evaluation(evaluation)


@app.command(sort_key=4)
def info(model: Path, /, *, json: bool = False) -> None:
    """Show what a model finds and how it was learned, and check that it is whole.

    Args:
        model: The folder that learn wrote.
        json: Print JSON in place of a table.
    """
    card = api.info(model)
    if json:
        print(card.model_dump_json(indent=2))
    else:
        printing.model(card)
