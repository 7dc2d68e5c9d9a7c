"""Chips in a folder for each class."""

from pathlib import Path

from rarebird.core.address import Address
from rarebird.core.errors import RarebirdError
from rarebird.io.folders import visible_entries
from rarebird.io.rasters.finding import images_in, is_folder, is_image

ChipFiles = dict[str, dict[str, Address]]
"""For each class, its chips under their paths within the set."""


def find_chips(root: Path) -> ChipFiles:
    if not root.is_dir():
        raise RarebirdError(f"There is no folder at {root}. Give one with a folder for each class.")
    entries, found = visible_entries(root), {}
    folders = list(filter(is_folder, entries))
    if {"train", "test"} <= {folder.name.lower() for folder in folders}:
        raise RarebirdError(
            f"{root} holds `train` and `test`, which are not classes. Give one of them."
        )
    for folder in folders:
        found[folder.name] = {f"{folder.name}/{n}": each for n, each in images_in(folder).items()}
        if not found[folder.name]:
            raise RarebirdError(f"The class {folder} has no chips. Add some, or remove its folder.")
    if not found:
        has = "chips, but no folders" if any(map(is_image, entries)) else "no folders"
        raise RarebirdError(f"{root} holds {has}. Put each class's chips in a folder of its name.")
    return found
