"""The paper's comparison of methods and its sweep over ranks (Table A3), as sets to score."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rarebird.data.chips import ChipSet
from rarebird.io.chips import ChipFiles, find_chips
from rarebird.io.generator_folder import stage_folder
from rarebird.synthesis.captions import Captioned
from rarebird.synthesis.generate import fill
from rarebird.synthesis.options import FillOptions, Method, SynthOptions
from rarebird.synthesis.score import CLASSIFIERS

log = logging.getLogger(__name__)


def variants(options: SynthOptions, compare: bool, ranks: Sequence[int]) -> dict[str, SynthOptions]:
    methods: list[Method] = ["lora", "2lora", "plora"] if compare else []
    chosen = [replace(options, method=method) for method in methods]
    chosen += [replace(options, rank=rank) for rank in ranks]
    return {each.chosen_method + (f"-rank-{each.rank}" if ranks else ""): each for each in chosen}


def make_sets(
    chips: ChipSet,
    optical: Captioned | None,
    wanted: dict[str, SynthOptions],
    filling: FillOptions,
    device: str | None,
    output: Path,
) -> dict[str, ChipFiles]:
    """They share one folder of stages, so the optical LoRA is learned once."""
    from rarebird.synthesis.learn import learn_generator

    sets, home = {}, output / "generator"
    (output / CLASSIFIERS).mkdir(parents=True, exist_ok=True)  # marks the folder as a score's
    for number, (name, options) in enumerate(wanted.items(), start=1):
        log.info("Generator %d of %d: %s", number, len(wanted), name)
        card = learn_generator(chips, optical, options, 0, device, home)
        folder = stage_folder(output / "synthetic", name, card, filling)
        fill(card, home, chips, filling, 0, device, folder)
        sets[name] = find_chips(folder, may_be_synthetic=True)
    return sets
