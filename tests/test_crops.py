from dataclasses import replace

import numpy as np
import pytest
import shapely
from helpers import paint, polygon, write_dota, write_image
from rasterio.features import rasterize

from rarebird.core.boxes import to_corners
from rarebird.core.detector import Level
from rarebird.core.tiles import devkit_starts
from rarebird.data import seekable
from rarebird.data.crops import Crops, Sampling
from rarebird.data.remarks import Remark
from rarebird.data.shots import draw_shots
from rarebird.io.labels import read_labels

BOXES = [(70 + 110 * n, 100, 70, 36, n / 2) for n in range(4)]
LEVEL = Level(1, (0,), 0, 0)


@pytest.fixture
def labels(tmp_path):
    write_image(tmp_path / "a.png", paint((800, 200), BOXES))
    return read_labels(write_dota(tmp_path / "a.txt", BOXES))


def is_bright(crop):
    light = crop.pixels.max(axis=2)
    return light > (int(light.max()) + np.median(light[light > 0])) / 2


@pytest.mark.parametrize("tile_stride", [None, 100])
def test_every_object_in_a_crop_is_a_target_or_unknown(labels, tile_stride):
    crops = Crops(draw_shots(labels, complete=True), LEVEL, Sampling(160, tile_stride), seed=0)
    cut = 0
    for crop in (crop for crop in map(crops.__getitem__, range(20)) if len(crop.boxes)):
        boxed = rasterize(map(polygon, crop.boxes), (160, 160)).astype(bool)
        bright = is_bright(crop)
        assert bright[boxed].mean() > 0.85
        near = rasterize([polygon(box).buffer(3) for box in crop.boxes], (160, 160)).astype(bool)
        assert not ((bright & ~near)[::8, ::8] & crop.known).any()
        assert all(
            polygon(b).intersection(polygon((80, 80, 160, 160, 0))).area > 0.7 * b[2] * b[3]
            for b in crop.boxes
        )
        cut += not crop.known.all()
    assert cut > 3


def test_the_devkits_tiles(labels):
    assert devkit_starts(2500, 1024, 824) == [0, 824, 1476]
    assert devkit_starts(1024, 1024, 824) == devkit_starts(600, 1024, 824) == [0]
    crops = Crops(draw_shots(labels), LEVEL, Sampling(256, 200), seed=0)
    assert [centre.tolist() for _, centre in crops.tiles] == [[128, 100], [328, 100]]


def test_ground_that_nobody_searched_is_unknown(labels):
    shots = draw_shots(labels)
    image = replace(shots.images[0], surveyed=np.array([[70, 100, 80, 80, 0.0]]))
    crops = Crops(replace(shots, images=(image,)), LEVEL, Sampling(256, 200), seed=0)
    known = sorted(crops[number].known.sum() * 64 for number in range(2))
    assert known == [0, pytest.approx(80 * 80, rel=0.3)]


@pytest.mark.parametrize("tile_stride", [None, 100])
@pytest.mark.parametrize("is_region", [False, True])
def test_remarked_ground_is_shown_as_background(tmp_path, tile_stride, is_region):
    decoy = (1400, 100, 90, 60, 0.0)
    write_image(tmp_path / "a.png", paint((1600, 200), [BOXES[0], decoy]))
    shots = draw_shots(read_labels(write_dota(tmp_path / "a.txt", BOXES[:1])))
    remark = Remark.rejecting(0, to_corners(np.array([decoy]))[0])
    if is_region:
        remark = Remark(0, shapely.box(1300, 20, 1500, 180), is_region)
    image = replace(shots.images[0], remarks=(remark,), surveyed=np.empty((0, 5)))
    crops = Crops(replace(shots, images=(image,)), LEVEL, Sampling(160, tile_stride), seed=0)
    taught = [crop for crop in map(crops.__getitem__, range(60)) if crop.known.any()]
    assert len(taught) > 6
    on_decoy = np.concatenate([is_bright(crop)[4::8, 4::8][crop.known] for crop in taught])
    assert 0.1 < on_decoy.mean() < 0.5 if is_region else on_decoy.mean() > 0.95


def test_a_remark_on_one_class_leaves_ground_unknown_for_the_others(tmp_path):
    write_image(tmp_path / "a.png", paint((800, 200), BOXES))
    shots = draw_shots(read_labels(write_dota(tmp_path / "a.txt", BOXES, [*"abab"])))
    regions = [Remark(class_id, shapely.box(0, 0, 800, 200), True) for class_id in (0, 1)]
    for remarks, is_known in ((regions[:1], False), (regions, True)):
        image = replace(shots.images[0], remarks=tuple(remarks), surveyed=np.empty((0, 5)))
        crop = Crops(replace(shots, images=(image,)), LEVEL, Sampling(256, 200), seed=0)[0]
        assert crop.known.any() == is_known


def test_a_seekable_copy_gives_the_same_crops(labels, monkeypatch, tmp_path):
    monkeypatch.setattr(seekable, "_LARGE", 0)
    shots = draw_shots(labels)
    copied = seekable.with_seekable_images(shots, tmp_path / "copies")
    assert copied.images[0].raster.source.suffix == ".tif"
    first, second = (Crops(each, LEVEL, Sampling(96, None), 0)[3] for each in (shots, copied))
    assert np.array_equal(first.pixels, second.pixels)
