"""A learned model: its card and weights, and the search that they make possible."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np
from numpy.typing import NDArray

from rarebird.core.address import AnyPath
from rarebird.core.arrays import Floats
from rarebird.core.cache import LearningCache
from rarebird.core.detections import Detections, SkippedImages
from rarebird.core.detector import Detector
from rarebird.core.errors import RarebirdError, require, require_within
from rarebird.core.extras import has_extra
from rarebird.core.polygons import Areas
from rarebird.core.reading import Reading, Values, reading_for
from rarebird.core.runtime import Runtime, can_run_graphs
from rarebird.core.version import __version__
from rarebird.inference.cluster import check_ray, search_on_ray
from rarebird.inference.graph import GraphDetector
from rarebird.inference.images import (
    Images,
    check_areas,
    named_sources,
    pixels_searched,
    prepare,
)
from rarebird.inference.search import Search, Searcher
from rarebird.inference.tiles import search_tiles
from rarebird.io.journal import discard_journal, open_journal
from rarebird.io.layers import check_output, write_detections
from rarebird.io.layers.features import read_areas
from rarebird.io.model_folder import (
    CARD_FILE,
    GRAPH,
    Card,
    Stored,
    damaged,
    read_model,
    write_model,
)
from rarebird.io.output import discard_scratch
from rarebird.io.rasters.raster import Raster

if TYPE_CHECKING:
    from rarebird.recipes.detector import TorchDetector

log = logging.getLogger(__name__)

_LONG_SEARCH = 1e8  # pixels at the working scale: some minutes on a laptop
_GPU_PIXELS = 2**22  # at once; a CPU is fastest on one tile, which stays in its cache


class Model:
    """Get one from `rarebird.learn` or `Model.load`."""

    cache: LearningCache | None = None

    def __init__(self, card: Card, weights: Mapping[str, NDArray[Any]], origin: str = "") -> None:
        self.card = card
        self._weights, self.origin = weights, origin
        self._workers: dict[tuple[str | None, Runtime], tuple[Detector, int]] = {}

    @classmethod
    def load(cls, folder: AnyPath) -> Self:
        return cls(*read_model(Path(folder)), origin=str(folder))

    def save(self, folder: AnyPath) -> None:
        write_model(Path(folder), self.card, self._weights)
        self.origin = str(folder)

    def is_stored_in(self, folder: AnyPath | None) -> bool:
        """Whether that is where it was loaded from, or last saved."""
        if folder is None or not self.origin:
            return False
        ours, theirs = Path(self.origin), Path(folder)
        return ours.exists() and theirs.exists() and ours.samefile(theirs)

    @property
    def stored(self) -> Stored:
        return Stored(self.card, self._weights)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.card.classes)

    def __repr__(self) -> str:
        return f"Model({self.card.recipe}: {', '.join(self.classes)})"

    def __getstate__(self) -> dict[str, Any]:
        """Another process builds its own network, on its own device."""
        return self.__dict__ | {"_workers": {}, "cache": None}

    def detect(
        self,
        images: Images,
        output: AnyPath | None = None,
        *,
        min_score: float | None = None,
        area: AnyPath | None = None,
        layer: str | None = None,
        bands: str | Sequence[str | int] | None = None,
        values: Values | None = None,
        dota: bool = False,
        ray: str | None = None,
        runtime: Runtime = "fastest",
        device: str | None = None,
    ) -> Detections:
        """Search files, folders, links, or one array (height, width, bands).

        See `rarebird.detect`.
        """
        require_within("--min-score", min_score, 0, 1)
        require(runtime in get_args(Runtime), "--runtime", runtime, " or ".join(get_args(Runtime)))
        thresholds = np.array(
            [each.threshold if min_score is None else min_score for each in self.card.classes]
        )
        reading = reading_for(self.card.reading, Reading.asked(bands, values))
        sources, path = named_sources(images), None if output is None else Path(output)
        if path:
            check_output(path, self.classes, list(sources), dota)
        if ray:
            check_ray(images)
        areas = _areas(area, layer, path)
        usable, failures = prepare(sources, reading, self.card.resolution_m)
        _check_any_left(len(usable), failures)
        if areas:
            check_areas(areas, usable)

        is_long = not areas and pixels_searched(usable, self.card.levels) > _LONG_SEARCH
        if is_long and self.card.recipe != "student":
            log.info(
                "This is a long search. If more will follow, `rarebird distill` makes a model that "
                "is many times as fast."
            )
        found, later_failures = self.search(
            usable, thresholds, path, areas=areas, ray=ray, device=device, runtime=runtime
        )
        failures |= later_failures
        _check_any_left(len(found.scenes), failures)

        if path:
            write_detections(found, path, dota)
            discard_scratch(path)
        if failures:  # the journal stays, so that only those images are searched next time
            for reason in failures.values():
                log.warning("%s", reason)
            raise SkippedImages(found, failures)
        if path:
            discard_journal(path)
        return found

    def search(
        self,
        images: Sequence[tuple[Raster, float]],
        thresholds: Floats,
        output: Path | None,
        *,
        areas: Areas | None = None,
        within: Mapping[str, Floats] | None = None,
        ray: str | None = None,
        runtime: Runtime = "fastest",
        device: str | None = None,
    ) -> tuple[Detections, dict[str, str]]:
        """The middle of `detect`, on images that are checked. Its journal goes beside `output`."""
        detector, batch = self._worker("cpu" if ray else device, runtime)
        searcher: Searcher = partial(search_tiles, detector, batch)
        if ray:
            is_on_cpu = device is None and isinstance(detector, GraphDetector)
            setup = partial(self._worker, device, runtime)
            searcher = partial(search_on_ray, ray, setup, device != "cpu" and not is_on_cpu)
        identity = f"{self._digest} {runtime} {can_run_graphs()}" if output else ""
        with open_journal(output) as journal:
            return Search(detector, thresholds, identity, areas, within).run(
                images, searcher, journal
            )

    @cached_property
    def _digest(self) -> str:
        total = hashlib.sha256((__version__ + self.card.model_dump_json()).encode())
        for name in sorted(self._weights):
            total.update(np.ascontiguousarray(self._weights[name]).data)
        return total.hexdigest()

    def _worker(self, device: str | None, runtime: Runtime) -> tuple[Detector, int]:
        """The fastest detector that `runtime` allows, and how many tiles it takes at once."""
        if (device, runtime) not in self._workers:
            self._workers[device, runtime] = self._new_worker(device, runtime)
        return self._workers[device, runtime]

    def _new_worker(self, device: str | None, runtime: Runtime) -> tuple[Detector, int]:
        card = self.card
        may_use_graph = runtime != "torch" and device in (None, "cpu") and can_run_graphs()
        if may_use_graph and GRAPH in self._weights:
            graph = self._weights[GRAPH].tobytes()
            student = GraphDetector(graph, self.classes, card.levels, card.upright)
            return student, student.batch
        detector = self.detector(device)
        detector.cache = self.cache
        if detector.device.type != "cpu":
            return detector, max(1, _GPU_PIXELS // max(level.tile for level in card.levels) ** 2)
        if runtime == "fastest" and has_extra("onnx"):
            detector.hasten()
        return detector, 1

    def detector(self, device_name: str | None = None) -> TorchDetector:
        """A new copy of the network itself, in PyTorch, on a device."""
        # Only now, so that bad input is refused without waiting for torch.
        from rarebird.models.device import choose_device
        from rarebird.recipes.fomc.detector import FomcDetector
        from rarebird.recipes.quick.detector import QuickDetector
        from rarebird.recipes.student.detector import StudentDetector

        device, card = choose_device(device_name), self.card
        kinds: dict[str, type[TorchDetector]]
        kinds = {"quick": QuickDetector, "fomc": FomcDetector, "student": StudentDetector}
        weights = {name: array for name, array in self._weights.items() if name != GRAPH}
        try:
            detector = kinds[card.recipe].restore(
                card.settings, weights, self.classes, card.levels, card.upright
            )
        except (ValueError, KeyError, RuntimeError) as error:
            raise damaged(self.origin, f"{CARD_FILE} does not fit the weights") from error
        return detector.to(device)


def _areas(area: AnyPath | None, layer: str | None, output: Path | None) -> Areas | None:
    if area is None:
        require(layer is None, "--layer", layer, "given with --area")
        return None
    if output and output.resolve() == Path(area).resolve() and output.suffix.lower() != ".gpkg":
        raise RarebirdError(f"This would replace {area}, which holds the area. Change -o.")
    return read_areas(Path(area), layer)


def _check_any_left(count: int, failures: Mapping[str, str]) -> None:
    if not count:
        others = f" None of the {len(failures)} images can be searched." * (len(failures) > 1)
        raise RarebirdError(next(iter(failures.values())) + others)
