"""Which labelled objects a model learns from, and what is known of the ground round them."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from rarebird.core.address import Address
from rarebird.core.arrays import Floats, Indices, Mask
from rarebird.core.boxes import bounds, from_corners, to_corners, upright_corners
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Labels
from rarebird.core.progress import each_of
from rarebird.core.reading import Reading
from rarebird.core.scene import Scene, usual_resolution
from rarebird.data.alike import read_alike
from rarebird.data.flaws import are_outside, are_repeats, are_slivers
from rarebird.data.remarks import Remark, read_remarks
from rarebird.io.rasters.finding import IMAGE_SUFFIXES
from rarebird.io.rasters.raster import Raster, check_image

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """One image and its boxes, each (N, 5) in its own pixels."""

    raster: Raster
    boxes: Floats
    class_ids: Indices
    hidden: Floats
    """Objects of the classes that were not drawn as shots, and are to be masked."""
    difficult: Floats
    """Ground that is taught neither as an object nor as background."""
    others: Floats
    """Objects of other classes, so known to be background."""
    surveyed: Floats | None = None
    """The ground that was searched for unboxed objects, beyond which nothing is known."""
    remarks: tuple[Remark, ...] = ()
    guessed: int = 0
    """How many of the last `boxes` nobody drew."""

    @property
    def drawn_count(self) -> int:
        return len(self.boxes) - self.guessed

    @cached_property
    def rejected(self) -> Floats:
        return np.reshape([each.box for each in self.remarks if not each.is_region], (-1, 5))

    @cached_property
    def rejected_class_ids(self) -> Indices:
        return np.array([each.class_id for each in self.remarks if not each.is_region], np.intp)

    @property
    def scene(self) -> Scene:
        return self.raster.scene


@dataclass(frozen=True)
class Shots:
    images: tuple[LabelledImage, ...]
    classes: tuple[str, ...]
    complete: bool
    """Whether ground with no box on it is background. If not, it is unknown."""
    upright: bool
    reading: Reading
    """How all the images are rendered."""
    resolution: float | None
    """Metres a pixel, which the images are brought to if they are located."""

    def zooms(self) -> list[float]:
        """For each image, the enlargement that brings it to `resolution`."""
        return [image.scene.zoom_to(self.resolution) for image in self.images]

    def sides(self) -> list[Floats]:
        """For each class, its objects' lengths and widths (N, 2) at `resolution`."""
        zoomed = zip(self.images, self.zooms(), strict=True)
        sides = np.concatenate([image.boxes[:, 2:4] * zoom for image, zoom in zoomed])
        class_ids = np.concatenate([image.class_ids for image in self.images])
        return [sides[class_ids == each] for each in range(len(self.classes))]

    def typical_sides(self) -> Floats:
        """(classes, 2): the geometric means of those."""
        return np.exp([np.log(each).mean(axis=0) for each in self.sides()])

    def typical_sizes(self) -> Floats:
        """(classes,): the roots of their areas."""
        return np.sqrt(self.typical_sides().prod(axis=1))

    def places(self) -> list[list[tuple[int, Floats]]]:
        """For each class, the image and the box of each of its objects."""
        places: list[list[tuple[int, Floats]]] = [[] for _ in self.classes]
        for image_id, image in enumerate(self.images):
            for box, class_id in zip(image.boxes, image.class_ids, strict=True):
                places[class_id].append((image_id, box))
        return places

    def unmasked(self) -> Shots:
        """With undrawn objects left in sight, and so taught as background."""
        images = tuple(replace(image, hidden=image.hidden[:0]) for image in self.images)
        return replace(self, images=images)

    def digest(self) -> str:
        """Changes if a box, a class or an image's name or size does, but not if files move."""
        total = hashlib.sha256(repr((self.classes, self.complete, self.upright)).encode())
        for image in self.images:
            arrays = image.boxes, image.class_ids, image.hidden, image.difficult
            about = image.scene, image.raster.stored_bytes, image.raster.survey.rendering
            total.update(repr([each.tolist() for each in arrays]).encode())
            total.update(repr(about).encode())
            total.update(
                repr([(each.class_id, each.ground.wkb) for each in image.remarks]).encode()
            )
        return total.hexdigest()

    def counts(self) -> list[int]:
        class_ids = np.concatenate([image.class_ids for image in self.images])
        return np.bincount(class_ids, minlength=len(self.classes)).tolist()


