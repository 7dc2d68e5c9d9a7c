"""Copies of large PNGs and JPEGs, from which crops can be read in any order."""

import hashlib
from dataclasses import replace
from pathlib import Path

from rarebird.core.progress import progress
from rarebird.data.shots import Shots
from rarebird.io.raster import open_raster

_LARGE = 3e6  # pixels; decoding more takes longer than learning from the crop


def with_seekable_images(shots: Shots, folder: Path, start: float = 0) -> Shots:
    """Copies already in `folder` are used. Processes share the work by a `start` from 0 to 1."""
    images = list(shots.images)
    large = [n for n, image in enumerate(images) if image.scene.width * image.scene.height > _LARGE]
    if not large:
        return shots
    first = int(start * len(large))
    with progress("Preparing large images", len(large)) as advance:
        for image_id in large[first:] + large[:first]:
            path = images[image_id].path
            identity = repr((path.resolve(), path.stat().st_size, path.stat().st_mtime_ns))
            copy = folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.tif"
            with open_raster(path) as raster:
                if raster.is_sequential:
                    images[image_id] = replace(images[image_id], path=copy)
                    if not copy.exists():
                        raster.copy_to(copy)
            advance(1)
    return replace(shots, images=tuple(images))
