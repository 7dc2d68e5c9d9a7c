import csv
import json
import resource
import shutil
import sqlite3
from contextlib import closing, contextmanager
from math import cos, pi, radians
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import shapely
from helpers import detections, random_boxes, write_dota, write_image, write_layer, write_text

from rarebird import RarebirdError, convert
from rarebird.core.boxes import to_corners
from rarebird.core.location import Grid
from rarebird.core.scene import Scene
from rarebird.io import layers
from rarebird.io.labels import read_detections
from rarebird.io.layers import write_detections
from rarebird.io.layers.columns import Layer

UTM = Scene("a.tif", 1000, 1000, Grid((0.5, 0, 500_000, 0, -0.5, 5_000_000), "EPSG:32631"))
PLAIN = Scene("港口 é/port (1).v2.TIF", 1000, 1000)
OUTPUTS = ["out.csv", "out.geojson", "out.gpkg", "task1"]
SHIP = (400, 200, 200, 40, radians(30))


def write(found, path):
    write_detections(found, path, dota=not path.suffix)
    return path


def csv_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def shapes(path):
    about, _, geometry, _ = pyogrio.raw.read(path, layer="detections")
    return about["crs"], shapely.from_wkb(geometry)


@pytest.mark.parametrize("name", OUTPUTS)
@pytest.mark.parametrize("scenes", [[UTM], [PLAIN], [UTM, PLAIN]])
def test_what_is_written_is_read(tmp_path, name, scenes):
    rng = np.random.default_rng(0)
    classes = ("=1+1", "'=x", "<b>x</b>", 'Liquid, "Cargo" Ship', "100%25", "007")
    ids = {"class_ids": np.arange(30) % 6, "scene_ids": rng.integers(len(scenes), size=30)}
    found = detections(random_boxes(rng, 30), scenes, classes, **ids)
    back = read_detections(write(found, tmp_path / name))
    back = back[np.argsort(-back.scores)]
    assert back.class_names.tolist() == found.class_names.tolist()
    assert all(map(str.startswith, found.image_names, back.image_names, strict=True))
    np.testing.assert_allclose(back.corners, found.corners, atol=0.0051)
    np.testing.assert_allclose(back.scores, found.scores, atol=1e-6)


@pytest.mark.parametrize("name", OUTPUTS)
@pytest.mark.parametrize("scene", [UTM, PLAIN])
def test_nothing_found_is_a_valid_empty_layer(tmp_path, name, scene):
    write(detections([SHIP], [scene]), tmp_path / name)
    assert len(read_detections(write(detections([], [scene]), tmp_path / name))) == 0


def test_csv_columns(tmp_path):
    (row,) = csv_rows(write(detections([SHIP], [UTM], ("=1+1",)), tmp_path / "a.csv"))
    assert ",".join(row) == (
        "image,class,score,x1,y1,x2,y2,x3,y3,x4,y4,lon,lat,length_m,width_m,axis_deg"
    )
    assert (row["image"], row["class"], row["x1"], row["y1"]) == (
        "a.tif",
        "'=1+1",
        "323.4",
        "132.68",
    )
    measured = [float(row[name]) for name in ("lon", "lat", "length_m", "width_m", "axis_deg")]
    assert measured[:2] == pytest.approx([3.002544, 45.152577], abs=1e-5)
    assert measured[2:] == pytest.approx([100 / 0.9996, 20 / 0.9996, 120], abs=0.01)
    assert "lon" not in csv_rows(write(detections([SHIP], [PLAIN]), tmp_path / "b.csv"))[0]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_csv_from_a_spreadsheet(tmp_path, delimiter):
    text = "\ufeffScore,Class,image,x1,y1,x2,y2,x3,y3,x4,y4,note\r\n"
    text += "0.5,ship,a,0,0,9,0,9,4,0,4,ok\r\n,,,\r\n"
    labels = read_detections(write_text(tmp_path / "a.csv", text.replace(",", delimiter)))
    assert (labels.scores.tolist(), labels.boxes.tolist()) == ([0.5], [[4.5, 2, 9, 4, 0]])


def test_a_turned_grid():
    location = Grid((20, 5, 1000, -5, -20, 2000), "EPSG:32631")
    assert location.to_map(np.array([10.0, 10.0])).tolist() == [1250, 1750]


# At 60° N a degree spans 55,800 m eastwards and 111,412 m northwards.
@pytest.mark.parametrize(
    "location",
    [
        Grid((1 / 55_800, 0, 10, 0, -1 / 111_412, 60), "EPSG:4326"),
        Grid((1 / 55_800, 0, 179.9995, 0, 1 / 111_412, 60), "EPSG:4326"),
        Grid((1 / cos(pi / 3), 0, 0, 0, -2, 8_399_738), "EPSG:3857"),
    ],
)
def test_100_metres_measure_100_both_ways(location):
    measures = location.measure(
        to_corners(np.array([(50, 0, 100, 20, 0), (50, 0, 100, 20, -pi / 2)]))
    )
    np.testing.assert_allclose(measures[:, 1:4], [[60, 100, 20]] * 2, rtol=0.003)
    np.testing.assert_allclose(np.sin(np.radians(measures[:, 4])), [1, 0], atol=1e-3)
    assert (abs(measures[:, 0]) <= 180).all()


