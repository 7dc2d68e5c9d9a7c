"""`review`'s server and its file. test_page.py has the page."""

import json
import shutil
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPException
from io import BytesIO
from urllib.parse import urlsplit

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from helpers import (
    corners,
    detections,
    files,
    on_map,
    paint,
    random_boxes,
    squares_scene,
    write_dota,
    write_image,
    write_layer,
)
from PIL import Image
from serving import Server

import rarebird
from rarebird import RarebirdError
from rarebird.core.boxes import canonical
from rarebird.core.detections import Detections
from rarebird.core.reading import Reading
from rarebird.io.crop import upright_crop
from rarebird.io.labels import read_labels
from rarebird.io.layers import write_detections
from rarebird.io.rasters.raster import check_image
from rarebird.web import pyramid
from rarebird.web.album import Album
from rarebird.web.desk import Desk
from rarebird.web.exports import export_layer
from rarebird.web.files import SavedModel, open_labels
from rarebird.web.finds import Finds, ImageFinds
from rarebird.web.marks import Conflict, Edit
from rarebird.web.sight import MOST_OUTLINES, in_sight

BOX, WHOLE = (100, 80, 60, 20, 0.5), np.array([0, 0, 1e4, 1e4])


def adding(box=BOX, name="ship", kind="labels", image=0):
    return {
        "image": image,
        "kind": kind,
        "content": {"name": name, "corners": corners(box).tolist()},
    }


def open_desk(images, labels=None):
    album = Album(images, Reading())
    return closing(Desk(album, open_labels(album, labels, None, None), None, {}))


def apply(desk, *edits):
    return desk.marks.apply([Edit(**edit) for edit in edits])


@pytest.fixture
def scene(tmp_path):
    return write_image(tmp_path / "scene.tif", squares_scene()[0], crs="EPSG:32631")


@pytest.fixture(scope="module")
def server(tmp_path_factory, model_folder):
    folder = tmp_path_factory.mktemp("served")
    (folder / "private.txt").write_text("mine")
    scene = write_image(folder / "scene.tif", np.tile(squares_scene()[0], (4, 6, 1)))
    with Server(scene, "--model", model_folder) as running:
        yield running


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.com"},
        {"Host": "localhost.example.com"},
        {"Origin": "http://example.com"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_other_sites_are_refused(server, headers):
    assert server.request("edits", [adding()], headers)[0] == 403
    assert server.request("state", None, headers)[0] == 403
    assert not any(each["boxed"] for each in server.ask("state")["classes"])


@pytest.mark.parametrize("path", ["/", "/state", "/wrong/state", "/%C3%A9/state", "/main.js"])
def test_nothing_is_served_without_the_token(server, path):
    assert server.request(path)[0] == 403


@pytest.mark.parametrize(
    "path",
    ["../routes.py", "%2e%2e/routes.py", "private.txt", "images/1", "images/-1", "openapi.json"]
    + [f"images/0/tiles/{each}" for each in ("0/99/0", "0/-1/0", "99/0/0", "-1/0/0")],
)
def test_only_the_page_and_the_images_are_served(server, path):
    assert server.request(path)[0] == 404


def test_it_listens_on_loopback_alone(server):
    import psutil

    listening = psutil.Process(server.process.pid).net_connections()
    assert (
        {each.laddr.ip for each in listening}
        == {urlsplit(server.address).hostname}
        == {"127.0.0.1"}
    )


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (adding(name="  "), "blank"),
        (adding((100, 80, 60, 0, 0)), "no area"),
        (adding((-500, 80, 60, 20, 0)), "on the image"),
        (adding(kind="labels; DROP TABLE labels"), "kind"),
        (
            adding() | {"content": {"name": "a", "corners": [[np.nan] * 2] * 4}},
            "Input",
        ),
    ],
)
def test_a_bad_edit_is_explained_and_takes_its_batch_with_it(server, edit, message):
    status, answer = server.request("edits", [adding(), edit])
    assert status == 400
    assert message in json.loads(answer)["problem"]
    assert not any(each["boxed"] for each in server.ask("state")["classes"])


