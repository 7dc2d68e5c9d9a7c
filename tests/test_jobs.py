"""Long searches: reading ahead, areas, bad images, and being killed."""

import csv
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import shapely
from helpers import (
    BlobModel,
    BrightBlobs,
    assert_same_objects,
    on_map,
    paint,
    write_image,
    write_layer,
)
from pyproj import Transformer

from rarebird import RarebirdError, SkippedImages
from rarebird.io.rasters.raster import Reader

BOXES = [(x, y, 120, 30, x + y) for x in range(100, 1500, 190) for y in range(100, 1500, 190)]
JOB = """
import sys
from helpers import BlobModel, BrightBlobs
print(flush=True)
BlobModel(BrightBlobs(seconds_a_tile=0.02)).detect(*sys.argv[1:])
"""


@pytest.fixture(scope="module")
def pixels():
    return paint((1540, 1540), BOXES)  # 16 tiles


@pytest.fixture
def scene(tmp_path, pixels):
    return write_image(
        tmp_path / "images/scene.tif", pixels, "EPSG:32631", tiled=True, compress="deflate"
    )


class StopsEarly(BrightBlobs):
    def predict(self, *arguments):
        if self.tiles_seen == 10:
            raise KeyboardInterrupt
        return super().predict(*arguments)


def test_tiles_are_read_while_others_are_searched_but_only_a_few_ahead(scene, monkeypatch):
    reads, read, ahead = threading.Semaphore(0), Reader.read, []

    def counted(self, left, top, right, *rest):
        if right - left > 1:
            ahead.append(len(ahead) - detector.tiles_seen)
            reads.release()
        return read(self, left, top, right, *rest)

    class Waits(BrightBlobs):
        def predict(self, *arguments):
            for _ in range(2 if self.tiles_seen == 0 else int(self.tiles_seen < 15)):
                assert reads.acquire(timeout=30)  # the next tile, which nobody else would read
            return super().predict(*arguments)

    monkeypatch.setattr(Reader, "read", counted)
    detector = Waits()
    assert len(BlobModel(detector).detect(scene)) == len(BOXES)
    assert max(ahead) <= 3


@pytest.mark.parametrize("change", [None, "image", "model", "threshold", "damaged journal"])
def test_only_the_same_job_resumes(scene, tmp_path, pixels, change):
    with pytest.raises(KeyboardInterrupt):
        BlobModel(StopsEarly()).detect(scene, tmp_path / "a.csv")
    if change == "image":
        write_image(scene, pixels[::-1], "EPSG:32631")
    if change == "damaged journal":
        (tmp_path / ".a.csv.progress").write_text("?" * 5000)
    model = BlobModel(seed=int(change == "model"))
    found = model.detect(
        scene, tmp_path / "a.csv", min_score=0.1 if change == "threshold" else None
    )
    assert model.blobs.tiles_seen == (16 if change else 6)
    assert np.array_equal(found.boxes, BlobModel().detect(scene).boxes)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a.csv", "images"]


def test_killed_at_20_random_moments_a_job_ends_as_an_unbroken_one(scene, tmp_path):
    def run(output, seconds=None):
        command = [sys.executable, "-c", JOB, scene.parent, output]
        with subprocess.Popen(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE) as job:
            job.stdout.readline()
            start = time.monotonic()
            try:
                assert job.wait(seconds) == 0
            except subprocess.TimeoutExpired:
                job.kill()
                return None
        return time.monotonic() - start

    os.link(scene, scene.with_name("second.tif"))
    whole = run(tmp_path / "unbroken.geojson")
    expected, output = (tmp_path / "unbroken.geojson").read_bytes(), tmp_path / "out/a.geojson"
    rng, kills = np.random.default_rng(0), 0
    while kills < 20:
        kills += run(output, rng.uniform(0, whole)) is None
        assert not output.exists() or output.read_bytes() == expected
    run(output)
    assert output.read_bytes() == expected
    assert list(output.parent.iterdir()) == [output]


