"""From what a user names to the images that a model will search."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarebird.core.address import AnyPath, to_address
from rarebird.core.detector import Level
from rarebird.core.errors import RarebirdError
from rarebird.core.polygons import Areas, sharing_ground
from rarebird.core.progress import each_of
from rarebird.core.reading import Reading
from rarebird.io.rasters.dataset import Source
from rarebird.io.rasters.finding import find_images
from rarebird.io.rasters.misfits import note_misfits
from rarebird.io.rasters.raster import Raster, check_image

log = logging.getLogger(__name__)

Images = AnyPath | Sequence[AnyPath] | NDArray[Any]
Sources = Mapping[str, tuple[Source, bool]]
"""By name: an image, and whether it was asked for by itself and not through its folder."""

_MAX_ZOOM = 8.0
_COVERED = 0.99


def named_sources(images: Images) -> Sources:
    if isinstance(images, np.ndarray):
        return {"array": (images, True)}
    is_several = isinstance(images, Iterable) and not isinstance(images, str)
    paths = list(images) if is_several else [images]  # type: ignore[arg-type]
    if not all(isinstance(path, str | PathLike) for path in paths):
        raise RarebirdError("Give paths or links of images, paths of folders, or one numpy array.")
    if not paths:
        raise RarebirdError("There is no image to search. Give an image or a folder of them.")
    return find_images(map(to_address, paths))  # type: ignore[arg-type]


def prepare(
    sources: Sources, reading: Reading, resolution: float | None
) -> tuple[list[tuple[Raster, float]], dict[str, str]]:
    """Each usable image with its zoom, and why each other one is not.

    One that was named is refused at once. One in a folder does not stop the rest.
    """
    images, failures = [], {}
    for name, (source, is_named) in each_of("Checking", list(sources.items())):
        try:
            raster = check_image(source, name, reading)
            images.append((raster, _zoom(raster, resolution)))
        except RarebirdError as error:
            if is_named:
                raise
            failures[name] = str(error)
    _note_differences(images, reading, resolution)
    if pair := sharing_ground([raster.scene for raster, _ in images]):
        log.warning("Images such as %s and %s share ground, which is counted in each.", *pair)
    return images, failures


def pixels_searched(images: Sequence[tuple[Raster, float]], levels: Sequence[Level]) -> float:
    """How many a network would see, over all its passes."""
    ground = sum(math.prod(raster.size(zoom)) for raster, zoom in images)
    return ground * sum(level.scale**2 for level in levels)


def check_areas(areas: Areas, images: Sequence[tuple[Raster, float]]) -> None:
    """A low count must not hide that nobody looked."""
    scenes = [raster.scene for raster, _ in images]
    shares = areas.covered_by(scenes)
    if not shares.any():
        raise RarebirdError("--area lies on none of the images. Check its CRS, and theirs.")
    if len(short := np.flatnonzero(shares < _COVERED)):
        log.warning(
            "%d areas reach past the images, so their counts may be low. %r is %.0f%% covered.",
            *(len(short), areas.names[short[0]], 100 * shares[short[0]]),
        )
    if plain := [scene.name for scene in scenes if not (scene.location or len(areas.over(scene)))]:
        log.warning(
            "%d images have no georeference and are not searched, such as %s.", len(plain), plain[0]
        )


def _zoom(raster: Raster, learned: float | None) -> float:
    scene = raster.scene
    if (zoom := scene.zoom_to(learned)) > _MAX_ZOOM:
        raise RarebirdError(
            f"{scene.name} has {scene.resolution:.3g} m a pixel, too coarse for a model "
            f"learned at {learned:.3g} m. Learn on images of that resolution."
        )
    return zoom


def _note_differences(
    images: Sequence[tuple[Raster, float]], reading: Reading, learned: float | None
) -> None:
    rasters = [raster for raster, _ in images]
    if any((raster.scene.resolution is None) != (learned is None) for raster in rasters):
        unknown = "The model" if learned is None else "An image"
        log.info("%s has no ground resolution, so pixels are taken as they are.", unknown)
    if any(abs(zoom - 1) > 0.1 for _, zoom in images):
        log.info("Resampling to the %.3g m a pixel that the model learned at.", learned)
    note_misfits(rasters, reading)