def test_the_view_is_searched_first_and_a_cancelled_search_resumes(server):
    view = [3500, 1700, 3900, 1950]
    server.ask("detect", {"image": 0, "view": view})
    state = server.wait_until(lambda state: state["hasFinds"])
    server.ask("cancel", {})
    assert not state["searched"]
    server.wait_until(lambda state: not state["job"]["verb"])
    sight = "images/0/sight?view={}&view={}&view={}&view={}".format
    assert server.ask(sight(*view))["finds"]
    assert not server.ask(sight(0, 0, 600, 500))["finds"]
    state = server.run("detect", image=0, view=view)
    assert (state["searched"], state["classes"][0]["found"]) == (1, 24 * 12)
    assert len(server.ask(sight(0, 0, 600, 450))["finds"]) == 12


def test_no_acknowledged_edit_is_lost_to_a_kill(scene):
    acknowledged = []

    def edit(number):
        with suppress(OSError, HTTPException):
            if server.request("edits", [adding(name=str(number))])[0] == 200:
                acknowledged.append(str(number))
            if len(acknowledged) >= 40:
                server.process.kill()

    with Server(scene) as server, ThreadPoolExecutor(4) as pool:
        list(pool.map(edit, range(80)))
    assert 40 <= len(acknowledged) < 80
    with open_desk(scene) as desk:
        assert set(desk.marks.classes) >= set(acknowledged)


@pytest.mark.parametrize("crs", [None, "EPSG:32631", "EPSG:4326"])
def test_gdal_reads_each_edit_through_its_spatial_index(tmp_path, crs):
    grid = rasterio.Affine(1e-5, 0, 3, 0, -1e-5, 45) if crs == "EPSG:4326" else None
    scene = write_image(tmp_path / "a.tif", paint((300, 300), []), crs, *filter(None, [grid]))
    boxes = canonical(random_boxes(np.random.default_rng(0), 20, 300))
    with open_desk(scene) as desk:
        rows = apply(desk, *map(adding, boxes))
        at = [{"fid": row.fid, "version": row.version} for row in rows]
        boxes[0] = BOX
        apply(desk, adding() | at[0], adding() | at[-1] | {"content": None})
    path = tmp_path / "a.review.gpkg"
    assert read_labels(path).boxes == pytest.approx(boxes[:-1], abs=1e-4)
    shapes = shapely.from_wkb(pyogrio.raw.read(path, layer="labels")[2])
    for shape in shapes:
        near = pyogrio.raw.read(path, layer="labels", mask=shape)[2]
        assert len(near) == shapely.intersects(shapes, shape).sum()
    about = pyogrio.read_info(path, layer="labels", force_total_bounds=True)
    assert (about["features"], about["crs"]) == (19, crs)
    assert about["total_bounds"] == pytest.approx(shapely.total_bounds(shapes), rel=1e-6)


def test_located_and_plain_images_share_a_file(tmp_path):
    write_image(tmp_path / "a.tif", paint((300, 300), []), "EPSG:32631")
    write_image(tmp_path / "b.png", paint((300, 300), []))
    with open_desk(tmp_path) as desk:
        apply(desk, adding(image=0), adding(image=1, name="other"))
    labels = read_labels(tmp_path / "labels.review.gpkg")
    assert dict(zip(labels.image_names, labels.class_names, strict=True)) == {
        "a.tif": "ship",
        "b.png": "other",
    }
    assert labels.boxes == pytest.approx(np.array([BOX, BOX]))
    with open_desk(tmp_path) as desk:
        assert [list(desk.marks.of(n).names) for n in (0, 1)] == [["ship"], ["other"]]


