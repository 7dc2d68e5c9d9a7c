"""From shots to a `Model`, by any recipe."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

from rarebird.core.errors import RarebirdError
from rarebird.core.reading import Reading
from rarebird.core.version import __version__
from rarebird.data.shots import Shots
from rarebird.io.model_folder import Card, ClassCard, Stored
from rarebird.io.rasters.raster import Raster, check_image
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
        shots = _as_base_sees(shots, base.card)
        known = {each.name: each for each in base.card.classes}
        new, thresholds = learn_quick(shots, job, old)
        pairs = zip(shots.classes, thresholds, strict=True)
        # Never over 1, or an expert of one or two boxes would outrank the base.
        gains = [min(known[n].threshold / t, 1) if n in known else 1 for n, t in pairs]
        detector = joined(old, new, gains)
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


def _as_base_sees(shots: Shots, base: Card) -> Shots:
    """At its resolution and with its reading, since one search will serve both."""
    old, new = base.resolution_m, shots.resolution
    if old and new and old > _MOST_SHARPER * new:
        raise RarebirdError(
            f"The base sees images at {old:.3g} m a pixel, which would lose the detail of these, "
            f"at {new:.3g} m. Learn a separate model, with no --base."
        )
    reading, own = base.reading, shots.reading
    if own.stretches and not reading.stretches and reading.bands == own.bands:
        values = own.learned_values or reading.learned_values
        reading = replace(reading, stretches=own.stretches, learned_values=values)
    if own.learned_values or own.bands != reading.bands:
        for image in shots.images:
            _check_read_alike(image.raster, reading)
    return replace(shots, reading=reading, resolution=old)


def _check_read_alike(learned: Raster, reading: Reading) -> None:
    """A search with no options must not quietly see an image otherwise than it was learned."""
    try:
        searched = check_image(learned.source, learned.scene.name, reading)
    except RarebirdError:  # `detect` too will stop, and ask for --bands
        return
    if _how_read(searched) != _how_read(learned):
        raise RarebirdError(
            f"A model reads images as its base does, so it would read {learned.scene.name} as "
            f"{_how_read(searched)}, not as {_how_read(learned)}. Save the images as the base's "
            "were, or learn a separate model, with no --base."
        )


def _how_read(raster: Raster) -> str:
    rendering = raster.survey.rendering
    return f"{rendering.values} values in band {', '.join(map(str, rendering.indexes))}"


def _class_card(name: str, threshold: float, shots: int, old: ClassCard | None) -> ClassCard:
    if old:
        threshold, shots = old.threshold, shots + old.shots
    return ClassCard(name=name, threshold=threshold, shots=shots)
