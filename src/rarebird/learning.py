"""From shots to a `Model`, by any recipe."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from rarebird.core.reading import Reading
from rarebird.core.version import __version__
from rarebird.data.shots import Shots
from rarebird.inference.images import prepare, reading_for
from rarebird.io.model_folder import Card, ClassCard, Stored
from rarebird.model import Model
from rarebird.models.weights import weights_of
from rarebird.recipes.detector import TorchDetector
from rarebird.recipes.fomc.base import base_from
from rarebird.recipes.fomc.learn import learn_fomc
from rarebird.recipes.fomc.options import Epochs, FomcOptions
from rarebird.recipes.job import Job
from rarebird.recipes.quick.adding import joined
from rarebird.recipes.quick.detector import QuickDetector
from rarebird.recipes.quick.learn import learn_quick
from rarebird.training.team import Team

_SCRATCH = ".training"


def learn_model(
    shots: Shots,
    job: Job,
    fomc: FomcOptions | None = None,
    base: Stored | Path | None = None,
    epochs: Epochs | None = None,
) -> Model:
    """By the quick recipe; with `fomc`, by its few-shot stage; with `epochs`, by its base stage."""
    detector: TorchDetector
    training, known = {}, dict[str, ClassCard]()
    if fomc:
        start = base_from(base) if base else None
        detector, thresholds = learn_fomc(shots, job, fomc, start, epochs)
        training = {"stage": "base" if epochs else "few-shot", **asdict(fomc)}
        del training["dinov2"]  # a path on this machine
    elif isinstance(base, Stored):
        old = cast(QuickDetector, Model(*base).detector(str(job.team.device)))
        shots, known = _read_like(shots, base.card), {each.name: each for each in base.card.classes}
        new, thresholds = learn_quick(shots, job, old)
        detector = joined(old, new)
    else:
        detector, thresholds = learn_quick(shots, job)
    for name, threshold, count in zip(shots.classes, thresholds, shots.counts(), strict=True):
        known[name] = _class_card(name, threshold, count, known.get(name))
    card = Card(
        recipe="fomc" if fomc else "quick",
        classes=tuple(known.values()),
        upright=shots.upright,
        levels=detector.levels,
        resolution_m=shots.resolution,
        reading=shots.reading,
        complete=shots.complete,
        effort=job.effort,
        seed=job.seed,
        training=training,
        settings=detector.stored_settings(),
        rarebird_version=__version__,
    )
    model = Model(card, weights_of(detector))
    model.cache = job.cache
    return model


def _read_like(shots: Shots, base: Card) -> Shots:
    """With the images as a search by the base would show them, since one search will serve both."""
    reading = reading_for(base.reading, Reading(values=shots.reading.learned_values))
    reading = replace(reading, bands=shots.reading.bands, band_count=shots.reading.band_count)
    sources = {image.scene.name: (image.raster.source, True) for image in shots.images}
    rasters = zip(shots.images, prepare(sources, reading, base.resolution_m)[0], strict=True)
    images = tuple(replace(image, raster=raster) for image, (raster, _) in rasters)
    return replace(shots, images=images, reading=base.reading, resolution=base.resolution_m)


def _class_card(name: str, threshold: float, shots: int, old: ClassCard | None) -> ClassCard:
    if old:  # either expert's find counts, so the stricter bar holds
        threshold, shots = max(threshold, old.threshold), shots + old.shots
    return ClassCard(name=name, threshold=threshold, shots=shots)


@contextmanager
def scratch_for(output: Path | None, team: Team) -> Iterator[Path]:
    """A folder for checkpoints, which is kept if the work is stopped, so that it can resume."""
    if output is None:
        with TemporaryDirectory(prefix="rarebird-") as folder:
            yield Path(folder)
        return
    yield output / _SCRATCH
    team.accelerator.wait_for_everyone()
    shutil.rmtree(output / _SCRATCH, ignore_errors=True)
