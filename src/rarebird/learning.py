"""From shots to a `Model`, by any recipe."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from rarebird.core.errors import RarebirdError
from rarebird.core.version import __version__
from rarebird.data.shots import Shots
from rarebird.io.model_folder import Card, ClassCard, Stored
from rarebird.io.rasters.raster import check_image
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
_MOST_SHARPER = 4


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
        pairs = zip(shots.classes, thresholds, strict=True)
        detector = joined(old, new, [known[n].threshold / t if n in known else 1 for n, t in pairs])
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
    old, new = base.resolution_m, shots.resolution
    if old and new and old > _MOST_SHARPER * new:
        raise RarebirdError(
            f"The base sees images at {old:.3g} m a pixel, which would lose the detail of these, "
            f"at {new:.3g} m. Learn a separate model, with no --base."
        )
    reading, images = base.reading, shots.images
    if not reading.stretches and reading.bands == shots.reading.bands:
        reading = replace(reading, stretches=shots.reading.stretches)
    elif reading.stretches:
        asked = replace(shots.reading, values=shots.reading.learned_values)
        asked = replace(asked, stretches=reading.stretches, learned_values=reading.learned_values)
        images = tuple(
            replace(each, raster=check_image(each.raster.source, each.scene.name, asked))
            for each in images
        )
    return replace(shots, images=images, reading=reading, resolution=old)


def _class_card(name: str, threshold: float, shots: int, old: ClassCard | None) -> ClassCard:
    if old:
        threshold, shots = old.threshold, shots + old.shots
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
