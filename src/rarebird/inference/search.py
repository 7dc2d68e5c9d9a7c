"""A search of images of any size: plan the tiles, have them searched, and merge what was found."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rarebird.core.arrays import Floats, Indices
from rarebird.core.boxes import upright_corners
from rarebird.core.detections import Detections
from rarebird.core.detector import Detector
from rarebird.core.errors import RarebirdError
from rarebird.core.overlap import UPRIGHT_DUPLICATE_IOU, suppress
from rarebird.core.polygons import Areas
from rarebird.core.progress import progress
from rarebird.core.tiles import TileGrid, cover
from rarebird.inference.seams import CREDIBLE_SHARE, merge_seams
from rarebird.inference.tiles import FIND_COLUMNS, Outcome, Pass, Tile
from rarebird.io.journal import Journal
from rarebird.io.rasters.raster import Raster

log = logging.getLogger(__name__)

Searcher = Callable[[Iterable[Tile]], Iterator[Outcome]]

_DUPLICATE_IOU = 0.2
_AREA_MARGIN = 0.25  # of a tile, so that an object on an area's border is seen whole


@dataclass(frozen=True, eq=False)
class Search:
    detector: Detector
    thresholds: Floats
    identity: str = ""
    """Of the detector, so that a journal of another's finds is not resumed."""
    areas: Areas | None = None

    def run(
        self, images: Sequence[tuple[Raster, float]], searcher: Searcher, journal: Journal
    ) -> tuple[Detections, dict[str, str]]:
        """What reaches its class's threshold, best first; and why each image failed that did.

        Each image comes with the zoom that brings it to the resolution that was learned.
        """
        passes = [self._passes(raster, zoom) for raster, zoom in images]
        failures = self._search([each for its in passes for each in its], searcher, journal)
        passes = [its for its in passes if its[0].raster.scene.name not in failures]
        parts = [Detections.empty(self.detector.classes)]
        for scene_id, its_passes in enumerate(passes):
            found = self._merge(its_passes, journal)
            parts.append(replace(found, scene_ids=np.full(len(found), scene_id)))
        scenes = tuple(its[0].raster.scene for its in passes)
        found = replace(Detections.join(parts), scenes=scenes, areas=self.areas)
        return (found[np.unique(found.in_areas()[0])] if self.areas else found), failures

    def _passes(self, raster: Raster, zoom: float) -> list[Pass]:
        # Merging sees weaker finds too, so that a box does not depend on the threshold.
        floors, passes = self.thresholds * CREDIBLE_SHARE, []
        for level in self.detector.levels:
            about = self.identity, floors.tolist(), level, zoom
            about_image = raster.fingerprint, raster.scene.name, raster.survey.rendering
            key = hashlib.sha256(repr((about, about_image)).encode()).hexdigest()[:32]
            passes.append(Pass(key, raster, level, level.scale * zoom, floors))
        return passes

    def _search(self, passes: list[Pass], searcher: Searcher, journal: Journal) -> dict[str, str]:
        left, total = {}, 0
        for this in passes:
            wanted = self._wanted(this)
            left[this], total = (
                np.setdiff1d(wanted, list(journal.done(this.key))),
                total + len(wanted),
            )
        count = sum(map(len, left.values()))
        if count < total:
            log.info("Resuming: %d of %d tiles were already searched.", total - count, total)

        names, failures = {this.key: this.raster.scene.name for this in passes}, {}
        tiles = (tile for this, numbers in left.items() for tile in self._tiles(this, numbers))
        with progress("Searching", count) as advance:
            for key, number, finds in searcher(tiles) if count else ():
                if isinstance(finds, RarebirdError):
                    failures[names[key]] = str(finds)
                else:
                    journal.add(key, number, finds)
                advance(1)
        journal.save()
        return failures

    def _grid(self, this: Pass) -> TileGrid:
        size, level = this.raster.size(this.scale), this.level
        return cover(*size, level.tile, level.overlap, self.detector.multiple)

    def _wanted(self, this: Pass) -> Indices:
        windows = self._grid(this).windows
        if self.areas is None:
            return np.arange(len(windows))
        grown = windows + np.multiply((-1, -1, 1, 1), _AREA_MARGIN * this.level.tile)
        inside = grown.clip(0, this.raster.size(this.scale) * 2) / this.scale
        return np.unique(self.areas.meeting(this.raster.scene, upright_corners(inside))[0])

    def _tiles(self, this: Pass, numbers: Indices) -> Iterator[Tile]:
        windows = self._grid(this).windows.astype(int)
        return (Tile(this, number, tuple(windows[number].tolist())) for number in numbers.tolist())

    def _merge(self, passes: Sequence[Pass], journal: Journal) -> Detections:
        parts = []
        for this in passes:
            wanted = set(self._wanted(this).tolist())  # the journal may be of a wider area
            tiles = {n: finds for n, finds in journal.finds(this.key) if n in wanted}
            rows = np.concatenate([[], *tiles.values()]).reshape(-1, FIND_COLUMNS)
            counts = [len(finds) // FIND_COLUMNS for finds in tiles.values()]
            tile_ids = np.array(list(tiles), dtype=np.intp).repeat(np.array(counts, dtype=np.intp))
            seen = Detections(
                rows[:, :5], rows[:, 5], rows[:, 6].astype(np.intp), tile_ids, self.detector.classes
            )
            found = merge_seams(seen, self._grid(this), this.level.overlap, self.detector.upright)
            parts.append(replace(found, boxes=found.boxes / (*[this.scale] * 4, 1)))
        found = Detections.join(parts)
        found = found[found.scores >= self.thresholds[found.class_ids]]
        max_iou = UPRIGHT_DUPLICATE_IOU if self.detector.upright else _DUPLICATE_IOU
        return found[suppress(found.boxes, found.scores, found.class_ids, max_iou)]
