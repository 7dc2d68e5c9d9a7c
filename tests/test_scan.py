"""Tiling and seams, with a detector that boxes exactly the bright pixels it is shown."""

from dataclasses import dataclass
from math import pi

import numpy as np
import pytest
import rasterio.features
import shapely
from helpers import assert_same_objects, paint, polygon, write_image

from rarebird.core.boxes import from_corners
from rarebird.core.detections import Detections
from rarebird.core.detector import Level
from rarebird.inference.scan import scan
from rarebird.io.raster import open_raster


@dataclass
class BrightBlobs:
    levels: tuple = (Level(scale=1, class_ids=(0,), tile=448, overlap=84),)
    upright: bool = False
    classes = ("blob",)
    multiple = 14
    tiles_seen = 0

    def predict(self, tiles, level, min_score):
        self.tiles_seen += len(tiles)
        fit = shapely.envelope if self.upright else shapely.oriented_envelope
        corners, tile_ids = [], []
        for tile_id, tile in enumerate(tiles):
            bright = (tile[..., 0] > 150).astype(np.uint8)
            for blob, _ in rasterio.features.shapes(bright, mask=bright, connectivity=8):
                corners.append(fit(shapely.geometry.shape(blob)).exterior.coords[:4])
                tile_ids.append(tile_id)
        boxes, ids = from_corners(np.reshape(corners, (-1, 4, 2))), np.array(tile_ids, dtype=int)
        return Detections(boxes, np.full(len(ids), 0.9), 0 * ids, ids, self.classes)


def search(source, detector=None, threshold=0.5, **options):
    with open_raster(source) as raster:
        return scan(detector or BrightBlobs(), raster, np.array([threshold]), **options).boxes


# Tiles of a 1,176 px scene start at 0, 364 and 728, so the seams are at 406 and 770.
@pytest.mark.parametrize(
    "box",
    [
        pytest.param((406, 200, 60, 30, 0.4), id="on a seam"),
        pytest.param((448, 200, 60, 30, 0.4), id="on a tile's side"),
        pytest.param((406, 406, 60, 30, 1), id="on a four-tile corner"),
        pytest.param((1150, 1158, 46, 30, 0), id="in the last tile"),
        pytest.param((406, 200, 200, 40, 0), id="longer than the overlap"),
        pytest.param((406, 406, 300, 40, pi / 4), id="long, across a corner"),
        pytest.param((406, 590, 900, 40, pi / 2), id="long, along a seam"),
        pytest.param((590, 590, 1000, 60, 0.6), id="longer than a tile"),
        pytest.param((590, 590, 600, 600, 0), id="wider than a tile"),
    ],
)
@pytest.mark.parametrize("batch", [1, 4])
def test_one_whole_box(box, batch):
    assert_same_objects(search(paint((1176, 1176), [box]), batch=batch), [box], 0.9)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("scale", [1, 1.37])
def test_scattered_objects_get_one_box_each(seed, scale):
    rng, boxes = np.random.default_rng(seed), []
    for _ in range(60):
        box = (
            *rng.uniform(130, 970, 2),
            rng.uniform(50, 220),
            rng.uniform(20, 50),
            rng.uniform(0, pi),
        )
        if all(polygon(box).distance(polygon(other)) > 6 for other in boxes):
            boxes.append(box)
    detector = BrightBlobs((Level(scale, (0,), 448, 84),))
    assert_same_objects(search(paint((1100, 1100), boxes), detector), boxes, 0.75)


def test_ships_moored_side_by_side_across_a_seam_stay_apart():
    boxes = [(406 - 11 * n, 200 + 11 * n, 220, 10, pi / 4) for n in range(-2, 3)]
    assert_same_objects(search(paint((1176, 448), boxes)), boxes, 0.7)


def test_joined_upright_boxes_stay_upright():
    slanted = (406, 200, 300, 40, 0.5)
    (box,) = search(paint((1176, 448), [slanted]), BrightBlobs(upright=True))
    assert polygon(box).bounds == pytest.approx(polygon(slanted).bounds, abs=1.5)
    assert box[4] == 0


def test_2500_cars_in_a_tile():
    cars = [(x, y, 5, 3, 0) for x in range(20, 420, 8) for y in range(20, 420, 8)]
    assert len(search(paint((448, 448), cars))) == 2500


def test_the_threshold_and_the_zoom_apply():
    box = (300, 200, 200, 80, 0.3)
    assert len(search(paint((900, 700), [box]), threshold=0.95)) == 0
    detector = BrightBlobs()
    assert_same_objects(search(paint((900, 700), [box]), detector, zoom=0.25), [box], 0.85)
    assert detector.tiles_seen == 1


def test_blank_tiles_are_skipped_and_their_neighbours_searched(tmp_path):
    box = (900, 200, 60, 30, 0)
    pixels = paint((1176, 448), [box])
    pixels[:, :860] = 255
    detector = BrightBlobs()
    found = search(write_image(tmp_path / "a.tif", pixels, nodata=255), detector)
    assert_same_objects(found, [box], 0.9)
    assert detector.tiles_seen == 1
