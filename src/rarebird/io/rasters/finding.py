"""Finding images, and naming them."""

import logging
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from rarebird.core.address import Address, Url, as_path
from rarebird.core.errors import RarebirdError
from rarebird.io.folders import is_product, visible_files
from rarebird.io.rasters.band_files import join_band_files
from rarebird.io.rasters.dataset import open_dataset

log = logging.getLogger(__name__)

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".bmp", ".webp"),
    *(".tif", ".tiff", ".jp2", ".vrt", ".ntf", ".img", ".safe"),
)
PICTURE_MARK = "Drawn by rarebird"

_ZIPPED_PRODUCT = re.compile(r"S[12][A-Z]_.*\.zip|.*\.SAFE\.zip", re.I)


class Found(NamedTuple):
    address: Address
    is_named: bool
    """Whether it was asked for by itself, and not through its folder."""


def is_image(file: Path) -> bool:
    return file.suffix.lower() in IMAGE_SUFFIXES or bool(_ZIPPED_PRODUCT.fullmatch(file.name))


def is_own_picture(file: Path) -> bool:
    """A preview must not be taken for imagery, with its boxes drawn in."""
    with suppress(OSError):
        if file.suffix.lower() in (".png", ".jpg", ".jpeg"):
            with file.open("rb") as opened:
                return PICTURE_MARK.encode() in opened.read(256)
    return False


def is_folder(place: Path | Url) -> bool:
    return isinstance(place, Path) and place.is_dir() and not is_product(place)


def images_among(files: Iterable[Path]) -> list[Address]:
    """Band files are joined, and mosaics of the others are left out, so that no ground is twice."""
    images = [file for file in files if is_image(file) and not is_own_picture(file)]
    mosaics = [file for file in images if file.suffix.lower() == ".vrt"]
    present = {file.resolve() for file in images} if mosaics else set()
    for mosaic in mosaics:
        with suppress(RarebirdError), open_dataset(mosaic) as dataset:
            if pieces := present.intersection(Path(file).resolve() for file in dataset.files[1:]):
                with open_dataset(min(pieces)) as piece:
                    is_stack = piece.count < dataset.count
                if is_stack:
                    images = [file for file in images if file.resolve() not in pieces]
                else:
                    log.info("Using the pieces of %s. To use the mosaic, name it alone.", mosaic)
                    images.remove(mosaic)
    return join_band_files(images)


def images_in(place: Path | Url) -> dict[str, Address]:
    """An image under its name, or a folder's images under their paths within it."""
    if isinstance(place, Path) and not place.exists():
        raise RarebirdError(f"There is no image or folder at {place}. Check the path.")
    if isinstance(place, Url) or not is_folder(place):
        return {place.name: place}
    return {
        as_path(image).relative_to(place.absolute()).as_posix(): image
        for image in images_among(visible_files(place))
    }


def find_images(places: Iterable[Path | Url]) -> dict[str, Found]:
    """The images in several files, folders and links, each under a name of its own."""
    listed: list[tuple[str, Found]] = []
    files = []
    for place in places:
        images = images_in(place)
        if not images:
            raise RarebirdError(f"No image in {place}. Looked for {', '.join(IMAGE_SUFFIXES)}.")
        if isinstance(place, Path) and not is_folder(place):
            files.append(place)
        else:
            listed += [(name, Found(each, not is_folder(place))) for name, each in images.items()]
    listed += [
        (each.name, Found(each, True))
        for each in join_band_files(list(dict.fromkeys(files)), keep_companions=True)
    ]

    found: dict[str, Found] = {}
    seen: set[Address] = set()
    for name, each in listed:
        identity = (
            each.address if isinstance(each.address, Url) else as_path(each.address).resolve()
        )
        if identity in seen:
            continue
        if name in found and isinstance(each.address, Url):
            name = str(each.address)
        if name in found:
            raise RarebirdError(
                f"{found[name].address} and {each.address} would both be reported as {name!r}. "
                "Give a folder that holds both, or rename one."
            )
        found[name] = each
        seen.add(identity)
    return found


def without_suffix(image_name: str) -> str:
    """`port.v2.TIF` to `port.v2`, and `port.v2` to itself: the name that label files go by."""
    suffix = PurePosixPath(image_name).suffix
    is_ending = suffix.lower() in (*IMAGE_SUFFIXES, ".zip")
    return image_name.removesuffix(suffix) if is_ending else image_name
