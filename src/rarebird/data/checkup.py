"""What a set of labels holds, and what looks wrong with it."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from rarebird.core.arrays import Floats, Names
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Labels, rows_by_name
from rarebird.core.progress import each_of
from rarebird.core.scene import Scene
from rarebird.data.flaws import ODD_RATIO, are_odd_sized, are_outside, are_repeats, are_slivers
from rarebird.io.labels import LabelSet
from rarebird.io.rasters.raster import read_scene


@dataclass(frozen=True)
class ClassSummary:
    boxes: int
    difficult: int
    images: int
    length_px: tuple[float, float, float]
    """The least, the median and the most."""
    width_px: tuple[float, float, float]
    length_m: float | None
    """The median, of the boxes in located images."""


@dataclass(frozen=True)
class Suspect:
    image: str
    class_name: str
    centre: tuple[float, float]
    reason: str


@dataclass(frozen=True)
class Checkup:
    format: str
    files: int
    images: int
    """That the labels speak of."""
    located: int
    upright: bool
    classes: dict[str, ClassSummary]
    unlabelled: list[str]
    """Images that have no label file."""
    empty: list[str]
    """Images whose labels hold no box."""
    missing_images: list[str]
    """Labels whose image was not found."""
    problems: list[str]
    """Images that can't be read or are of another size, and class names that are nearly equal."""
    suspects: list[Suspect]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def examine(source: LabelSet) -> tuple[Checkup, dict[str, Scene], Names]:
    """Also the scenes that could be read, and for each box why it is suspect, or a blank."""
    labels, boxes = source.labels, source.labels.boxes
    scenes, problems = _read_scenes(labels)
    metres, reasons = np.full(len(labels), np.nan), np.full(len(labels), "", dtype=object)
    outside, huge = np.zeros((2, len(labels)), dtype=bool)
    for name, rows in rows_by_name(labels.image_names).items():
        if scene := scenes.get(name):
            outside[rows] = are_outside(labels.corners[rows], scene)
            huge[rows] = boxes[rows, 2] > 1.5 * max(scene.width, scene.height)
            if scene.location:
                metres[rows] = scene.location.measure(labels.corners[rows])[:, 2]
    lengths = metres if np.isfinite(metres).all() else boxes[:, 2]
    for reason, rows_with_it in {  # a later reason replaces an earlier one
        f"over {ODD_RATIO} times as long or short as most": are_odd_sized(labels, lengths),
        "repeats another": are_repeats(labels, boxes),
        "larger than its image": huge,
        "under a pixel wide": are_slivers(boxes),
        "outside its image": outside,
    }.items():
        reasons[rows_with_it] = reason

    classes = rows_by_name(labels.class_names)
    checkup = Checkup(
        format=source.format,
        files=len(source.files),
        images=len(labels.images),
        located=sum(scene.location is not None for scene in scenes.values()),
        upright=labels.upright,
        classes={
            n: _summary(labels[classes[n]], boxes[classes[n]], metres[classes[n]])
            for n in sorted(classes)
        },
        unlabelled=[image.name for image in source.unlabelled],
        empty=source.empty,
        missing_images=[name for name, image in labels.images.items() if not image],
        problems=problems + _near_namesakes(labels.classes),
        suspects=[
            Suspect(
                labels.image_names[n],
                labels.class_names[n],
                tuple(boxes[n, :2].round(1).tolist()),
                reasons[n],
            )
            for n in np.flatnonzero(reasons)
        ],
    )
    return checkup, scenes, reasons


def _read_scenes(labels: Labels) -> tuple[dict[str, Scene], list[str]]:
    scenes: dict[str, Scene] = {}
    problems: list[str] = []
    for name, image in each_of("Checking the images", list(labels.images.items())):
        try:
            if image:
                scenes[name] = read_scene(image, name)
                problems += filter(None, [labels.size_mismatch(scenes[name])])
        except RarebirdError as error:
            problems.append(str(error))
    return scenes, problems


def _summary(labels: Labels, boxes: Floats, metres: Floats) -> ClassSummary:
    lengths, widths = np.percentile(boxes[:, 2:4], (0, 50, 100), axis=0).round(1).T.tolist()
    known = metres[np.isfinite(metres)]
    return ClassSummary(
        boxes=len(labels),
        difficult=int(labels.difficult.sum()),
        images=len(set(labels.image_names)),
        length_px=tuple(lengths),
        width_px=tuple(widths),
        length_m=round(float(np.median(known)), 1) if len(known) else None,
    )


def _near_namesakes(classes: list[str]) -> list[str]:
    plain = ("".join(filter(str.isalnum, name.casefold())) or name for name in classes)
    groups = [[classes[n] for n in rows] for rows in rows_by_name(plain).values() if len(rows) > 1]
    return [f"{' and '.join(map(repr, group))} are separate classes." for group in groups]