def test_geopackage_is_in_the_scenes_crs_and_geojson_in_degrees(tmp_path):
    crs, (shape,) = shapes(write(detections([SHIP], [UTM]), tmp_path / "a.gpkg"))
    assert crs == "EPSG:32631"
    assert (*shape.centroid.coords[0], shape.area) == pytest.approx((500_200, 4_999_900, 2000))
    layer = json.loads(write(detections([SHIP], [UTM]), tmp_path / "a.geojson").read_text())
    shape = shapely.geometry.shape(layer["features"][0]["geometry"])
    assert shape.centroid.coords[0] == pytest.approx((3.002544, 45.152577), abs=1e-5)


def test_scenes_in_two_systems_meet_in_degrees(tmp_path):
    east = Scene("b.tif", 9, 9, Grid(UTM.location.affine, "EPSG:32632"))
    found = detections([SHIP, SHIP], [UTM, east], scene_ids=np.array([0, 1]))
    crs, polygons = shapes(write(found, tmp_path / "a.gpkg"))
    assert crs == "EPSG:4326"
    assert [each.centroid.x for each in polygons] == pytest.approx([3.0025, 9.0025], abs=1e-4)


def test_pixels_are_never_written_as_degrees(tmp_path):
    crs, (shape,) = shapes(write(detections([SHIP], [PLAIN]), tmp_path / "a.gpkg"))
    assert crs is None
    assert shape.centroid.coords[0] == pytest.approx((400, -200))
    layer = json.loads(write(detections([SHIP], [PLAIN]), tmp_path / "a.geojson").read_bytes())
    assert layer["features"][0]["geometry"] is None
    assert layer["features"][0]["properties"]["x1"] == 323.4


def test_a_geopackage_with_other_work_is_not_replaced(tmp_path):
    path, point = tmp_path / "project.gpkg", shapely.to_wkb([shapely.Point(0, 0)])
    pyogrio.raw.write(path, point, [], [], layer="wells", geometry_type="Point", crs="EPSG:4326")
    for count in (2, 1):
        write(detections([SHIP] * count, [UTM]), path)
    assert len(read_detections(path)) == pyogrio.read_info(path, "wells")["features"] == 1

    other = write_text(tmp_path / "notes.gpkg", "mine")
    with pytest.raises(RarebirdError, match="erase"):
        write(detections([SHIP], [UTM]), other)
    assert other.read_text() == "mine"


def test_corrections_to_a_geopackage_outlive_the_next_search(tmp_path):
    path, drawn = tmp_path / "found.gpkg", shapely.to_wkb([shapely.box(0, 0, 9, 9)])
    how = {"layer": "detections", "geometry_type": "Polygon", "crs": "EPSG:32631", "append": True}
    for added in (1, 0, 2, 0):
        write(detections([SHIP], [UTM]), path)
        for _ in range(added):
            pyogrio.raw.write(path, drawn, [], [], **how)
    counts = {file.name: len(shapes(file)[1]) for file in tmp_path.iterdir()}
    assert counts == {"found.gpkg": 1, "found.edited-1.gpkg": 2, "found.edited-2.gpkg": 3}