def test_an_edit_in_a_gis_shows_and_is_not_overwritten(scene):
    with open_desk(scene) as desk:
        (row,) = apply(desk, adding())
        with closing(sqlite3.connect(desk.marks.file.path)) as other, other:
            other.create_function("ST_IsEmpty", 1, lambda _: False)
            for name in ("MinX", "MaxX", "MinY", "MaxY"):
                other.create_function(f"ST_{name}", 1, lambda _: 0)
            other.execute("UPDATE labels SET class = 'barge', image = NULL")
            other.execute("ALTER TABLE labels ADD COLUMN note TEXT DEFAULT 'mine'")
        with pytest.raises(Conflict):
            apply(desk, adding(name="stale") | {"fid": row.fid, "version": row.version})
        (mark,) = in_sight(desk, 0, WHOLE)["marks"]
        assert mark["name"] == "barge"
        apply(desk, adding(name="tug") | {"fid": row.fid, "version": mark["version"]})
        assert [
            (each["name"], each["boxed"]) for each in desk.state()["classes"] if each["boxed"]
        ] == [("tug", 1)]
    assert pyogrio.raw.read(scene.with_name("scene.review.gpkg"), "labels")[3][-1] == ["mine"]


@pytest.mark.parametrize("name", ["scene.txt", "mine.gpkg", "mine.geojson"])
def test_other_labels_are_copied_and_never_changed(scene, name):
    given, boxes = scene.with_name(name), [BOX, (300, 300, 50, 30, 0)]
    if name.endswith(".txt"):
        write_dota(given, boxes, "ship")
    else:
        write_layer(given, list(map(on_map, boxes)), **{"class": ["ship"] * 2})
    before = given.read_bytes()
    with open_desk(scene, given) as desk:
        mark = in_sight(desk, 0, WHOLE)["marks"][0]
        apply(desk, {key: mark[key] for key in ("image", "kind", "fid", "version")})
    with open_desk(scene, given) as desk:  # it goes on from the copy
        assert desk.marks.counts["labels", "ship"] == 1
    assert given.read_bytes() == before
    assert read_labels(scene.parent).boxes == pytest.approx(np.array(boxes[1:]), abs=1e-3)


def test_upright_labels_stay_upright(scene):
    given = scene.with_name("scene.json")
    shape = {"label": "a", "points": [[10, 10], [60, 40]], "shape_type": "rectangle"}
    given.write_text(json.dumps({"shapes": [shape], "imagePath": "scene.tif"}))
    with open_desk(scene, given) as desk:
        apply(desk, adding())
    assert read_labels(desk.marks.file.path).upright


def test_no_other_verb_replaces_the_file(scene):
    with open_desk(scene) as desk:
        apply(desk, adding())
    with pytest.raises(RarebirdError, match="holds the labels"):
        rarebird.convert(
            write_dota(scene.with_suffix(".txt"), [BOX]), desk.marks.file.path, to="gpkg"
        )


def test_bad_arguments_get_one_message_and_write_nothing(scene, shell):
    before = files(scene.parent)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in [
            ([scene.with_name("none.tif")], "no image"),
            ([scene, "--labels", scene.with_name("none.txt")], "no labels"),
            ([scene, "--model", scene.parent], "no model"),
            ([scene, "--labels", scene / "new.gpkg"], "Give --labels"),
            ([scene, "--port", taken.getsockname()[1]], "Can't listen"),
        ]:
            status, _, error = shell("review", *arguments)
            assert (status, error.count("\n")) == (1, 1)
            assert message in error
    assert files(scene.parent) == before


def test_a_given_model_is_never_the_one_that_learning_replaces(scene, model_folder):
    own = shutil.copytree(model_folder, scene.with_name("scene.review.model"))
    with open_desk(scene) as desk:
        assert desk.finds.thresholds.keys() == {"block"}
    album = Album(scene, Reading())
    with pytest.raises(RarebirdError, match="would replace"):
        Desk(album, desk.marks.file.path, SavedModel.checked(own), {})


