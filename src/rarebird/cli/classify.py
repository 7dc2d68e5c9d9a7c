"""The verbs for chips. Their docstrings are the help."""

import logging
from collections import Counter
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from rarebird import api
from rarebird.classifier.options import Network
from rarebird.cli import printing
from rarebird.cli.app import Bands, Device, ModelBands, Output, Values, app

log = logging.getLogger(__name__)

classify = App(
    name="classify", help="Name the object in each chip, where some classes are rare.", sort_key=9
)
app.command(classify)


@classify.command(sort_key=0)
def learn(
    chips: Path,
    /,
    *,
    output: Output,
    synthetic: Path | None = None,
    size: int | None = None,
    network: Network = "small",
    vote: int = 1,
    plain: bool = False,
    backbone: Path | None = None,
    bands: Bands = None,
    values: Values = None,
    effort: api.Effort = "normal",
    seed: int = 0,
    device: Device = None,
) -> None:
    """Learn the classes of CHIPS.

    Args:
        chips: A folder that holds a folder of chips for each class.
        output: The folder to save the model in.
        size: The side in pixels that chips are seen at. By default their own, from 32 to 64,
            and no more than the synthetic chips have.
        synthetic: More chips of some of those classes, such as synth generate writes.
        network: resnet50 is the synthesis paper's, with its schedule.
        vote: How many checkpoints vote. They are ranked on a sixth of CHIPS, held aside.
        plain: Draw every chip equally often, and give rare classes no help.
        backbone: A folder with the ResNet's model.safetensors, in place of the download.
        effort: How many steps to learn from.
        seed: Decides the views and the first weights.
    """
    model = api.classify.learn(
        chips,
        output,
        synthetic=synthetic,
        size=size,
        network=network,
        vote=vote,
        plain=plain,
        backbone=backbone,
        bands=bands,
        values=values,
        effort=effort,
        seed=seed,
        device=device,
    )
    printing.chips(model.card.chips)
    log.info("Saved the model in %s", output)


@classify.command(sort_key=1)
def predict(
    model: Path,
    chips: Annotated[list[str], Parameter(name="CHIPS...")],
    /,
    *,
    output: Output,
    images: str | None = None,
    bands: ModelBands = None,
    values: Values = None,
    device: Device = None,
) -> None:
    """Name each chip, or each box of a layer, and print the count of each class.

    Args:
        model: The folder that classify learn wrote.
        chips: Images, or folders to search in depth; or one layer that detect wrote.
        output: A .csv file of image, class and score. For a layer, a new .gpkg, .geojson or .csv.
        images: The image or folder of images that a layer's boxes are in, if not beside it.
    """
    result = api.classify.predict(
        model, chips, output, images=images, bands=bands, values=values, device=device
    )
    printing.chips(Counter(sorted(result.class_names)))
    log.info("Wrote %s", output)


@classify.command(sort_key=2)
def evaluate(
    model: Path,
    chips: Path,
    /,
    *,
    confusion: Path | None = None,
    bands: ModelBands = None,
    values: Values = None,
    json: bool = False,
    device: Device = None,
) -> None:
    """Score a model on chips that it did not learn from.

    Args:
        model: The folder that classify learn wrote.
        chips: A folder that holds a folder of chips for each class.
        confusion: A .png to draw the confusion matrix in.
        json: Print JSON in place of a table.
    """
    result = api.classify.evaluate(
        model, chips, confusion=confusion, bands=bands, values=values, device=device
    )
    if json:
        printing.as_json(result.to_dict())
    else:
        printing.chip_evaluation(result)
