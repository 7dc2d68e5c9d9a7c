"""Copies of large images that are slow to crop, from which windows can be read in any order."""

from dataclasses import replace
from pathlib import Path

from rarebird.core.progress import each_of
from rarebird.data.shots import Shots

_LARGE = 3e6  # pixels; decoding more takes longer than learning from the crop


def with_seekable_images(shots: Shots, folder: Path, start: float = 0) -> Shots:
    """Copies already in `folder` are used. Processes share the work by a `start` from 0 to 1."""
    images = list(shots.images)
    slow = [
        image_id
        for image_id, image in enumerate(images)
        if image.raster.is_slow_to_crop and image.scene.width * image.scene.height > _LARGE
    ]
    first = int(start * len(slow))
    for image_id in each_of("Preparing large images", slow[first:] + slow[:first]):
        raster = images[image_id].raster
        copy = raster.copied_to(folder / f"{raster.fingerprint[:16]}.tif")
        images[image_id] = replace(images[image_id], raster=copy)
    return replace(shots, images=tuple(images))
