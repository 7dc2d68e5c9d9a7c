"""From shots to a `Model`, by any recipe."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

from rarebird.core.errors import RarebirdError
from rarebird.core.version import __version__
from rarebird.data.shots import Shots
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
    reading = base.reading
    if not reading.stretches and reading.bands == shots.reading.bands:
        reading = replace(reading, stretches=shots.reading.stretches)
    return replace(shots, reading=reading, resolution=old)


def _class_card(name: str, threshold: float, shots: int, old: ClassCard | None) -> ClassCard:
    if old:
        threshold, shots = old.threshold, shots + old.shots
    return ClassCard(name=name, threshold=threshold, shots=shots)
