"""A learned model: its card and weights, and the search that they make possible."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from rarebird.core.detections import Detections
from rarebird.core.errors import RarebirdError
from rarebird.core.progress import each_of, progress
from rarebird.core.scene import Scene
from rarebird.inference.scan import scan
from rarebird.io.images import find_images
from rarebird.io.layers import check_output, write_detections
from rarebird.io.model_folder import CARD_FILE, Card, Stored, damaged, read_model, write_model
from rarebird.io.raster import ImageSource, check_image, open_raster

if TYPE_CHECKING:
    from rarebird.recipes.detector import TorchDetector

log = logging.getLogger(__name__)

AnyPath = str | PathLike[str]
Images = AnyPath | Sequence[AnyPath] | NDArray[Any]

_GPU_PIXELS = 2**22  # at once; a CPU is fastest on one tile, which stays in its cache
_MAX_ZOOM = 8.0


class Model:
    """Get one from `rarebird.learn` or `Model.load`."""

    def __init__(self, card: Card, weights: Mapping[str, NDArray[Any]], origin: str = "") -> None:
        self.card = card
        self._weights, self._origin = weights, origin
        self._detectors: dict[str, TorchDetector] = {}

    @classmethod
    def load(cls, folder: AnyPath) -> Self:
        return cls(*read_model(Path(folder)), origin=str(folder))

    def save(self, folder: AnyPath) -> None:
        write_model(Path(folder), self.card, self._weights)

    @property
    def stored(self) -> Stored:
        return Stored(self.card, self._weights)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.card.classes)

    def __repr__(self) -> str:
        return f"Model({self.card.recipe}: {', '.join(self.classes)})"

    def detect(
        self,
        images: Images,
        output: AnyPath | None = None,
        *,
        min_score: float | None = None,
        dota: bool = False,
        device: str | None = None,
    ) -> Detections:
        """Search files, folders, or one array (height, width, bands). See `rarebird.detect`."""
        if min_score is not None and not 0 <= min_score <= 1:
            raise RarebirdError(f"--min-score must be from 0 to 1, not {min_score}.")
        thresholds = np.array(
            [each.threshold if min_score is None else min_score for each in self.card.classes]
        )
        sources = _named_sources(images)
        if output is not None:
            check_output(Path(output), self.classes, list(sources), dota)
        scenes = [check_image(sources[name], name) for name in each_of("Checking", list(sources))]
        zooms = self._zooms(scenes)
        detector = self.detector(device)
        tile = max(level.tile for level in detector.levels)
        batch = 1 if detector.device.type == "cpu" else max(1, _GPU_PIXELS // tile**2)

        parts = []
        with progress("Searching", sum(scene.width * scene.height for scene in scenes)) as advance:
            for scene_id, (source, zoom) in enumerate(zip(sources.values(), zooms, strict=True)):
                with open_raster(source) as raster:
                    part = scan(
                        detector, raster, thresholds, zoom=zoom, batch=batch, advance=advance
                    )
                parts.append(replace(part, scene_ids=part.scene_ids + scene_id))
        found = replace(Detections.join(parts), scenes=tuple(scenes))
        if output is not None:
            write_detections(found, Path(output), dota)
        return found

    def _zooms(self, scenes: Sequence[Scene]) -> list[float]:
        learned = self.card.resolution_m
        zooms = [scene.zoom_to(learned) for scene in scenes]
        for scene, zoom in zip(scenes, zooms, strict=True):
            if zoom > _MAX_ZOOM:
                raise RarebirdError(
                    f"{scene.name} has {scene.resolution:.3g} m a pixel, too coarse for a model "
                    f"learned at {learned:.3g} m. Learn on images of that resolution."
                )
        if any((scene.resolution is None) != (learned is None) for scene in scenes):
            unknown = "The model" if learned is None else "An image"
            log.info("%s has no ground resolution, so pixels are taken as they are.", unknown)
        if any(abs(zoom - 1) > 0.1 for zoom in zooms):
            log.info("Resampling to the %.3g m a pixel that the model learned at.", learned)
        return zooms

    def detector(self, device_name: str | None = None) -> TorchDetector:
        """The network itself, on a device."""
        # Only now, so that bad input is refused without waiting for torch.
        from rarebird.models.device import choose_device
        from rarebird.recipes.fomc.detector import FomcDetector
        from rarebird.recipes.quick.detector import QuickDetector

        device, card = choose_device(device_name), self.card
        kind = FomcDetector if card.recipe == "fomc" else QuickDetector
        if str(device) not in self._detectors:
            try:
                detector = kind.restore(
                    card.settings, self._weights, self.classes, card.levels, card.upright
                )
            except (ValueError, KeyError, RuntimeError) as error:
                raise damaged(self._origin, f"{CARD_FILE} does not fit the weights") from error
            self._detectors[str(device)] = detector.to(device)
        return self._detectors[str(device)]


def _named_sources(images: Images) -> Mapping[str, ImageSource]:
    if isinstance(images, np.ndarray):
        return {"array": images}
    paths = (
        list(images) if isinstance(images, Iterable) and not isinstance(images, str) else [images]
    )
    if not all(isinstance(path, str | PathLike) for path in paths):
        raise RarebirdError("Give paths of images or folders, or one numpy array.")
    if not paths:
        raise RarebirdError("There is no image to search. Give an image or a folder of them.")
    return find_images(map(Path, paths))