@pytest.mark.parametrize("damage", ["cut off", "in the middle"])
def test_one_bad_image_in_a_folder_is_reported_and_the_rest_are_finished(
    scene, tmp_path, shell, monkeypatch, damage
):
    data, bad = scene.read_bytes(), scene.with_name("bad.tif")
    middle = len(data) // 2
    bad.write_bytes(data[:middle] + (bytes(2**18) + data[middle + 2**18 :]) * (damage != "cut off"))
    with pytest.raises(SkippedImages) as caught:
        BlobModel().detect(scene.parent)
    assert (list(caught.value.reasons), len(caught.value.detections)) == (["bad.tif"], len(BOXES))

    monkeypatch.setattr("rarebird.model.Model.load", lambda _: BlobModel())
    status, out, err = shell("detect", "model", scene.parent, "-o", tmp_path / "a.csv")
    assert (status, out.split()[-1]) == (3, str(len(BOXES)))
    assert f"Can't read the image {bad}" in err
    assert (tmp_path / "a.csv").read_text().count("\nscene.tif,") == len(BOXES)
    assert "bad.tif" not in (tmp_path / "a.csv").read_text()

    bad.write_bytes(data)
    assert len((model := BlobModel()).detect(scene.parent, tmp_path / "a.csv")) == 2 * len(BOXES)
    assert model.blobs.tiles_seen == 16


def test_a_job_that_fails_before_its_first_tile_leaves_nothing(scene, tmp_path):
    model = BlobModel(StopsEarly())
    model.blobs.tiles_seen = 10
    with pytest.raises(KeyboardInterrupt):
        model.detect(scene, tmp_path / "a.csv")
    assert list(tmp_path.iterdir()) == [scene.parent]


def test_if_no_image_can_be_read_the_earlier_output_stays(scene, tmp_path):
    BlobModel().detect(scene.parent, output := tmp_path / "a.csv")
    before = output.read_bytes()
    scene.write_text("")
    with pytest.raises(RarebirdError, match=r"scene\.tif"):
        BlobModel().detect(scene.parent, output)
    assert output.read_bytes() == before


def test_an_area_limits_the_search_and_each_polygon_gets_a_count(
    scene, tmp_path, shell, monkeypatch
):
    ring = shapely.box(0, 0, 600, 600).difference(shapely.box(200, 200, 400, 400))
    polygons = [ring, shapely.box(0, 0, 400, 200), shapely.box(-900_000, 0, -800_000, 99)]
    to_degrees = Transformer.from_crs("EPSG:32631", "EPSG:4326", always_xy=True).transform
    shapes = shapely.transform([on_map(each) for each in polygons], to_degrees, interleaved=False)
    area = write_layer(
        tmp_path / "area.geojson", shapes, "EPSG:4326", Name=["=quay", "dock", "dock"]
    )
    monkeypatch.setattr("rarebird.model.Model.load", lambda _: model)
    model = BlobModel()
    status, out, err = shell("detect", "model", scene, "-o", tmp_path / "a.csv", "--area", area)
    assert status == 0
    assert " ".join(out.split()) == "class count blob 8 area blob =quay 8 dock #2 2 dock #3 0"
    assert "'dock #3' is 0% covered" in err
    assert model.blobs.tiles_seen == 4
    with (tmp_path / "a.csv").open() as file:
        assert {row["area"] for row in csv.DictReader(file)} == {"'=quay"}
    inside = [box for box in BOXES if ring.contains(shapely.Point(box[:2]))]
    assert_same_objects(model.detect(scene, area=area).boxes, inside, 0.9)


def test_an_area_that_misses_every_image_is_refused(scene, tmp_path):
    area = write_layer(tmp_path / "area.gpkg", [on_map((9, 9, 9, 9, 0))], "EPSG:32632")
    with pytest.raises(RarebirdError, match="none of the images"):
        BlobModel().detect(scene, area=area)


def test_a_long_object_is_whole_though_the_area_is_small(tmp_path):
    ship = (770, 200, 1300, 40, 0)
    image = write_image(tmp_path / "a.tif", paint((1540, 1176), [ship]), "EPSG:32631")
    area, model = write_layer(tmp_path / "a.gpkg", [on_map((770, 200, 40, 40, 0))]), BlobModel()
    for _ in ("into the same file", "and again"):
        assert_same_objects(model.detect(image, area, area=area).boxes, [ship], 0.95)
    assert model.blobs.tiles_seen == 2 * 4


def test_ground_that_is_counted_twice_is_pointed_out(scene, caplog):
    write_image(scene.with_name("next.tif"), paint((99, 99), []), "EPSG:32632")
    BlobModel().detect(scene.parent)
    assert "share ground" not in caplog.text
    os.link(scene, scene.with_name("copy.tif"))
    BlobModel().detect(scene.parent)
    assert "share ground" in caplog.text
