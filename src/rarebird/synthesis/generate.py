"""Filling the rare classes with chips that each say how they were made."""

import logging
import math
import zlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from rarebird.core.errors import RarebirdError
from rarebird.core.lists import listed_names
from rarebird.core.progress import progress
from rarebird.data.chips import ChipSet
from rarebird.io.chips import Record, check_known, is_grey, read_record, write_chip
from rarebird.io.folders import as_file_name, visible_files
from rarebird.io.generator_folder import GeneratorCard
from rarebird.io.output import check_writable, replacing
from rarebird.io.rasters.finding import is_image
from rarebird.synthesis.options import FillOptions
from rarebird.synthesis.presets import PRESETS, Sampling

log = logging.getLogger(__name__)

_AT_ONCE = 8


def chips_wanted(counts: Mapping[str, int], options: FillOptions) -> dict[str, int]:
    """By default, the classes below the median are brought up to it."""
    names, usual = listed_names(options.classes, counts), math.ceil(median(counts.values()))
    check_known(names, counts, "The training set")
    names = names or [name for name, count in counts.items() if count < usual]
    wanted = {name: options.count or usual - counts[name] for name in names}
    if not wanted or min(wanted.values()) < 1:
        which = f"{min(wanted, key=wanted.__getitem__)!r} is not" if wanted else "No class is"
        raise RarebirdError(f"{which} rarer than the median class. Give --classes and --count.")
    return wanted


def fill(
    card: GeneratorCard,
    home: Path,
    chips: ChipSet,
    options: FillOptions,
    seed: int,
    device: str | None,
    output: Path,
) -> dict[str, int]:
    """Chips that are already there are kept. Returns how many each class was to get."""
    wanted, how = chips_wanted(chips.counts, options), _sampling(card, options)
    origins = {name: _origin(card, name, how, seed) for name in card.chips}
    paths_of = {
        name: [output / as_file_name(name) / f"synthetic-{n + 1:04}.png" for n in range(count)]
        for name, count in wanted.items()
    }
    _check_output(output, {path: origins[n] for n, paths in paths_of.items() for path in paths})

    from rarebird.models.device import choose_device, step_generator
    from rarebird.synthesis.bases import load_base, short_of_memory
    from rarebird.synthesis.control import load_controlnet
    from rarebird.synthesis.sampling import sample

    memory = partial(short_of_memory, "Close what else uses it, or give --device cpu.")
    with memory():
        base = load_base(card.base, choose_device(device))
        control: tuple[Any, ...] = ()
        if about := card.controlnet:
            source = str(home / about.source) if about.is_stage else about.source
            control = load_controlnet(source, base.device), about.weight
    with memory(), progress("Generating", sum(wanted.values())) as advance:
        for name, count in wanted.items():
            base.wear({home / adapter: weight for adapter, weight in card.mixes[name].items()})
            its_seed = seed, zlib.crc32(name.encode())
            members = np.flatnonzero(chips.class_ids == list(chips.counts).index(name))
            members = np.random.default_rng(its_seed).permutation(members)
            for start in range(0, count, _AT_ONCE):
                numbers = range(start, min(start + _AT_ONCE, count))
                paths = paths_of[name][start : numbers.stop]
                if not all(map(Path.exists, paths)):
                    rows = members.take(numbers, mode="wrap").tolist()
                    real = chips.unblurred(card.framing, rows)
                    generators = [step_generator(*its_seed, number) for number in numbers]
                    made = sample(base, card.prompts[name], real, generators, how, *control)
                    if is_grey(real):
                        made = made.mean(dim=3, keepdim=True).expand_as(made)
                    for path, row, pixels in zip(
                        paths, rows, made.round().byte().numpy(), strict=True
                    ):
                        guide = (
                            chips.rasters[row].scene.name if control or how.strength < 1 else None
                        )
                        origin = origins[name] | {"from_chip": guide}
                        with replacing(path) as scratch:
                            record = Record(is_synthetic=True, framing=card.framing, origin=origin)
                            write_chip(scratch, pixels, record)
                advance(len(paths))
    return wanted


def _sampling(card: GeneratorCard, options: FillOptions) -> Sampling:
    asked = options.sampling_steps, options.guidance, options.strength
    usual = PRESETS[card.preset].sampling
    return Sampling(*(b if a is None else a for a, b in zip(asked, usual, strict=True)))  # type: ignore[arg-type]


def _origin(card: GeneratorCard, name: str, how: Sampling, seed: int) -> dict[str, Any]:
    """Chips get passed on, so it names no folder of this machine."""
    control = card.controlnet
    return {
        "method": card.method,
        "base": _published(card.base),
        "adapters": card.mixes[name],
        "controlnet": control and {_published(control.source): control.weight},
        "prompt": card.prompts[name],
        "chips_sha256": card.chips_sha256,
        "seed": seed,
        **how._asdict(),
    }


def _published(name: str) -> str:
    return Path(name).name if Path(name).is_absolute() else name


def _check_output(output: Path, origins: Mapping[Path, dict[str, Any]]) -> None:
    check_writable(output, folder=True)
    for file in filter(is_image, visible_files(output)) if output.exists() else ():
        record = read_record(file)
        if not (record and file in origins and origins[file].items() <= record.origin.items()):
            raise RarebirdError(
                f"{file} was not made by this generator with these settings. Give -o a new or "
                "empty folder."
            )
