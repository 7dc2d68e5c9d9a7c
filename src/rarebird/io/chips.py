"""Chips in a folder for each class, and the record that those made by rarebird carry."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from pydantic import BaseModel, ValidationError

from rarebird.core.address import Address, AnyPath, BandFiles, as_path
from rarebird.core.arrays import Pixels
from rarebird.core.errors import RarebirdError
from rarebird.core.framing import Framing
from rarebird.io.folders import visible_entries
from rarebird.io.rasters.finding import images_in, is_folder, is_image

ChipFiles = dict[str, dict[str, Address]]
"""For each class, its chips under their paths within the set."""

_RECORD_KEY = "rarebird"
_OTHER_SPLITS = {"test", "val", "valid", "validation"}


class Record(BaseModel, frozen=True):
    """How a chip was made. It is inside the PNG, so it follows a chip that is moved or renamed."""

    is_synthetic: bool
    framing: Framing
    """Of the scene that it was cut from, or of the real chips that it imitates."""
    origin: dict[str, Any]


def find_chips(root: Path, *, may_be_synthetic: bool = False) -> ChipFiles:
    if not root.is_dir():
        raise RarebirdError(f"There is no folder at {root}. Give one with a folder for each class.")
    entries = visible_entries(root)
    found: ChipFiles = {}
    folders = list(filter(is_folder, entries))
    names = {folder.name.lower() for folder in folders}
    if "train" in names and (others := sorted(names & _OTHER_SPLITS)):
        raise RarebirdError(
            f"{root} holds `train` and `{others[0]}`, which are not classes. Give one of them."
        )
    for folder in folders:
        if not (chips := {f"{folder.name}/{n}": each for n, each in images_in(folder).items()}):
            raise RarebirdError(f"The class {folder} has no chips. Add some, or remove its folder.")
        found.setdefault(unquote(folder.name), {}).update(chips)
    if not found:
        has = "chips, but no folders" if any(map(is_image, entries)) else "no folders"
        raise RarebirdError(f"{root} holds {has}. Put each class's chips in a folder of its name.")
    for chip in [] if may_be_synthetic else all_chips(found).values():
        if (record := read_record(chip)) and record.is_synthetic:
            raise RarebirdError(
                f"{chip} is synthetic, so it can't count as a real chip. Keep synthetic chips in "
                "a folder of their own, for `classify learn --synthetic` and `synth score`."
            )
    return found


def check_outside(output: AnyPath, chips: AnyPath) -> None:
    if Path(output).resolve().is_relative_to(Path(chips).resolve()):
        raise RarebirdError(
            f"{output} is inside {chips}, where it would be taken for a class. Change -o."
        )


def all_chips(files: ChipFiles) -> dict[str, Address]:
    return {name: chip for chips in files.values() for name, chip in chips.items()}


def check_known(names: Iterable[str], classes: Collection[str], where: str) -> None:
    for name in sorted(set(names).difference(classes)):
        raise RarebirdError(f"{where} has no class {name!r}. It has: {', '.join(classes)}.")


def chips_digest(files: ChipFiles) -> str:
    """Changes if a chip's name or content does, but not if the set moves."""
    total = hashlib.sha256()
    for name, chip in all_chips(files).items():
        total.update(ascii(name).encode())
        total.update(_content(chip))
    return total.hexdigest()


def content_digest(chip: Address) -> bytes:
    return hashlib.sha256(_content(chip)).digest()


def _content(chip: Address) -> bytes:
    parts = [file for _, file in chip.bands] if isinstance(chip, BandFiles) else [as_path(chip)]
    return b"".join(file.read_bytes() for file in parts)


def read_record(chip: object) -> Record | None:
    if not isinstance(chip, Path):
        return None
    try:
        with Image.open(chip, formats=["PNG"]) as picture:
            return Record.model_validate_json(picture.info[_RECORD_KEY])
    except OSError, KeyError, ValidationError, Image.DecompressionBombError:
        return None  # reading its pixels will say if it is damaged


def write_chip(path: Path, pixels: Pixels, record: Record) -> None:
    (notes := PngInfo()).add_text(_RECORD_KEY, record.model_dump_json())
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = Image.fromarray(pixels[..., 0] if is_grey(pixels) else pixels)
    picture.save(path, "PNG", pnginfo=notes, compress_level=1)  # thrice as fast, and 5% larger


def is_grey(pixels: Pixels) -> bool:
    return all(np.array_equal(pixels[..., 0], band) for band in np.moveaxis(pixels, -1, 0)[1:])


def counts_of(files: Mapping[str, Mapping[str, Address]]) -> dict[str, int]:
    return {name: len(chips) for name, chips in files.items()}
