"""One choice of bands and one stretch for all the images that a model learns from."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rarebird.core.arrays import Floats
from rarebird.core.boxes import bounds, to_corners
from rarebird.core.reading import Reading, Stretch
from rarebird.io.rasters.raster import Raster, check_image

log = logging.getLogger(__name__)

_MOST_IMAGES, _MOST_BOXES = 16, 16
_OBJECT_PERCENTILES = (2, 98)


def read_alike(
    images: Sequence[tuple[Raster, Floats]], asked: Reading, *, by_brightest: bool = False
) -> tuple[Reading, list[Raster]]:
    """From images with their boxes: what the model will record, and the images read that way.

    Unless a stretch is asked for, it is that of the middle image with boxes, or of the brightest.
    """
    widest = max((raster.survey for raster, _ in images), key=lambda each: len(each.bands.names))
    by_number = any(map(str.isdecimal, widest.bands.names))
    band_count = widest.band_count if by_number else None
    reading = Reading(widest.bands.names, band_count, asked.values)
    if asked.stretches:
        reading = replace(reading, stretches=asked.stretches, learned_values=asked.learned_values)
    rasters = [
        raster
        if raster.survey.bands.names == reading.bands
        else check_image(raster.source, raster.scene.name, reading)
        for raster, _ in images
    ]
    deep = [
        (raster, boxes)
        for raster, (_, boxes) in zip(rasters, images, strict=True)
        if raster.survey.rendering.stretches
        and not (raster.survey.is_widened or raster.survey.bands.lacks)
        and len(boxes)
    ]
    if deep and not asked.stretches:
        # One image's own, since a blend of unlike ranges would suit none of them.
        sample = deep if by_brightest else deep[:_MOST_IMAGES]
        stretches = sorted((_showing_objects(*each) for each in sample), key=lambda s: s[0].white)
        reading = replace(reading, stretches=stretches[-1 if by_brightest else len(sample) // 2])
    if deep or widest.band_count not in (1, 3):
        used = ", ".join(str(position + 1) for position in widest.bands.positions)
        log.info(
            "Reading band %s as %s, with %s values.",
            used,
            ", ".join(reading.bands),
            widest.rendering.values,
        )
    learned = replace(reading, values=None, learned_values=asked.values)
    return learned, [replace(each, survey=each.survey.under(reading.stretches)) for each in rasters]


def _showing_objects(raster: Raster, boxes: Floats) -> tuple[Stretch, ...]:
    """Rare things are too few to move a scene's percentiles, which would clip a ship to white."""
    with raster.open() as reader:
        inside = [reader.amplitudes(each) for each in bounds(to_corners(boxes[:_MOST_BOXES]))]
    stretches = []
    for own, values in zip(
        raster.survey.rendering.stretches, np.concatenate(inside, axis=1), strict=True
    ):
        known = np.concatenate([values[np.isfinite(values)], [own.median]])
        dark, bright = np.percentile(known, _OBJECT_PERCENTILES).tolist()
        stretches.append(Stretch(min(own.black, dark), own.median, max(own.white, bright)))
    return tuple(stretches)
