"""`synth score`: the quality of each set of synthetic chips, then what it does to a classifier."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rarebird.classifier.model import Classifier, kept_classifier, side_for
from rarebird.classifier.options import ClassifierOptions
from rarebird.core.arrays import Floats, Pixels
from rarebird.core.errors import RarebirdError
from rarebird.data.chips import ChipSet, Examples, read_examples, strangers
from rarebird.io.chips import ChipFiles, all_chips, check_known, chips_digest, content_digest
from rarebird.io.contact_sheet import draw_rows
from rarebird.io.folders import as_file_name
from rarebird.io.generator_folder import stage_folder
from rarebird.io.output import check_empty, write_text
from rarebird.synthesis.quality import COPY_BELOW, frechet_distance, kernel_distance, nearest_real
from rarebird.synthesis.verdict import Gain

log = logging.getLogger(__name__)

PLAIN, LONG_TAIL = "plain", "long-tail recipe"
CLASSIFIERS = "classifiers"

_SHOWN = 12


@dataclass(frozen=True)
class Quality:
    """Of the synthetic chips of one class."""

    chips: int
    fid: float | None
    kid: float | None
    recognised: float
    """The share that a classifier of the real chips gives this class."""
    copies: dict[str, str]
    """Those that repeat a real chip, and which."""


@dataclass(frozen=True)
class Arm:
    """One way to learn the classifier, with a score for each seed."""

    macro_f1: list[float]
    classes: dict[str, list[float]]

    def mean_f1(self, names: Iterable[str]) -> list[float]:
        return np.mean([self.classes[name] for name in names], axis=0).tolist()


@dataclass(frozen=True)
class Score:
    size: int
    filled: list[str]
    quality: dict[str, dict[str, Quality]]
    arms: dict[str, Arm]
    """Empty without test chips."""
    gains: dict[str, Gain]
    """In the mean F1 of each set's own classes, over the long-tail recipe."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"verdicts": {name: g.verdict for name, g in self.gains.items()}}


class _Reference(NamedTuple):
    """The real chips, as every synthetic set is compared with them."""

    chips: ChipSet
    pixels: Pixels
    features: Floats


def check_score_output(home: Path) -> None:
    if not (home / CLASSIFIERS).is_dir():
        check_empty(home)


def check_apart(
    real: ChipSet, sets: Sequence[ChipFiles], optical: ChipFiles, test: ChipFiles, filled: set[str]
) -> None:
    """A verdict on chips that anything learned from would be worthless."""
    for chip in (chip for files in sets for chip in strangers(files, real)):
        raise RarebirdError(
            f"{chip} was generated from other chips than these, which may include test chips. "
            "Give the training set that it was made from."
        )
    if not test:
        return
    check_known(filled, test, "The test set")
    framing, tested = real.framing(), all_chips(test)
    pixels = read_examples(test, list(real.counts), framing).pixels
    seen = {
        each.tobytes(): chip
        for each, chip in zip(pixels, tested.values(), strict=True)
        if each.any()
    }
    contents = {content_digest(chip): chip for chip in tested.values()}
    # By pixels, a chip that was saved again is still found; but other sets are not read this way.
    twins = [seen.get(each.tobytes()) for each in real.pixels(framing)]
    others = [chip for files in (*sets, optical) for chip in all_chips(files).values()]
    twins += [contents.get(content_digest(chip)) for chip in others]
    for chip, twin in zip([*all_chips(real.files).values(), *others], twins, strict=True):
        if twin:
            raise RarebirdError(
                f"The test chip {twin} is the same as the training chip {chip}. Remove one."
            )


def score_sets(
    real: ChipSet,
    sets: Mapping[str, ChipFiles],
    test: ChipFiles,
    options: ClassifierOptions,
    seeds: int,
    device: str | None,
    home: Path,
) -> Score:
    classes, filled = list(real.counts), sorted({name for each in sets.values() for name in each})
    framing = real.framing(options.size or side_for(real, sets.values()))
    options = replace(options, size=framing.side)

    def classifier(seed: int, synthetic: ChipFiles, plain: bool = False) -> Classifier:
        chosen = replace(options, seed=seed, plain=plain)
        causes = real.digest, real.reading, chips_digest(synthetic), chosen
        folder = stage_folder(home / CLASSIFIERS, f"seed-{seed}", causes)
        return kept_classifier(folder, real, synthetic, chosen, device)

    made = {name: read_examples(files, classes, framing) for name, files in sets.items()}
    judge, pixels = classifier(0, {}), real.pixels(framing)
    reference = _Reference(real, pixels, judge.features(pixels, device))
    quality = {
        name: _quality(judge, reference, sets[name], made[name], device, home, name)
        for name in sets
    }
    arms = {}
    if test:
        tested = read_examples(test, classes, framing)
        for name, files in {PLAIN: {}, LONG_TAIL: {}, **sets}.items():
            log.info("Scoring %s, over %d seeds.", name, seeds)
            runs = [
                classifier(n, files, name == PLAIN).evaluate(tested, device) for n in range(seeds)
            ]
            arms[name] = Arm(
                macro_f1=[run.macro_f1 for run in runs],
                classes={each: [run.classes[each].f1 for run in runs] for each in test},
            )
    gains = {
        name: Gain.of(arms[name].mean_f1(files), arms[LONG_TAIL].mean_f1(files))
        for name, files in sets.items()
        if test
    }
    result = Score(framing.side, filled, quality, arms, gains)
    write_text(home / "score.json", json.dumps(result.to_dict(), indent=2) + "\n")
    return result


def _quality(
    judge: Classifier,
    reference: _Reference,
    files: ChipFiles,
    made: Examples,
    device: str | None,
    home: Path,
    title: str,
) -> dict[str, Quality]:
    """A contact sheet is drawn on the way."""
    real, pixels, theirs = reference
    names, ours = list(all_chips(real.files)), judge.features(made.pixels, device)
    given = judge.name(made.pixels, device)[0]
    nearest, distances = nearest_real(pixels, made.pixels)
    quality, sheet = {}, []
    for name, chips in files.items():
        class_id = judge.classes.index(name)
        true, rows = real.class_ids == class_id, np.flatnonzero(made.class_ids == class_id)
        pair: Sequence[Any] = theirs[true], ours[rows]
        quality[name] = Quality(
            chips=len(rows),
            fid=frechet_distance(*pair) if len(rows) > 1 else None,
            kid=kernel_distance(*pair) if len(rows) > 1 else None,
            recognised=float((given[rows] == name).mean()),
            copies={
                chip: names[nearest[row]]
                for chip, row in zip(chips, rows, strict=True)
                if distances[row] < COPY_BELOW
            },
        )
        sheet += [
            (f"{name}: real", pixels[true][:_SHOWN]),
            (f"{name}: synthetic", made.pixels[rows[:_SHOWN]]),
            ("the nearest real chip to each, of any class", pixels[nearest[rows[:_SHOWN]]]),
        ]
    draw_rows(sheet, home / f"{as_file_name(title)}.png")
    return quality
