"""Where a review keeps its labels and its model."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from rarebird.core.address import Url
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Labels
from rarebird.io.labels import read_label_set
from rarebird.io.layers.columns import REVIEW_ENDING
from rarebird.io.layers.marks import create_mark_file, is_mark_file
from rarebird.io.model_folder import Card, read_model
from rarebird.io.output import check_writable
from rarebird.io.rasters.finding import is_folder, without_suffix
from rarebird.web.album import Album

log = logging.getLogger(__name__)


class SavedModel(NamedTuple):
    """The server needs only the card. The weights are the worker's to load."""

    folder: Path
    card: Card

    @classmethod
    def checked(cls, folder: Path) -> Self:
        return cls(folder, read_model(folder).card)


def open_labels(album: Album, given: Path | None, layer: str | None, field: str | None) -> Path:
    """The file to edit, made if need be. Labels of any other kind are copied into it."""
    source = None
    if given is None:
        path = _beside(album.place)
    elif given.exists() and not is_mark_file(given):
        source = given.resolve()
        path = source.with_name(source.name + REVIEW_ENDING)
    elif given.suffix.lower() == ".gpkg":
        path = given
    else:
        raise RarebirdError(f"There are no labels at {given}. For a new file, end it in .gpkg.")

    if not path.exists():
        _check_can_save(path)
        labels = None
        if source:
            labels = _on_album(read_label_set(source, album.place, layer, field).labels, album)
        create_mark_file(path, {scene.name: scene for scene in album.scenes}, labels)
    elif not is_mark_file(path):
        raise RarebirdError(f"{path} is not a file of `review`'s, so it stays. Give --labels.")
    elif source:
        log.warning("Going on from %s. To start again from %s, delete that copy.", path, given)
    return path


def model_beside(labels: Path) -> Path:
    return labels.with_name(labels.stem.removesuffix(".review") + ".review.model")


def _check_can_save(path: Path) -> None:
    try:
        check_writable(path)
    except RarebirdError as error:  # whose advice is for verbs that have -o
        raise RarebirdError(
            f"Can't save labels in {path.absolute().parent}. Give --labels a file in a folder "
            "that you can write to."
        ) from error


def _beside(images: Path | Url) -> Path:
    if isinstance(images, Path) and is_folder(images):
        return images / f"labels{REVIEW_ENDING}"
    folder = Path() if isinstance(images, Url) else images.parent
    return folder / (without_suffix(images.name) + REVIEW_ENDING)


def _on_album(labels: Labels, album: Album) -> Labels:
    numbers = {name: album.number_at(image) for name, image in labels.images.items()}
    return renamed(labels, [numbers[name] for name in labels.image_names], album)


def renamed(labels: Labels, numbers: Sequence[int | None], album: Album) -> Labels:
    """The rows that have an image's number, under the album's names."""
    kept = np.array([number is not None for number in numbers], dtype=bool)
    if len(kept) and not kept.any():
        raise RarebirdError(f"None of those boxes is on an image in {album.place}. Check both.")
    if not kept.all():
        log.warning("Left out %d boxes that are on other images.", (~kept).sum())
    names = [album.scenes[number].name for number in numbers if number is not None]
    return replace(
        labels[kept], image_names=np.array(names, dtype=object), images=dict.fromkeys(names)
    )