@pytest.mark.parametrize(("kind", "expected"), [("rejected", max), ("labels", min)])
def test_the_gallery_moves_to_where_the_answers_change(scene, kind, expected):
    boxes = [(50 + 60 * n, 100, 40, 20, 0) for n in range(9)]  # scores fall from 0.9 to 0.5
    found = detections(boxes, [check_image(scene, "scene.tif").scene])
    write_detections(found, scene.with_name("found.csv"))
    with open_desk(scene) as desk:
        desk.show_finds(scene.with_name("found.csv"))
        desk.set_threshold("ship", 0.7)
        apply(desk, *(adding(box, kind=kind) for box in boxes[3:6]))
        assert desk.finds.least_certain(1).scores == pytest.approx([expected(0.5, 0.9)])
        assert desk.finds.thresholds == {"ship": 0.7}


def test_the_gallery_gives_each_image_a_turn(scene):
    other = scene.with_name("second.tif")
    other.write_bytes(scene.read_bytes())
    boxes = [(50 + 60 * n, 100, 40, 20, 0) for n in range(4)]
    with open_desk(scene.parent) as desk:
        finds = Finds(desk.marks, {"ship": 0.5})
        for image, scores in enumerate([(0.5, 0.51, 0.52, 0.53), (0.55, 0.9, 0.9, 0.9)]):
            found = Detections(
                np.array(boxes, float), np.array(scores), *np.zeros((2, 4), int), ("ship",)
            )
            finds.by_image[image] = ImageFinds(found, is_whole=True)
        assert finds.least_certain(3).scores.tolist() == [0.5, 0.55, 0.51]


def test_judged_finds_leave_the_gallery_the_count_and_the_map(scene):
    boxes = [(50 + 60 * n, 100, 40, 20, 0) for n in range(9)]  # scores fall from 0.9 to 0.5
    found = detections(boxes, [check_image(scene, "scene.tif").scene])
    write_detections(found, scene.with_name("found.csv"))
    with open_desk(scene) as desk:
        desk.show_finds(scene.with_name("found.csv"))
        desk.set_threshold("ship", 0.69)
        assert desk.finds.least_certain(3).scores == pytest.approx([0.7, 0.65, 0.75])
        assert desk.finds.counts() == {"ship": 5}
        apply(
            desk,
            adding(boxes[4]),
            adding(boxes[3], kind="rejected"),
            adding(boxes[2], "other", "rejected"),
            adding((50, 100, 70, 70, 0), kind="complete"),
        )
        assert sorted(desk.finds.least_certain(9).scores) == pytest.approx(
            [0.5, 0.55, 0.6, 0.65, 0.8, 0.85]
        )
        assert [each["score"] for each in in_sight(desk, 0, WHOLE)["finds"]] == [0.85, 0.8]
        assert len(in_sight(desk, 0, np.array([150, 0, 400, 400]))["finds"]) == 1


def test_a_crowded_view_is_sent_as_dots(scene):
    boxes = random_boxes(np.random.default_rng(0), 2 * MOST_OUTLINES, 500)
    found = detections(canonical(boxes), [check_image(scene, "scene.tif").scene])
    write_detections(found, scene.with_name("found.gpkg"))
    with open_desk(scene) as desk:
        desk.show_finds(scene.with_name("found.gpkg"))
        sight = in_sight(desk, 0, np.array([0, 0, 660, 500]))
    assert not sight["finds"]
    assert sum(dot[3] for dot in sight["dots"]) == len(boxes) > len(sight["dots"])