def test_a_geojson_layer_of_the_users_is_not_replaced(tmp_path):
    path = write_layer(tmp_path / "ships.geojson", [shapely.box(0, 0, 9, 9)], label=["ship"])
    before = path.read_bytes()
    with pytest.raises(RarebirdError, match="of your own"):
        write(detections([SHIP], [UTM]), path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", ['gun 5": twin', "geometry", "ship"])
@pytest.mark.parametrize("count", [1, 400])  # more than the head that is read
def test_a_rerun_replaces_finds_of_any_class_name(tmp_path, name, count):
    for boxes in ([SHIP] * count, [SHIP] * 2):
        write(detections(boxes, [UTM], (name,)), path := tmp_path / "found.geojson")
    features = json.loads(path.read_bytes())["features"]
    assert [each["properties"]["class"] for each in features] == [name] * 2


def test_a_property_named_features_does_not_make_a_layer_empty(tmp_path):
    feature = {"type": "Feature", "properties": {"features": []}, "geometry": None}
    text = json.dumps({"type": "FeatureCollection", "features": [feature]})
    with pytest.raises(RarebirdError, match="of your own"):
        write(detections([SHIP], [UTM]), write_text(tmp_path / "mine.geojson", text))


def test_convert_replaces_its_own_geojson_and_no_other(tmp_path):
    write_image(tmp_path / "a.tif", np.zeros((500, 600), np.uint8), "EPSG:32631")
    for count in (1, 2):
        labels = write_dota(tmp_path / "a.txt", [SHIP, (99, 99, 40, 20, 0)][:count])
        convert(labels, path := tmp_path / "out.geojson", to="geojson")
    assert len(json.loads(path.read_bytes())["features"]) == 2
    path.write_bytes(noted := path.read_bytes().replace(b'"class"', b'"checked": true, "class"'))
    with pytest.raises(RarebirdError, match="of your own"):
        convert(labels, path, to="geojson")
    assert path.read_bytes() == noted


@pytest.mark.parametrize("name", ["labels.csv", "labels.geojson"])
def test_finds_do_not_replace_labels(tmp_path, name):
    labels = detections([SHIP], [UTM]).to_labels()
    layers.write_layer(Layer.of_labels(labels, {UTM.name: UTM}), path := tmp_path / name)
    before = path.read_bytes()
    with pytest.raises(RarebirdError, match="of your own"):
        write(detections([SHIP], [UTM]), path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("found.csv", b"\n", b",checked\n"),
        ("found.geojson", b'"score"', b'"checked": true, "score"'),
        ("found.geojson", b'"properties"', b'"notes"'),
    ],
)
def test_finds_replace_finds_until_somebody_changes_their_columns(tmp_path, name, old, new):
    for count in (1, 0, 2):
        write(detections([SHIP] * count, [UTM]), path := tmp_path / name)
    assert path.read_bytes().count(b"a.tif") == 2
    noted = path.read_bytes().replace(old, new)
    path.write_bytes(noted)
    with pytest.raises(RarebirdError, match="of your own"):
        write(detections([SHIP], [UTM]), path)
    assert path.read_bytes() == noted


@pytest.mark.parametrize("name", ["v2!b.geojson", "a;b.gpkg", "wow!/a?b#c.gpkg"])
def test_any_file_name_is_taken_as_it_is(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for _ in ("new", "again"):
        write(detections([SHIP], [UTM]), tmp_path / name)
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [tmp_path / name]
    assert len(read_detections(tmp_path / name)) == 1


def test_a_csv_saved_with_decimal_commas(tmp_path):
    text = "sep=;\nimage;class;score;x1;y1;x2;y2;x3;y3;x4;y4\na;ship;0,9;-1,5;0;9;0;9;9;0;9\n"
    found = read_detections(write_text(tmp_path / "a.csv", text))
    assert (found.scores[0], found.corners[0, 0, 0]) == (0.9, -1.5)


def test_task1_files_of_two_models_are_not_mixed(tmp_path):
    write(detections([SHIP], [UTM], ("plane",)), tmp_path / "task1")
    assert (tmp_path / "task1/Task1_plane.txt").read_text().startswith("a 0.9 323.4 132.68 496.6 ")
    with pytest.raises(RarebirdError, match="another model"):
        write(detections([SHIP], [UTM]), tmp_path / "task1")


@contextmanager
def full_after(size):
    """Writes past `size` fail, as they do on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", OUTPUTS)
def test_wherever_the_disk_fills_the_earlier_output_stays_whole(tmp_path, name):
    def snapshot():
        return {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")}

    many = detections(random_boxes(np.random.default_rng(0), 600), [UTM])
    write(many, tmp_path / name)
    needed = max(map(len, filter(None, snapshot().values())))
    shutil.rmtree(tmp_path)
    write(detections([SHIP], [UTM]), tmp_path / name)
    before = snapshot()
    for size in [*range(0, needed - 4096, needed // 23), needed - 4097, needed - 3]:
        with pytest.raises(RarebirdError, match="Can't write"), full_after(size):
            write(many, tmp_path / name)
        assert snapshot() == before


def test_a_geopackage_has_a_spatial_index_and_a_style_that_yields_to_the_users(tmp_path):
    classes = ("<b>x</b>", "'; DROP TABLE detections; --")
    path = write(detections([SHIP], [UTM], classes), tmp_path / "a.gpkg")
    assert pyogrio.read_info(path, "detections")["capabilities"]["fast_spatial_filter"]
    query = "SELECT styleName, styleQML FROM layer_styles WHERE useAsDefault"
    with closing(sqlite3.connect(path)) as file, file:
        ((_, qml),) = file.execute(f"{query} AND f_table_name = 'detections'")
        file.execute("UPDATE layer_styles SET styleName = 'mine'")
    assert [each.get("value") for each in ElementTree.fromstring(qml).iter("category")] == [
        *classes,
        "",
    ]
    with closing(sqlite3.connect(write(detections([], [UTM]), path))) as file:
        assert [name for name, _ in file.execute(query)] == ["mine"]


def test_a_geopackage_is_of_a_version_that_an_older_qgis_knows(tmp_path):
    write_detections(detections([(9, 9, 8, 4, 0)], [Scene("a.png", 20, 20)]), tmp_path / "a.gpkg")
    with closing(sqlite3.connect(tmp_path / "a.gpkg")) as file:
        assert file.execute("PRAGMA user_version").fetchone() == (10200,)