def draw_shots(
    labels: Labels,
    classes: str | Sequence[str] | None = None,
    count: int | None = None,
    *,
    complete: bool = False,
    upright: bool = False,
    seed: int = 0,
    reading: Reading | None = None,
    task: str = "Checking the images",
) -> Shots:
    """Take `count` objects of each class at random, or all of them, and check their images."""
    if not len(labels):
        raise RarebirdError("The labels hold no boxes. Box a few objects of each class first.")
    names = labels.choose_classes(classes)
    boxes = from_corners(upright_corners(bounds(labels.corners)) if upright else labels.corners)
    positions = {name: position for position, name in enumerate(names)}
    class_ids = np.array([positions.get(name, -1) for name in labels.class_names])
    wanted = class_ids >= 0
    usable = wanted & ~labels.difficult & _are_sound(labels, boxes, wanted)

    remarked = {row.class_name for rows in labels.remarks.values() for row in rows}
    if unused := ", ".join(sorted(remarked - set(labels.classes))):
        log.warning("Nothing is boxed as %s, so its rejections and regions are not used.", unused)

    rng = np.random.default_rng(seed)
    drawn = np.zeros(len(labels), dtype=bool)
    for class_id, name in enumerate(names):
        rows = np.flatnonzero(usable & (class_ids == class_id))
        if not len(rows):
            raise RarebirdError(
                f"Every box of {name!r} is marked difficult or has no area. Box a clear one, or "
                "leave the class out with --classes."
            )
        if count and len(rows) < count:
            log.warning("%r has only %d usable boxes, not %d. Using all.", name, len(rows), count)
        drawn[rng.permutation(rows)[:count]] = True

    # Without `complete`, drawing shots forgets all else, as if nobody had boxed it.
    remembered = complete or count is None
    rows_of, reading = labels.rows_by_image(), reading or Reading()
    images = []
    # With a count, few images are opened.
    listed = list(labels.images.items())
    for name, path in listed if count else each_of(task, listed):
        rows = rows_of[name]
        mine, rest = rows[drawn[rows]], rows[~drawn[rows] & remembered]
        remarks = read_remarks(labels.remarks.get(name, ()), positions) if remembered else ()
        if not len(mine) and (count or not (complete or len(rest) or remarks) or not path):
            continue
        images.append(
            LabelledImage(
                raster=check_labelled(path, name, reading, boxes[mine]),
                boxes=boxes[mine],
                class_ids=class_ids[mine],
                hidden=boxes[rest[usable[rest]]],
                difficult=boxes[rest[wanted[rest] & ~usable[rest]]],
                others=boxes[rest[~wanted[rest]]],
                remarks=remarks,
            )
        )
    reading, rasters = read_alike([(each.raster, each.boxes) for each in images], reading)
    alike = (replace(image, raster=raster) for image, raster in zip(images, rasters, strict=True))
    resolution = usual_resolution([image.scene for image in images])
    return Shots(tuple(alike), tuple(names), complete, upright, reading, resolution)


def _are_sound(labels: Labels, boxes: Floats, wanted: Mask) -> Mask:
    sound = ~(are_repeats(labels, boxes) | are_slivers(boxes))
    if flawed := int((wanted & ~sound & ~labels.difficult).sum()):
        log.warning("Left out %d box(es) that repeat another or are under a pixel wide.", flawed)
    return sound


@lru_cache(maxsize=2**14)
def _checked_file(path: Path, name: str, reading: Reading, _modified: int) -> Raster:
    """Checking a PNG decodes all of it, and an experiment draws from the same images many times."""
    return check_image(path, name, reading)


def check_labelled(image: Address | None, name: str, reading: Reading, boxes: Floats) -> Raster:
    if not image:
        raise RarebirdError(
            f"Can't find the image for the labels of {name!r}. Looked for that name ending in "
            f"{', '.join(IMAGE_SUFFIXES)}. Put it beside the labels, or give --images FOLDER."
        )
    if isinstance(image, Path):
        raster = _checked_file(image.absolute(), name, reading, image.stat().st_mtime_ns)
    else:
        raster = check_image(image, name, reading)
    scene = raster.scene
    for cx, cy, *_ in boxes[are_outside(to_corners(boxes), scene)]:
        raise RarebirdError(
            f"The box at ({cx:.0f}, {cy:.0f}) lies outside {image}, which is {scene.width} × "
            f"{scene.height} px. Labels must be in the pixels of that image."
        )
    return raster
