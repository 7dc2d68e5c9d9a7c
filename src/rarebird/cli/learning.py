"""The verbs that make models. Their docstrings are the help."""

import logging
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rarebird import api
from rarebird.cli import printing
from rarebird.cli.app import Bands, ClassField, Device, Images, Layer, Output, Values, app
from rarebird.recipes.fomc.options import ClassLayer, FomcOptions, Size

log = logging.getLogger(__name__)


@app.command(sort_key=0)
def demo(
    *,
    output: Output = Path("rarebird-demo"),
    seed: int = 0,
    device: Device = None,
    backbone: Path | None = None,
) -> None:
    """Learn and detect on a generated scene, in a few minutes.

    Args:
        output: The folder for the scene, the model, the map layer and the picture.
        seed: Decides the scene and the model.
        backbone: A folder with DINOv2's weights, in place of the download.
    """
    printing.demo(api.demo(output, seed=seed, device=device, backbone=backbone))


@app.command(sort_key=1)
def learn(
    labels: Path,
    /,
    *,
    output: Output,
    images: Images = None,
    layer: Layer = None,
    class_field: ClassField = None,
    bands: Bands = None,
    values: Values = None,
    classes: str | None = None,
    shots: int | None = None,
    complete: bool = False,
    base: Path | None = None,
    recipe: api.Recipe | None = None,
    upright: bool = False,
    effort: api.Effort = "normal",
    seed: int = 0,
    device: Device = None,
    backbone: Path | None = None,
    fomc: Annotated[FomcOptions | None, Parameter(name="*", group="FOMC")] = None,
) -> None:
    """Learn to find the classes that are boxed in LABELS.

    Args:
        labels: A label file or map layer, or a folder or zip of them. A few boxes will do.
        output: The folder to save the model in.
        classes: The classes to learn, as A,B. By default, all.
        shots: Draw this many objects of each class, and learn from those alone.
        complete: Every object of these classes is boxed, so all other ground is background.
        base: A model, or a published S2A-Net checkpoint, to add classes or boxes to.
        recipe: How to learn. By default that of --base, or else quick.
        upright: Learn and predict axis-aligned boxes.
        effort: How many views and steps to learn from.
        seed: Decides the shots, the views and the first weights.
        backbone: A folder with DINOv2's weights (for FOMC, a ResNet's), to spare the download.
    """
    model = api.learn(
        labels,
        output,
        images=images,
        layer=layer,
        class_field=class_field,
        bands=bands,
        values=values,
        classes=classes,
        shots=shots,
        complete=complete,
        base=base,
        recipe=recipe,
        upright=upright,
        effort=effort,
        seed=seed,
        device=device,
        backbone=backbone,
        fomc=fomc,
    )
    printing.classes(model.card)
    log.info("Saved the model in %s", output)


@app.command(sort_key=7)
def pretrain(
    labels: Path,
    /,
    *,
    output: Output,
    images: Images = None,
    layer: Layer = None,
    class_field: ClassField = None,
    bands: Bands = None,
    values: Values = None,
    classes: str | None = None,
    upright: bool = False,
    size: Size | None = None,
    class_layer: ClassLayer = "fc",
    effort: api.Effort = "normal",
    steps: int | None = None,
    seed: int = 0,
    device: Device = None,
    backbone: Path | None = None,
) -> None:
    """Learn common classes from complete labels, as a --base for learn. Run it again to resume.

    Args:
        labels: A label file or map layer, or a folder or zip of them, with every object boxed.
        output: The folder to save the model in.
        classes: The classes to learn, as A,B. By default, all.
        upright: Learn and predict axis-aligned boxes.
        size: By default the paper's on CUDA, and else small.
        class_layer: The last class layer: fully connected, or S2A-Net's 3x3 convolution.
        effort: How many steps to learn from.
        steps: In place of --effort's.
        seed: Decides the crops and the first weights.
        backbone: A folder with the ResNet's weights, in place of the download.
    """
    model = api.pretrain(
        labels,
        output,
        images=images,
        layer=layer,
        class_field=class_field,
        bands=bands,
        values=values,
        classes=classes,
        upright=upright,
        size=size,
        class_layer=class_layer,
        effort=effort,
        steps=steps,
        seed=seed,
        device=device,
        backbone=backbone,
    )
    printing.classes(model.card)
    log.info("Saved the model in %s", output)


@app.command(sort_key=8)
def reproduce(
    benchmark: api.Benchmark,
    data: Path,
    /,
    *,
    output: Output,
    tables: str | None = None,
    shots: str | None = None,
    seeds: str | None = None,
    size: Size | None = None,
    effort: api.Effort = "normal",
    steps: int | None = None,
    dry_run: bool = False,
    device: Device = None,
    backbone: Path | None = None,
    dinov2: Path | None = None,
) -> None:
    """Run the FOMC paper's experiments on one set, and write a report. Run it again to resume.

    Args:
        benchmark: Whose protocol to follow.
        data: The official download, unpacked; or train and test folders of images and labels.
        output: The folder for the shots, the models, the scores and the report.
        tables: As A,B, from main, baselines, ablation, sweeps, seeds and curve; or all. By default,
            all at the paper's size, and the ablation at the small one.
        shots: As 3,5, in place of the paper's. Tables with one number of shots take the largest.
        seeds: As 0,1,2. By default 0, and 0 to 9 for the table of seeds.
        size: By default the paper's on CUDA, and else small.
        effort: How many steps to learn from.
        steps: For every stage, in place of --effort's.
        dry_run: Print the plan and its cost, and do nothing.
        backbone: A folder with the ResNet's weights, in place of the download.
        dinov2: A folder with DINOv2's weights, for the quick recipe's row.
    """
    result = api.reproduce(
        benchmark,
        data,
        output,
        tables=tables,
        shots=shots,
        seeds=seeds,
        size=size,
        effort=effort,
        steps=steps,
        dry_run=dry_run,
        device=device,
        backbone=backbone,
        dinov2=dinov2,
    )
    printing.reproduction(result)
