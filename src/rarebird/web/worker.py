"""Learning and searching, as the command line does them. This runs in a process of its own."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rarebird import api
from rarebird.core.address import Address, Url
from rarebird.core.arrays import Floats
from rarebird.core.cache import LearningCache
from rarebird.core.detections import Detections
from rarebird.core.errors import RarebirdError
from rarebird.core.progress import watcher
from rarebird.core.reading import Reading, reading_for
from rarebird.inference.images import prepare
from rarebird.io.journal import discard_journal
from rarebird.io.rasters.raster import Raster
from rarebird.model import Model

log = logging.getLogger(__name__)

LEAST_SHARE = 0.5
"""Of a class's threshold: weaker finds are not kept."""

_FIRST_SIDE, _GROWTH = 1000, 2  # pixels at the working scale


@dataclass(eq=False)
class Worker:
    labels: Path
    images: Path | Url
    output: Path
    """The folder that each new model goes to."""
    options: dict[str, Any]
    """`learn`'s."""
    cache: LearningCache = field(default_factory=LearningCache)
    _model: Model | None = None

    def learn(self, tell: Callable[..., None], afresh: bool) -> None:
        if afresh:
            self.cache.lesson = None
        images = self.images.text if isinstance(self.images, Url) else self.images
        self._model = api.learn(
            self.labels, self.output, images=images, cache=self.cache, **self.options
        )
        discard_journal(self.output)
        tell("learned", self._model.card)

    def detect(
        self,
        tell: Callable[..., None],
        folder: Path,
        images: list[tuple[int, str, Address]],
        view: Floats | None,
    ) -> None:
        """The view, in the first of the images; then ever more round it; then the others."""
        model = self._model = self._model or Model.load(folder)
        model.cache, watch = self.cache, watcher.get()
        assert watch
        for done, (number, name, address) in enumerate(images):

            def advance(share: float, done: int = done) -> None:
                watch("Searching", (done + share) / len(images))

            try:
                for found, is_whole in self._search(model, name, address, view, advance):
                    tell("found", number, found, is_whole)
            except RarebirdError as error:  # as in `detect`, the other images go on
                log.warning("%s", error)
            view = None

    def _search(
        self,
        model: Model,
        name: str,
        address: Address,
        view: Floats | None,
        advance: Callable[[float], None],
    ) -> Iterator[tuple[Detections, bool]]:
        """The journal spares each window the tiles of the one before, and of earlier searches."""
        card, asked = model.card, Reading.asked(self.options["bands"], self.options["values"])
        reading = reading_for(card.reading, asked)
        ((raster, zoom),), _ = prepare({name: (address, True)}, reading, card.resolution_m)
        floors = LEAST_SHARE * np.array([each.threshold for each in card.classes])
        before = share = 0.0
        watcher.set(lambda _, part: advance(before + part * (share - before)))
        for window, share in _widening(raster, view, zoom * max(v.scale for v in card.levels)):
            how = {"within": {name: window[None]}, "device": self.options["device"]}
            found, failures = model.search([(raster, zoom)], floors, self.output, **how)
            for reason in failures.values():
                raise RarebirdError(reason)
            yield found, share == 1
            before = share


def _widening(raster: Raster, view: Floats | None, scale: float) -> Iterator[tuple[Floats, float]]:
    """Windows round the middle of the view, until one holds the image, with their shares of it."""
    size = np.array(raster.size(1), dtype=float)
    low, high = (0 * size, size) if view is None else view.reshape(2, 2).clip(0, size)
    middle, half = (low + high) / 2, np.clip((high - low) / 2, 1, _FIRST_SIDE / scale)
    share = 0.0
    while share < 1:
        window = np.array([middle - half, middle + half]).clip(0, size)
        share = float(np.prod((window[1] - window[0]) / size))
        yield window.ravel(), share
        half = np.maximum(half * _GROWTH, _FIRST_SIDE / scale / 2)
