"""Polygons drawn in a GIS, and rarebird's own layers corrected in one."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pyogrio
import pytest
import shapely
from helpers import (
    HALF_METRE,
    BlobModel,
    assert_same_objects,
    on_map,
    paint,
    polygon,
    write_dota,
    write_image,
    write_layer,
)
from pyproj import Transformer
from rasterio import Affine
from shapely import affinity

import rarebird
from rarebird import RarebirdError
from rarebird.io.labels import read_detections, read_label_set, read_labels
from rarebird.io.layers.features import read_areas

SHIP, BOAT = (400, 200, 200, 40, 0.523599), (800, 400, 60, 20, -1)
GREY = np.full((500, 1000), 9, np.uint8)
SUFFIXES = [".gpkg", ".geojson", ".shp"]


@pytest.fixture
def scene(tmp_path):
    return write_image(tmp_path / "scene.tif", GREY, "EPSG:32631")


def in_crs(shape, crs):
    to = Transformer.from_crs("EPSG:32631", crs, always_xy=True)
    return shapely.transform(shape, to.transform, interleaved=False)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("crs", ["EPSG:32631", "EPSG:4326", "EPSG:3857", None])
def test_polygons_in_any_crs(scene, suffix, crs):
    shapes = [in_crs(on_map(box), crs or "EPSG:32631") for box in (SHIP, BOAT)]
    file = write_layer(scene.with_name(f"ab{suffix}"), shapes, crs, CLASS=["港 ship", "=1+1"])
    for part in scene.parent.glob("ab.*"):
        part.rename(part.with_stem("a!b;c"))
    labels = read_labels(file.with_stem("a!b;c"))
    np.testing.assert_allclose(labels.boxes, [SHIP, BOAT], atol=0.01)
    assert (labels.class_names.tolist(), labels.images) == (
        ["港 ship", "=1+1"],
        {"scene.tif": scene},
    )


@pytest.mark.parametrize(
    "transform", [Affine(20, 5, 1000, -5, -20, 2000), Affine(2, 0, 5e5, 0, 2, 5e6)]
)
def test_turned_and_south_up_grids(tmp_path, transform):
    write_image(tmp_path / "scene.tif", GREY, "EPSG:32631", transform)
    labels = read_labels(write_layer(tmp_path / "a.gpkg", [on_map(SHIP, transform)]))
    np.testing.assert_allclose(labels.boxes, [SHIP], atol=1e-6)


def test_any_outline_gets_a_box_and_each_separate_part_its_own(scene, caplog):
    holed = polygon(SHIP).difference(shapely.Point(400, 200).buffer(9)).segmentize(7)
    halves = [
        polygon(BOAT).intersection(shapely.box(*x, 900)) for x in ((0, 0, 800), (800, 0, 900))
    ]
    shapes = [shapely.MultiPolygon([holed, polygon(BOAT)]), shapely.MultiPolygon(halves)]
    shapes = [shapely.force_3d(on_map(each)) for each in shapes]
    labels = read_labels(write_layer(scene.with_name("ships.gpkg"), [*shapes, None]))
    assert_same_objects(labels.boxes, [SHIP, BOAT, BOAT], 0.99)
    assert labels.classes == ["ships"]
    assert "1 features" in caplog.text


def test_the_class_column_and_the_layer(scene):
    file, shapes = scene.with_name("project.gpkg"), [on_map(SHIP), on_map(BOAT)]
    write_layer(file, [shapely.Point(0, 0)], layer="wells")
    write_layer(file, shapes, layer="drawn", Label=["a", "b"], code=[7, 8], gap=["a", None])
    assert read_labels(file).classes == ["a", "b"]
    assert read_label_set(file, class_field="CODE").labels.classes == ["7", "8"]
    write_layer(file, shapes[:1], layer="tanks")
    assert read_label_set(file, layer="tanks").labels.classes == ["tanks"]
    for options, message in [
        ({}, "several layers. Choose --layer from: "),
        ({"layer": "tank"}, "no layer 'tank'"),
        ({"layer": "wells"}, "feature 1: a Point has no area"),
        ({"layer": "drawn", "class_field": "kind"}, "from: label, code, gap"),
        ({"layer": "drawn", "class_field": "gap"}, "feature 2: the class is blank"),
    ]:
        with pytest.raises(RarebirdError, match=message):
            read_label_set(file, **options)


def test_a_layer_over_several_rasters(scene, caplog):
    east = HALF_METRE @ Affine.translation(1000, 0)
    write_image(scene.with_name("east.tif"), GREY, "EPSG:32631", east)
    write_image(scene.with_name("collar.tif"), GREY, "EPSG:32631", nodata=9)
    write_image(scene.with_name("elsewhere.tif"), GREY, "EPSG:32632")
    write_image(scene.with_name("preview.png"), GREY)
    scene.with_name("damaged.tif").write_text("")
    astride, lost = (990, 100, 60, 20, 0), (9000, 100, 60, 20, 0)
    shapes = [on_map(SHIP), on_map(BOAT, east), on_map(astride), on_map(lost)]
    labels = read_labels(write_layer(scene.with_name("a.geojson"), shapes))
    rows = zip(labels.image_names, labels.boxes[:, 0].round(), labels.difficult, strict=True)
    assert sorted(rows) == [
        ("east.tif", -10, True),
        ("east.tif", 800, False),
        ("scene.tif", 400, False),
        ("scene.tif", 990, False),
    ]
    assert "1 features" in caplog.text


def test_a_layer_for_each_tile_is_one_class(tmp_path):
    for n in range(2):
        grid = HALF_METRE @ Affine.translation(1000 * n, 0)
        write_image(tmp_path / f"ships/tile{n}.tif", GREY, "EPSG:32631", grid)
        write_layer(tmp_path / f"ships/tile{n}.geojson", [on_map(SHIP, grid)])
    assert read_labels(tmp_path / "ships").class_names.tolist() == ["ships", "ships"]


@pytest.mark.parametrize("crs", [None, "EPSG:4326"])
@pytest.mark.parametrize("down", [-1, 1])
def test_polygons_drawn_over_a_plain_picture(tmp_path, crs, down):
    write_image(tmp_path / "a.png", GREY)
    shape = on_map(SHIP, Affine.scale(1, down))
    labels = read_labels(write_layer(tmp_path / "ships.gpkg", [shape], crs))
    np.testing.assert_allclose(labels.boxes, [SHIP], atol=1e-6)


def test_degrees_are_never_taken_for_pixels(tmp_path):
    write_image(tmp_path / "a.png", GREY)
    with pytest.raises(RarebirdError, match="No image was found under"):
        read_labels(
            write_layer(tmp_path / "a.geojson", [in_crs(on_map(SHIP), "EPSG:4326")], "EPSG:4326")
        )


def test_edits_that_a_gis_has_not_yet_merged_into_the_file_are_read(scene):
    file = write_layer(scene.with_name("a.gpkg"), [on_map(SHIP), on_map(BOAT)])
    with closing(sqlite3.connect(file, isolation_level=None)) as gis:
        gis.execute("PRAGMA journal_mode = WAL")
        gis.execute("DELETE FROM a WHERE fid = 2")
        assert len(read_labels(file)) == 1


@pytest.mark.parametrize(
    ("crs", "suffix"), [("EPSG:32631", ".gpkg"), ("EPSG:32631", ".geojson"), (None, ".gpkg")]
)
def test_finds_corrected_in_a_gis_come_back(tmp_path, crs, suffix):
    image = write_image(tmp_path / "scene.tif", paint((1000, 500), [SHIP]), crs)
    BlobModel().detect(image, file := tmp_path / f"found{suffix}")
    about, _, geometry, columns = pyogrio.raw.read(file, layer="detections")
    (found,) = shapely.from_wkb(geometry)
    left, bottom, right, top = found.bounds
    # One is moved by its envelope's width, and one is drawn anew, with only a class.
    shapes = [affinity.translate(found, right - left), affinity.translate(found, 0, bottom - top)]
    blank = {
        name: "blob" if name == "class" else None if values.dtype == object else np.nan
        for name, values in zip(about["fields"], columns, strict=True)
    }
    edited = {name: [values[0], blank[name]] for name, values in zip(blank, columns, strict=True)}
    write_layer(file, shapes, about["crs"], "detections", **edited)

    expected = [(593.2, 200, *SHIP[2:]), (400, 334.6, *SHIP[2:])]
    assert_same_objects(read_labels(file).boxes, expected, 0.85)
    truth = write_dota(tmp_path / "scene.txt", expected, "blob")
    assert rarebird.evaluate(truth, file).map50 == 1


@pytest.mark.parametrize("tally", [0, 1, 3])
def test_every_row_is_read_whatever_the_files_own_tally_says(scene, tally):
    file = write_layer(scene.with_name("ships.gpkg"), [on_map(SHIP), on_map(BOAT)])
    with closing(sqlite3.connect(file)) as tables, tables:
        tables.execute("UPDATE gpkg_ogr_contents SET feature_count = ?", [tally])
    np.testing.assert_allclose(read_labels(file).boxes, [SHIP, BOAT], atol=0.01)


def test_a_remark_drawn_in_a_gis_is_named_by_its_layer(tmp_path, caplog):
    for name in ("a.png", "b.png"):
        write_image(tmp_path / name, GREY)
    file, shapes = tmp_path / "labels.review.gpkg", [on_map(SHIP, Affine.scale(1, -1))] * 2
    for layer in ("labels", "rejected", "complete"):
        images = ["a.png", ""] if layer == "complete" else ["a.png", "b.png"]
        write_layer(file, shapes, None, layer, image=images, **{"class": ["ship"] * 2})
    assert len(read_labels(file)) == 2
    assert "layer complete, left out 1 features that name no image" in caplog.text
    write_layer(file, shapes, None, "rejected", **{"class": ["ship", ""]})
    with pytest.raises(RarebirdError, match="layer rejected, feature 2: the class is blank"):
        read_labels(file)


@pytest.mark.parametrize("read", [read_labels, read_areas, read_detections])
@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ('"Feature"', '"feature"', r"features\[0\].type: Input should be 'Feature'"),
        ('"type": "Feature",', "", r"features\[0\].type: Field required"),
        ("500000.0", '"500000.0"', r"features\[0\].geometry"),
        ("500000.0", "null", r"features\[0\].geometry"),
        ("{", "// ships\n{", "line 1 column 1"),
    ],
)
def test_no_geojson_feature_is_lost_in_silence(scene, read, clean, typed, message):
    shapes = [on_map(shapely.box(0, 0, 50, 20)), on_map(BOAT)]
    file = write_layer(scene.with_name("ships.geojson"), shapes)
    file.write_text(json.dumps(json.loads(file.read_text())).replace(clean, typed, 1))
    with pytest.raises(RarebirdError, match=message):
        read(file)
