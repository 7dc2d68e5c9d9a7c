"""The verbs that use a model. Their docstrings are the help."""

import logging
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rarebird import api
from rarebird.cli import printing
from rarebird.cli.app import Device, ModelBands, Output, Values, app
from rarebird.core.runtime import Runtime

log = logging.getLogger(__name__)


@app.command(sort_key=2)
def detect(
    model: Path,
    images: Annotated[list[str], Parameter(name="IMAGE_OR_FOLDER...")],
    /,
    *,
    output: Output,
    min_score: float | None = None,
    area: Path | None = None,
    layer: str | None = None,
    bands: ModelBands = None,
    values: Values = None,
    dota: bool = False,
    ray: str | None = None,
    runtime: Runtime = "fastest",
    device: Device = None,
) -> None:
    """Find a model's classes in images of any size, and count them. Run it again to resume.

    Args:
        model: The folder that learn or distill wrote.
        images: Images, Sentinel-1 products, https:// or s3:// links, or folders to search in depth.
        output: A .gpkg, .geojson or .csv file; with --dota, a folder.
        min_score: The least score to keep, from 0 to 1. By default, each class's own threshold.
        area: A map layer of the polygons to search in. Each gets its own count.
        layer: The layer of --area, in a GeoPackage that has several.
        dota: Write DOTA Task 1 files.
        ray: The address of a Ray cluster to search on, or local.
        runtime: torch never uses ONNX Runtime, and so never int8.
    """
    from rarebird.core.detections import SkippedImages

    try:
        found = api.detect(
            model,
            images,
            output,
            min_score=min_score,
            area=area,
            layer=layer,
            bands=bands,
            values=values,
            dota=dota,
            ray=ray,
            runtime=runtime,
            device=device,
        )
    except SkippedImages as skipped:
        printing.counts(skipped.detections)
        log.error("Wrote %s, but %s", output, skipped)
        raise SystemExit(3) from None
    printing.counts(found)
    log.info("Wrote %s", output)


@app.command(sort_key=6)
def info(model: Path, /, *, json: bool = False) -> None:
    """Show what a model finds and how it was learned, and check that it is whole.

    Args:
        model: The folder that learn wrote.
        json: Print JSON in place of a table.
    """
    card = api.info(model)
    if json:
        print(card.model_dump_json(indent=2))
    elif card.recipe == "classify":
        printing.classifier(card)
    else:
        printing.model(card)


@app.command(sort_key=6.1)
def distill(
    model: Path,
    images: Annotated[list[str], Parameter(name="IMAGE_OR_FOLDER...")],
    /,
    *,
    output: Output,
    bands: ModelBands = None,
    values: Values = None,
    effort: api.Effort = "normal",
    seed: int = 0,
    device: Device = None,
) -> None:
    """Make a much faster model, from what MODEL finds in your images. Run it again to resume.

    Args:
        model: The folder that learn wrote.
        images: Images like those that you will search. They need no labels.
        output: The folder to save the new model in.
        effort: How much ground, and how many steps, to learn from.
        seed: Decides the crops and the first weights.
    """
    student = api.distill(
        model, images, output, bands=bands, values=values, effort=effort, seed=seed, device=device
    )
    printing.agreement(student.card)
    log.info("Saved the model in %s", output)


@app.command(sort_key=6.2)
def export(model: Path, /, *, output: Output) -> None:
    """Write a model as ONNX, with its classes and preprocessing in the metadata.

    Args:
        model: The folder that learn or distill wrote.
        output: A .onnx file.
    """
    api.export(model, output)
    log.info("Wrote %s", output)
