"""The images that a review was started on. The page knows them only by number."""

import logging
from functools import cache, lru_cache
from pathlib import Path

from rarebird.core.address import Address, AnyPath, as_path, to_address
from rarebird.core.errors import RarebirdError
from rarebird.core.progress import each_of
from rarebird.core.reading import Reading
from rarebird.core.scene import Scene
from rarebird.io.labels.nearby import ImageFinder, ImageIndex
from rarebird.io.rasters.finding import find_images
from rarebird.io.rasters.raster import Raster, check_image, read_scene

log = logging.getLogger(__name__)


class Missing(RarebirdError):
    """The page asked for something that is not there."""


class Album:
    def __init__(self, images: AnyPath, reading: Reading) -> None:
        self.place, self._reading = to_address(images), reading
        self.addresses: list[Address] = []
        self.scenes: list[Scene] = []
        for name, found in each_of("Checking", list(find_images([self.place]).items())):
            try:
                self.scenes.append(read_scene(found.address, name))
                self.addresses.append(found.address)
            except RarebirdError as error:
                if found.is_named:
                    raise
                log.warning("%s", error)
        if not self.scenes:
            raise RarebirdError(f"None of the images in {self.place} can be read.")
        self._by_name = {scene.name: number for number, scene in enumerate(self.scenes)}
        self._by_path = {as_path(each).resolve(): n for n, each in enumerate(self.addresses)}
        self._finder = ImageFinder(ImageIndex(self.addresses))
        self.raster, self.number_of = lru_cache(2**12)(self._raster), cache(self._number_of)

    def __len__(self) -> int:
        return len(self.scenes)

    def check(self, number: int) -> int:
        if not 0 <= number < len(self):
            raise Missing(f"There is no image {number}.")
        return number

    def number_at(self, address: Address | None) -> int | None:
        return self._by_path.get(as_path(address).resolve()) if address else None

    def _number_of(self, name: str | None) -> int | None:
        """Of the image that a label file calls so, by the rules that `learn` follows."""
        if not name or name in self._by_name:
            return self._by_name.get(name or "")
        return self.number_at(self._finder.find(Path("labels"), [name]))

    def _raster(self, number: int) -> Raster:
        name = self.scenes[self.check(number)].name
        return check_image(self.addresses[number], name, self._reading)
