"""The verbs of synthesis. Their docstrings are the help."""

import logging
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from rarebird import api
from rarebird.classifier.options import Network
from rarebird.cli import printing, synth_printing
from rarebird.cli.app import Bands, ClassField, Device, Images, Layer, Output, Values, app
from rarebird.core.errors import RarebirdError
from rarebird.synthesis.options import FillOptions, SynthOptions

log = logging.getLogger(__name__)

synth = App(
    name="synth", help="Make more chips of rare radar classes, and see if they help.", sort_key=10
)
app.command(synth)

Learning = Annotated[SynthOptions | None, Parameter(name="*", group="Generator")]
Filling = Annotated[FillOptions | None, Parameter(name="*", group="Generated chips")]


@synth.command(sort_key=0)
def chips(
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
    size: int | None = None,
    fit: bool = False,
    caption: str | None = None,
    srsdd: Path | None = None,
    seed: int = 0,
) -> None:
    """Cut a captioned chip round each box of LABELS, or build the paper's FUSRS set.

    Args:
        labels: Labels in any format, or a layer of detections; with --srsdd, FUSAR-Ship's folder.
        output: A new folder.
        classes: The classes to cut, as A,B. By default, all.
        size: A chip's side in pixels. By default, enough for all but the longest objects.
        fit: Resize each chip so that its object fills it.
        caption: A template, such as "a {Ship_size} {class} from above".
        srsdd: SRSDD's folder, to merge with FUSAR-Ship.
        seed: Decides which of FUSAR-Ship's chips are for testing.
    """
    if srsdd:
        if any((images, layer, class_field, bands, values, classes, fit, caption)):
            raise RarebirdError("With --srsdd, the only other options are --size and --seed.")
        synth_printing.merged(api.synth.fusrs(labels, srsdd, output, size=size, seed=seed))
    else:
        counts = api.synth.chips(
            labels,
            output,
            images=images,
            layer=layer,
            class_field=class_field,
            bands=bands,
            values=values,
            classes=classes,
            size=size,
            fit=fit,
            caption=caption,
        )
        printing.chips(counts)
    log.info("Wrote %s", output)


@synth.command(sort_key=1)
def learn(
    chips: Path,
    /,
    *,
    output: Output,
    bands: Bands = None,
    values: Values = None,
    seed: int = 0,
    device: Device = None,
    options: Learning = None,
) -> None:
    """Adapt a diffusion model to CHIPS. Run it again to resume.

    Args:
        chips: A folder that holds a folder of training chips for each class.
        output: The folder to save the generator in. Stages that it already holds are reused.
        seed: Decides the draws and the first weights.
    """
    card = api.synth.learn(
        chips, output, options, bands=bands, values=values, seed=seed, device=device
    )
    synth_printing.generator(card, output)
    log.info("Saved the generator in %s", output)


@synth.command(sort_key=2)
def generate(
    generator: Path,
    chips: Path,
    /,
    *,
    output: Output,
    base: str | None = None,
    seed: int = 0,
    device: Device = None,
    options: Filling = None,
) -> None:
    """Make chips of the rare classes. Run it again to resume.

    Args:
        generator: The folder that synth learn wrote.
        chips: The chips that it learned from.
        output: A folder for the new chips, apart from the real ones.
        base: Where its base model is now, if that has moved.
        seed: Decides the noise.
    """
    printing.chips(
        api.synth.generate(generator, chips, output, options, base=base, seed=seed, device=device)
    )
    log.info("Wrote %s", output)


@synth.command(sort_key=3)
def score(
    chips: Path,
    /,
    *synthetic: Path,
    output: Output,
    test: Path | None = None,
    repeats: int = 3,
    size: int | None = None,
    network: Network = "small",
    effort: api.Effort = "normal",
    bands: Bands = None,
    values: Values = None,
    compare: bool = False,
    ranks: str | None = None,
    json: bool = False,
    device: Device = None,
    learning: Learning = None,
    filling: Filling = None,
) -> None:
    """Measure synthetic chips, and whether they help a classifier. Run it again to resume.

    Args:
        chips: The real training chips.
        synthetic: Folders that synth generate wrote.
        output: The folder for the scores, the sheets and the classifiers.
        test: Real chips that nothing learned from. The verdict needs them.
        repeats: How many seeds each way of learning is tried with.
        size: The classifier's side in pixels. By default, no more than the synthetic chips have.
        network: The classifier's, as in classify learn.
        effort: Likewise.
        compare: Also make and score a set by each of lora, 2lora and plora.
        ranks: Likewise, by each of these ranks. The paper's are 4,8,16,32.
        json: Print JSON in place of tables.
    """
    result = api.synth.score(
        chips,
        synthetic,
        output,
        test=test,
        repeats=repeats,
        size=size,
        network=network,
        effort=effort,
        bands=bands,
        values=values,
        compare=compare,
        ranks=ranks,
        learning=learning,
        filling=filling,
        device=device,
    )
    if json:
        printing.as_json(result.to_dict())
    else:
        synth_printing.score(result)
    log.info("The contact sheets and the scores are in %s", output)
