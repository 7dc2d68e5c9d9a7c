"""Chips as pixels, read as scenes are."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image

from rarebird.core.address import Address
from rarebird.core.arrays import Floats, Indices, Pixels
from rarebird.core.errors import RarebirdError
from rarebird.core.framing import Framing
from rarebird.core.progress import each_of
from rarebird.core.reading import Reading
from rarebird.core.scene import usual_resolution
from rarebird.data.alike import read_alike
from rarebird.io.chips import (
    ChipFiles,
    all_chips,
    check_known,
    chips_digest,
    counts_of,
    read_record,
)
from rarebird.io.rasters.dataset import Source
from rarebird.io.rasters.misfits import note_misfits
from rarebird.io.rasters.raster import Raster, check_image

log = logging.getLogger(__name__)

MARGIN = 1.25
"""A chip's side over its object's length."""

_SIDES = (32, 64)
_UNLIKE, _SAMPLED = 1.5, 4


class Examples(NamedTuple):
    pixels: Pixels
    """(N, side, side, 3)."""
    class_ids: Indices


@dataclass(frozen=True, eq=False)
class ChipSet:
    """Checked chips, in the order of their classes. Pixels are read when they are needed."""

    files: ChipFiles
    rasters: list[Raster]
    reading: Reading

    @property
    def counts(self) -> dict[str, int]:
        return counts_of(self.files)

    @property
    def class_ids(self) -> Indices:
        return _class_ids(self.files, list(self.files))

    @cached_property
    def digest(self) -> str:
        return chips_digest(self.files)

    def framing(self, side: int | None = None) -> Framing:
        """That in which a chip of the usual size fills the square."""
        resolution = usual_resolution([raster.scene for raster in self.rasters])
        usual = _usual_side(self.rasters, resolution)
        side = side or round(np.clip(usual, *_SIDES))
        return Framing(side, side / usual, resolution, self.reading)

    def pixels(self, framing: Framing, rows: Sequence[int] | None = None) -> Pixels:
        rasters = self.rasters if rows is None else [self.rasters[row] for row in rows]
        return np.concatenate([cut(raster, _middle(raster), framing) for raster in rasters])

    def unblurred(self, framing: Framing, rows: Sequence[int]) -> Pixels:
        """As `pixels`, but enlarged in blocks, so that shrinking gives the speckle back."""
        if (scale := framing.scale or 1) <= 1:
            return self.pixels(framing, rows)
        own = self.pixels(replace(framing, side=round(framing.side / scale), scale=1.0), rows)
        return np.stack([_in_blocks(chip, framing.side) for chip in own])

    def cutting(self) -> Framing | None:
        """How most of them were cut from their scenes, if rarebird did that."""
        records = (read_record(raster.source) for raster in self.rasters)
        framings = Counter(record.framing if record else None for record in records)
        usual = framings.most_common(1)[0][0]
        if len({each and each.scale is None for each in framings}) > 1:
            log.warning("These chips were not all cut alike. Boxes will be cut as most were.")
        return usual


def read_chips(files: ChipFiles, asked: Reading) -> ChipSet:
    rasters = _checked(all_chips(files), asked)
    # An object is in the middle of its chip, and no class's may be clipped to white.
    places = [place for chips in files.values() for place in range(len(chips))]
    middles = (_middle(r, 0.25)[: int(n < _SAMPLED)] for r, n in zip(rasters, places, strict=True))
    reading, alike = read_alike(list(zip(rasters, middles, strict=True)), asked, by_brightest=True)
    return ChipSet(files, alike, reading)


def reread_chips(files: ChipFiles, reading: Reading) -> ChipSet:
    """As they were read when `reading` was settled."""
    return ChipSet(files, _checked(all_chips(files), reading), reading)


def check_learnable(files: ChipFiles) -> None:
    if len(files) < 2:
        raise RarebirdError(
            f"There is only the class {next(iter(files))!r}. Add a folder for another."
        )
    for name in (name for name, chips in files.items() if len(chips) < 2):
        raise RarebirdError(
            f"The class {name!r} has one chip, which can't show how it varies. Add another, or "
            "remove its folder."
        )


def strangers(synthetic: ChipFiles, real: ChipSet) -> list[Address]:
    """The chips that were generated from another set. Those rendered another way are refused."""
    check_known(synthetic, real.counts, "The training set")
    found = []
    for chip in all_chips(synthetic).values():
        if (record := read_record(chip)) and record.is_synthetic:
            if record.framing.reading != real.reading:
                raise RarebirdError(
                    f"{chip} shows other bands or another stretch than the real chips. Give the "
                    "chips, --bands and --values that its generator learned with."
                )
            if record.origin.get("chips_sha256") != real.digest:
                found.append(chip)
    return found


def read_examples(files: ChipFiles, classes: Sequence[str], framing: Framing) -> Examples:
    """More chips, of the classes and in the framing of a set that was read before."""
    check_known(files, classes, "The training set")
    return Examples(frame(all_chips(files), framing), _class_ids(files, classes))


def frame(chips: Mapping[str, Address], framing: Framing) -> Pixels:
    """(N, side, side, 3): the middle of each chip, with black round one that is smaller."""
    pixels = np.empty((len(chips), framing.side, framing.side, 3), dtype=np.uint8)
    rasters, sides, coarsest = [], [], 0.0
    for row, name in enumerate(each_of("Reading the chips", list(chips))):
        source, own = _as_seen(chips[name], framing)
        coarsest = max(
            coarsest, 0 if own is framing else (own.scale or 1) / max(framing.scale or 1, 1)
        )
        rasters.append(raster := check_image(source, name, own.reading))
        pixels[row] = cut(raster, _middle(raster), own)[0]
        sides.append(_usual_side([raster], own.resolution_m) * (own.scale or 1))
    note_misfits(rasters, framing.reading)
    if not 1 / _UNLIKE < (ratio := np.median(sides) / framing.side) < _UNLIKE:
        log.warning(
            "These chips are about %.2g times the size of those learned from. They are cut or "
            "padded, not resized, so their pixels must cover the same ground.",
            ratio,
        )
    if coarsest > _UNLIKE:
        log.warning(
            "The synthetic chips are enlarged, so they are more blurred than the real ones. "
            "--size %.0f sees both alike.",
            framing.side / coarsest,
        )
    return pixels


def cut(raster: Raster, boxes: Floats, framing: Framing) -> Pixels:
    """(N, side, side, 3), round each box. None is turned, since shadows follow the sensor."""
    side, zoom = framing.side, raster.scene.zoom_to(framing.resolution_m)
    pixels = np.empty((len(boxes), side, side, 3), dtype=np.uint8)
    with raster.open() as reader:
        for row in boxes[:, 1].argsort():  # a PNG or JPEG can only be decoded downwards
            scale = framing.scale * zoom if framing.scale else side / MARGIN / boxes[row, 2]
            left, top = np.floor(boxes[row, :2] * scale - side / 2 + 0.01).astype(int).tolist()
            pixels[row] = reader.read(left, top, left + side, top + side, scale).pixels
    return pixels


def _as_seen(chip: Address, wanted: Framing) -> tuple[Source, Framing]:
    """A synthetic chip is already rendered and scaled, as its generator saw the real ones."""
    if not ((record := read_record(chip)) and record.is_synthetic):
        return chip, wanted
    source: Source = chip
    made, scale = record.framing, record.framing.scale or 1
    if scale > 1:  # undoes `ChipSet.unblurred`
        raster = check_image(chip, chip.name)
        whole = cut(raster, _middle(raster), Framing(made.side, 1.0, None, Reading()))[0]
        source, scale = _in_blocks(whole, round(made.side / scale)), 1
    if made.resolution_m and wanted.resolution_m:
        scale *= wanted.resolution_m / made.resolution_m
    return source, Framing(wanted.side, (wanted.scale or 1) / scale, None, Reading())


def _in_blocks(chip: Pixels, side: int) -> Pixels:
    return np.asarray(Image.fromarray(chip).resize((side, side), Image.Resampling.BOX))


def _checked(chips: Mapping[str, Address], reading: Reading) -> list[Raster]:
    names = each_of("Checking the chips", list(chips))
    return [check_image(chips[name], name, reading) for name in names]


def _class_ids(files: ChipFiles, classes: Sequence[str]) -> Indices:
    return np.repeat([classes.index(name) for name in files], list(counts_of(files).values()))


def _middle(raster: Raster, share: float = 1) -> Floats:
    width, height = raster.scene.width, raster.scene.height
    return np.array([[width / 2, height / 2, width * share, height * share, 0]])


def _usual_side(rasters: Sequence[Raster], resolution: float | None) -> float:
    scenes = (raster.scene for raster in rasters)
    return float(np.median([max(s.width, s.height) * s.zoom_to(resolution) for s in scenes]))
