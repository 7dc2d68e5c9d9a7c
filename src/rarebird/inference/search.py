"""A search of images of any size: plan the tiles, have them searched, and merge what was found."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rarebird.core.arrays import Floats, Indices
from rarebird.core.boxes import upright_corners
from rarebird.core.detections import Detections
from rarebird.core.detector import Detector
from rarebird.core.errors import RarebirdError
from rarebird.core.overlap import duplicate_iou, neighbours, suppress
from rarebird.core.polygons import Areas
from rarebird.core.progress import progress
from rarebird.core.tiles import TileGrid, cover
from rarebird.inference.seams import CREDIBLE_SHARE, merge_seams
from rarebird.inference.tiles import FIND_COLUMNS, Outcome, Pass, Tile
from rarebird.io.journal import Journal
from rarebird.io.rasters.raster import Raster

log = logging.getLogger(__name__)

Searcher = Callable[[Iterable[Tile]], Iterator[Outcome]]
Wanted = dict[Pass, Indices]
"""The numbers of the tiles to search."""


@dataclass(frozen=True, eq=False)
class Search:
    detector: Detector
    thresholds: Floats
    identity: str = ""
    """Of the detector, so that a journal of another's finds is not resumed."""
    areas: Areas | None = None
    within: Mapping[str, Floats] | None = None
    """In place of areas: for each image, envelopes (N, 4) that the tiles must meet."""

    def run(
        self, images: Sequence[tuple[Raster, float]], searcher: Searcher, journal: Journal
    ) -> tuple[Detections, dict[str, str]]:
        """What reaches its class's threshold, best first; and why each image failed that did.

        Each image comes with the zoom that brings it to the resolution that was learned.
        """
        passes = [self._passes(raster, zoom) for raster, zoom in images]
        wanted = {this: self._first_tiles(this) for its in passes for this in its}
        failures = self._search(wanted, searcher, journal)
        merged = {this: self._merge(this, wanted[this], journal) for this in wanted}
        while more := self._further_tiles(wanted, merged):
            failures |= self._search(more, searcher, journal)
            wanted |= {this: np.union1d(wanted[this], more[this]) for this in more}
            merged |= {this: self._merge(this, wanted[this], journal) for this in more}

        passes = [its for its in passes if its[0].raster.scene.name not in failures]
        parts = [Detections.empty(self.detector.classes)]
        for scene_id, its in enumerate(passes):
            found = Detections.join([merged.pop(this) for this in its])
            max_iou = duplicate_iou(self.detector.upright)
            found = found[suppress(found.boxes, found.scores, found.class_ids, max_iou)]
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

    def _search(self, wanted: Wanted, searcher: Searcher, journal: Journal) -> dict[str, str]:
        left = {this: np.setdiff1d(wanted[this], journal.done(this.key)) for this in wanted}
        count, total = sum(map(len, left.values())), sum(map(len, wanted.values()))
        if count < total:
            log.info("Resuming: %d of %d tiles were already searched.", total - count, total)

        names, failures = {this.key: this.raster.scene.name for this in wanted}, {}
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

    def _first_tiles(self, this: Pass) -> Indices:
        windows = self._grid(this).windows
        if self.within:
            wanted = upright_corners(self.within[this.raster.scene.name]) * this.scale
            return np.unique(neighbours(wanted, upright_corners(windows))[1])
        if self.areas is None:
            return np.arange(len(windows))
        inside = windows.clip(0, this.raster.size(this.scale) * 2) / this.scale
        return np.unique(self.areas.meeting(this.raster.scene, upright_corners(inside))[0])

    def _further_tiles(self, wanted: Wanted, merged: Mapping[Pass, Detections]) -> Wanted:
        """Those that finds in the areas reach into, so that a long object is seen whole."""
        more = {}
        for this, numbers in wanted.items():
            if self.areas and len(merged[this]):
                corners = merged[this].corners
                touching = corners[self.areas.meeting(this.raster.scene, corners)[0]] * this.scale
                reached = neighbours(touching, upright_corners(self._grid(this).windows))[1]
                more[this] = np.setdiff1d(reached, numbers)
        return {this: numbers for this, numbers in more.items() if len(numbers)}

    def _tiles(self, this: Pass, numbers: Indices) -> Iterator[Tile]:
        windows = self._grid(this).windows.astype(int)
        return (Tile(this, number, tuple(windows[number].tolist())) for number in numbers.tolist())

    def _merge(self, this: Pass, numbers: Indices, journal: Journal) -> Detections:
        """The whole boxes that reach their thresholds, in the scene's pixels."""
        wanted = set(numbers.tolist())  # the journal may be of a wider area
        tiles = {n: finds for n, finds in journal.finds(this.key) if n in wanted}
        rows = np.concatenate([[], *tiles.values()]).reshape(-1, FIND_COLUMNS)
        counts = np.array([len(finds) // FIND_COLUMNS for finds in tiles.values()], dtype=np.intp)
        tile_ids, class_ids = np.array(list(tiles), dtype=np.intp), rows[:, 6].astype(np.intp)
        seen = Detections(
            rows[:, :5], rows[:, 5], class_ids, tile_ids.repeat(counts), self.detector.classes
        )
        found = merge_seams(seen, self._grid(this), this.level.overlap, self.detector.upright)
        found = found[found.scores >= self.thresholds[found.class_ids]]
        return replace(found, boxes=found.boxes / (*[this.scale] * 4, 1))