@pytest.mark.parametrize(("name", "small"), [("a.tif", 2**24), ("a.tif", 0), ("a.png", 0)])
def test_every_level_shows_the_mean_of_the_pixels_under_it(tmp_path, monkeypatch, name, small):
    monkeypatch.setattr(pyramid, "_SMALL", small)
    monkeypatch.setattr(pyramid, "_BLOCK", 512)
    pixels = paint((1301, 777), random_boxes(np.random.default_rng(0), 200, 1300))
    with closing(pyramid.Pyramid(check_image(write_image(tmp_path / name, pixels)))) as levels:
        levels.read(0, 0, 1, 1, 3)
        while levels.copied < 1:
            pass
        for level in range(4):
            step = 2**level
            means = pixels[:768, :1280].reshape(768 // step, step, -1, step, 3).mean(axis=(1, 3))
            seen = levels.read(-8, -4, 1280 // step, 768 // step, level)
            assert not seen[:4].any() and not seen[:, :8].any()
            assert abs(seen[4:, 8:] - means).mean() < 3


@pytest.mark.parametrize("box", [(200, 150, 60, 20, 0.7), (300, 300, 400, 100, -1.2)])
def test_a_crop_stands_its_box_upright(box):
    with check_image(paint((600, 600), [box])).open() as reader:
        picture = upright_crop(reader.read_level, np.array(box), 170, [])
    rows, columns = np.nonzero(np.asarray(picture)[..., 0] > 150)
    half_width = 50 * box[3] / box[2]
    expected = 35, 135, 85 - half_width, 85 + half_width
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == pytest.approx(expected, abs=3)


def test_a_tile_is_the_images_own_pixels(server):
    tile = np.asarray(Image.open(BytesIO(server.request("images/0/tiles/0/1/0")[1])), dtype=float)
    assert abs(tile - squares_scene()[0][:256, 256:512]).mean() < 8


def test_the_boxes_of_an_absent_picture_land_on_no_other(tmp_path):
    for name in "ab":
        write_image(tmp_path / f"{name}.png", paint((300, 300), []))
    with open_desk(tmp_path) as desk:
        apply(desk, adding(image=0, name="on a"), adding(image=1, name="on b"))
    (tmp_path / "b.png").unlink()
    with open_desk(tmp_path) as desk:
        assert list(desk.marks.of(0).names) == ["on a"]
        assert desk.marks.counts == {("labels", "on a"): 1}
    assert list(read_labels(desk.marks.file.path).class_names) == ["on a"]


def test_a_box_counts_once_wherever_it_was_moved_to(tmp_path):
    for name in "abc":
        write_image(tmp_path / f"{name}.tif", paint((300, 300), []), "EPSG:32631")
    with open_desk(tmp_path) as desk:
        apply(desk, adding(image=2))
    write_image(tmp_path / "c.tif", paint((30, 30), []), "EPSG:32631")
    with open_desk(tmp_path) as desk:
        assert [len(desk.marks.of(n).rows) for n in range(3)] == [1, 0, 0]
        assert export_layer(desk, "csv").count(b"ship") == desk.marks.counts["labels", "ship"] == 1


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])  # QGIS turns a file to the second
def test_no_edit_goes_to_a_file_that_was_replaced(scene, journal):
    with open_desk(scene) as desk:
        path = desk.marks.file.path
        copy = shutil.copyfile(path, path.with_name("copy"))
        with closing(sqlite3.connect(path)) as other:
            other.execute(f"PRAGMA journal_mode = {journal}")
        apply(desk, adding())
        copy.replace(path)
        with pytest.raises(RarebirdError, match="was replaced"):
            apply(desk, adding(name="tug"))


def test_a_find_is_accepted_only_once(scene):
    with open_desk(scene) as desk, pytest.raises(Conflict, match="already there"):
        for _ in range(2):
            apply(desk, adding())
    assert desk.marks.counts["labels", "ship"] == 1


def test_a_folder_with_corrections_beside_its_own_labels_is_ambiguous(scene):
    labels = write_dota(scene.parent / "labelTxt/scene.txt", [BOX]).parent
    with open_desk(scene, labels), pytest.raises(RarebirdError, match="beside DOTA"):
        read_labels(scene.parent)
