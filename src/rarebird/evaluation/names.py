"""Matching the names of images and classes in detections with those in the truth."""

import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from rarebird.core.address import Address, as_path
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Labels
from rarebird.io.rasters.finding import without_suffix

log = logging.getLogger(__name__)


def align_images(found: Labels, truth: Labels) -> Labels:
    """The detections in images that the truth covers, under the truth's names for them.

    `001`, `001.jpg` and `images/001.jpg` are one image, as long as that leaves no doubt.
    """
    exact = {without_suffix(name): name for name in truth.images}
    by_ending: dict[str, list[str]] = {}
    for key, name in exact.items():
        for ending in _endings(key):
            by_ending.setdefault(ending, []).append(name)

    claims: dict[str, list[str]] = {}
    for name in found.images:
        key = without_suffix(name)
        shorter = [exact[ending] for ending in _endings(key) if ending in exact]
        matches = [name] if name in truth.images else shorter[:1] or by_ending.get(key, [])
        matches = [each for each in matches if _may_be(name, truth.images[each])]
        if len(matches) > 1:
            raise _doubt(name, matches)
        for match in matches:
            claims.setdefault(match, []).append(name)
    renamed = {}
    for match, names in claims.items():
        if len(names) > 1 and match not in names:
            raise _doubt(match, names)
        renamed[match if match in names else names[0]] = match

    covered = np.array([name in renamed for name in found.image_names], dtype=bool)
    if not covered.all():
        example = found.image_names[~covered][0]
        if not renamed:
            raise RarebirdError(
                f"The detections are of images such as {example!r}, and the truth of others, such "
                f"as {next(iter(truth.images))!r}. Give the labels of the images searched, "
                "and those images with --images."
            )
        log.warning(
            "Left out %d detections in images that have no label file, such as %r. "
            "An image with no objects needs an empty one or, for a map layer, to be in --images.",
            (~covered).sum(),
            example,
        )
    found = found[covered]
    image_names = np.array([renamed[name] for name in found.image_names], dtype=object)
    return replace(found, image_names=image_names, images=truth.images)


def _may_be(name: str, image: Address | None) -> bool:
    """`train/images/001.jpg` is not the image at `test/images/001.jpg`."""
    folders = PurePosixPath(name).parent.parts
    return not (image and folders) or as_path(image).parent.parts[-len(folders) :] == folders


def _endings(key: str) -> list[str]:
    """`a/b/c`, `b/c` and `c`."""
    parts = key.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _doubt(name: str, matches: list[str]) -> RarebirdError:
    return RarebirdError(
        f"The image {name!r} could be {matches[0]!r} or {matches[1]!r}. "
        "Score one folder of images at a time."
    )


def note_gaps(found: Labels, truth: Labels, scored: Collection[str]) -> None:
    """Say which classes and images only one side has, since either can make a score mislead."""
    if unfound := sorted(set(scored) - set(found.classes)):
        log.info(
            "Nothing was found of %s: each counts as 0 in the mean. --classes scores fewer.",
            ", ".join(unfound),
        )
    if unlabelled := sorted(set(found.classes) - set(truth.classes)):
        log.warning("The truth has no %s, so those finds are not scored.", ", ".join(unlabelled))
    # A file of finds does not say which images were searched.
    rows = zip(truth.image_names, truth.class_names, strict=True)
    boxed = {image for image, name in rows if name in scored}
    if len(blank := boxed - set(found.image_names)) > max(len(boxed) / 2, 1):
        log.warning(
            "%d of the %d images with objects have no find, such as %r. All their objects count "
            "as missed, so if they were not searched, give only the labels of those that were.",
            *(len(blank), len(boxed), min(blank)),
        )
