"""Tiling and seams."""

from math import pi

import numpy as np
import pytest
from helpers import (
    BlobModel,
    BrightBlobs,
    assert_same_objects,
    detections,
    paint,
    polygon,
    write_image,
)
from rasterio import Affine

from rarebird.core.detections import Detections
from rarebird.core.detector import Level


def search(source, detector=None, threshold=None, **options):
    return BlobModel(detector, **options).detect(source, min_score=threshold).boxes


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


def test_the_threshold_and_the_resolution_apply(tmp_path):
    box = (300, 200, 200, 80, 0.3)
    assert len(search(paint((900, 700), [box]), threshold=0.95)) == 0
    detector = BrightBlobs()
    fine = Affine(0.075, 0, 500_000, 0, -0.075, 5_000_000)
    scene = write_image(tmp_path / "a.tif", paint((900, 700), [box]), "EPSG:32631", fine)
    assert_same_objects(search(scene, detector, resolution_m=0.3), [box], 0.85)
    assert detector.tiles_seen == 1


def test_blank_tiles_are_skipped_and_their_neighbours_searched(tmp_path):
    box = (900, 200, 60, 30, 0)
    pixels = paint((1176, 448), [box])
    pixels[:, :860] = 255
    detector = BrightBlobs()
    found = search(write_image(tmp_path / "a.tif", pixels, nodata=255), detector)
    assert_same_objects(found, [box], 0.9)
    assert detector.tiles_seen == 1


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(
    ("dtype", "fill"), [("uint8", 0), ("uint16", 0), ("int16", -9999), ("float32", np.nan)]
)
def test_nothing_is_found_in_a_diagonal_collar(tmp_path, dtype, fill, declared):
    class Everywhere(BrightBlobs):
        def predict(self, tiles, level, min_score):
            found = super().predict(tiles, level, min_score)
            spots = [(x, y, 9, 9, 0) for x in range(20, 448, 80) for y in range(20, 448, 80)]
            return Detections.join([found, detections(spots, [], self.classes)])

    beside = (760, 700, 60, 30, pi / 4)
    pixels = paint((1540, 1540), [beside]).astype(dtype)
    pixels[np.tri(1540, dtype=bool)] = fill
    options = {"nodata": fill} if declared else {}
    detector = Everywhere()
    found = search(write_image(tmp_path / "a.tif", pixels, "EPSG:32631", **options), detector)
    assert (found[:, 0] > found[:, 1]).all()
    assert_same_objects(found[found[:, 2] > 20], [beside], 0.9)
    assert detector.tiles_seen == 13  # of 16
