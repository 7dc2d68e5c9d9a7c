"""Merging, writing, reading and scoring 100,000 boxes, and ten times as many on more ground."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from measure import machine

from rarebird.core.boxes import bounds, canonical, upright_corners
from rarebird.core.detections import Detections
from rarebird.core.location import Grid
from rarebird.core.overlap import neighbours, suppress
from rarebird.core.scene import Scene
from rarebird.core.tiles import TileGrid, cover
from rarebird.evaluation.scores import score
from rarebird.inference.seams import merge_seams
from rarebird.io.labels import read_detections
from rarebird.io.layers import write_detections

COUNTS, SPACING, TILE, OVERLAP = (100_000, 1_000_000), 40, 1008, 84


def car_park(count: int) -> tuple[Detections, Detections, TileGrid]:
    """The truth; each car as every tile that touches it saw it; and those tiles."""
    rng, across = np.random.default_rng(0), int(np.ceil(np.sqrt(count)))
    centres = (np.stack(np.divmod(np.arange(count), across), axis=1) + 0.5) * SPACING
    boxes = canonical(np.c_[centres, np.tile((24, 10), (count, 1)), rng.uniform(0, 3, count)])
    scene = Scene("a.tif", *[across * SPACING] * 2, Grid((0.3, 0, 5e5, 0, -0.3, 5e6), "EPSG:32631"))
    zeros = np.zeros(count, dtype=int)
    truth = Detections(boxes, rng.uniform(0.5, 1, count), zeros, zeros, ("car",), (scene,))
    grid = cover(scene.width, scene.height, TILE, OVERLAP, 14)
    cars, tiles = neighbours(upright_corners(bounds(truth.corners)), upright_corners(grid.windows))
    jitter = rng.normal(0, 0.4, (len(cars), 5)) * (1, 1, 1, 1, 0.02)
    return truth, replace(truth[cars], boxes=boxes[cars] + jitter, scene_ids=tiles), grid


def merge(seen: Detections, grid: TileGrid) -> Detections:
    found = merge_seams(seen, grid, OVERLAP, upright=False)
    found = found[suppress(found.boxes, found.scores, found.class_ids, 0.2)]
    return replace(found, scene_ids=0 * found.scene_ids)


def measure(count: int, folder: Path) -> dict[str, float]:
    seconds = {}

    def timed(name: str, work: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = work()
        seconds[name] = time.perf_counter() - start
        return result

    truth, seen, grid = car_park(count)
    found = timed("merge", partial(merge, seen, grid))
    assert len(found) == count
    for suffix in ("csv", "gpkg", "geojson"):
        path = folder / f"{count}.{suffix}"
        timed(f"write {suffix}", partial(write_detections, found, path))
        back = timed(f"read {suffix}", partial(read_detections, path))
        assert len(back) == count
        path.unlink()
    assert timed("score", partial(score, truth.to_labels(), back)).classes["car"].recall == 1
    return seconds | {"all": sum(seconds.values())}


def main() -> None:
    with TemporaryDirectory() as scratch:
        few, many = (measure(count, Path(scratch)) for count in COUNTS)
    for name in few:
        print(f"{name:14} {few[name]:6.2f} s {many[name]:7.2f} s {many[name] / few[name]:5.1f}×")
    print(machine())


if __name__ == "__main__":
    main()
