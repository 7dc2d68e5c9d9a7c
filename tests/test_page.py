"""The page, in Chromium."""

import time
import warnings
import zipfile

import numpy as np
import pyogrio
import pytest
import shapely
from helpers import corners, detections, on_map, paint, shapely_iou, squares_scene, write_image
from playwright.sync_api import expect
from serving import Server, chromium, click_at, drag, find_chromium, on_screen

import rarebird
from rarebird.io.labels import read_labels
from rarebird.io.layers import write_detections
from rarebird.io.rasters.raster import read_scene

pytestmark = pytest.mark.skipif(not find_chromium(), reason="needs Chromium on the PATH")

NAME = "<b>x</b>"
BOXES_SHOWN = 'import(new URL("map.js", location.href)).then((map) => map.things().length)'
PATIENCE = {"timeout": 400_000}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as context:
        yield context


@pytest.fixture
def open_page(browser):
    """Fails if a page has an error of its own, or asks any other place for anything."""
    faults, pages = [], []

    def open_(server):
        pages.append(page := browser.new_page())
        own = (server.address, "blob:", "data:")
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda each: each.url.startswith(own) or faults.append(each.url))
        page.goto(server.address)
        page.wait_for_url("**/#*")
        return page

    yield open_
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture
def scene(tmp_path):
    return write_image(tmp_path / "scene.tif", squares_scene()[0], crs="EPSG:32631")


def start_boxing(page, name):
    page.get_by_label("What are you looking for?").fill(name)
    page.keyboard.press("Enter")


def saved(page, scene):
    expect(page.locator("#saved")).to_have_text("")
    return read_labels(scene.with_name("scene.review.gpkg"))


def wait_for_boxes(page, least):
    deadline = time.monotonic() + 30
    while page.evaluate(BOXES_SHOWN) < least:
        assert time.monotonic() < deadline


def download(page, button, path):
    with page.expect_download() as coming:
        page.click(button)
    coming.value.save_as(path)
    return path


def test_draw_learn_detect_reject_learn_again_and_export(scene, backbone, open_page, tmp_path):
    boxes = squares_scene()[1]
    with Server(scene, "--backbone", backbone, "--effort", "low") as server:
        page = open_page(server)
        start_boxing(page, NAME)
        for box in boxes[:4]:
            click_at(page, corners(box)[:3])
        drawn = saved(page, scene)
        assert list(drawn.class_names) == [NAME] * 4
        assert min(map(shapely_iou, drawn.boxes, boxes[:4], strict=True)) > 0.95

        page.keyboard.press("l")
        expect(page.get_by_role("progressbar")).to_be_visible()
        count = page.locator("#sliders output")
        expect(count).to_have_text("12", **PATIENCE)  # it detects when it has learned
        expect(page.locator("#job")).to_be_hidden()
        expect(page.locator("#classes bdi, #sliders bdi, #gallery bdi").last).to_have_text(NAME)
        assert page.locator("bdi *").count() == 0

        wait_for_boxes(page, 12)
        click_at(page, [boxes[-1][:2]])
        page.keyboard.press("x")
        expect(page.locator("#accept")).to_be_enabled()
        page.keyboard.press("a")
        labels = saved(page, scene)
        ((rejected,),) = labels.remarks.values()
        assert len(labels) == 5
        assert shapely_iou(shapely.polygons(np.reshape(rejected.points, (4, 2))), boxes[-1]) > 0.6

        page.click("#learn")
        titles = set()

        def is_done(state):
            titles.add(state["job"]["title"])
            return state["rounds"] == 2 and state["searched"] and not state["job"]["verb"]

        server.wait_until(is_done)
        assert "Finding unboxed objects" not in titles  # it went on from the first round
        counts = server.ask("state")["classes"][0]
        expect(count).to_have_text(str(counts["boxed"] + counts["found"]))
        shown = int(count.inner_text())
        layer = download(page, "#export-layer", tmp_path / "out/found.gpkg")
        zipped = download(page, "#export-model", tmp_path / "out/model.zip")
        page.get_by_role("slider").fill("1")
        expect(count).to_have_text("5")

    shapes = shapely.from_wkb(pyogrio.raw.read(layer, layer="detections")[2])
    assert len(shapes) == shown
    assert not shapely.contains(shapes, on_map(boxes[-1]).centroid).any()
    assert all(shapely.contains(shapes, on_map(box).centroid).any() for box in boxes[:4])
    zipfile.ZipFile(zipped).extractall(zipped.parent)
    (card,) = rarebird.info(zipped.parent / "model").classes
    assert (card.name, card.shots) == (NAME, 5)


def test_each_edit_by_pointer_and_by_key_is_saved_and_undone(scene, open_page):
    def box():
        return saved(page, scene).boxes[0]

    with Server(scene) as server:
        page = open_page(server)
        start_boxing(page, "a")
        click_at(page, [(100, 100), (200, 100), (150, 140)])
        assert box() == pytest.approx([150, 120, 100, 40, 0], abs=1.5)
        page.keyboard.press("v")
        click_at(page, [(150, 120)])
        drag(page, (150, 120), (250, 220))
        assert box() == pytest.approx([250, 220, 100, 40, 0], abs=1.5)
        drag(page, (300, 240), (340, 260))
        assert box() == pytest.approx([270, 230, 140, 60, 0], abs=2)
        pixel = float(page.evaluate("location.hash").split(",")[-1])
        drag(page, (340 + 26 * pixel, 230), (370, 330))
        assert box()[4] == pytest.approx(np.pi / 4, abs=0.03)

        before = box()
        for key in ("ArrowRight", "Shift+ArrowUp", "e"):  # faster than the answers come
            page.keyboard.press(key)
        change = 2 * pixel, 0, 2 * pixel, 0, np.pi / 90
        assert box() - before == pytest.approx(change, abs=0.01)
        page.keyboard.press("n")
        page.keyboard.type("b\n")
        assert list(saved(page, scene).class_names) == ["b"]
        page.keyboard.press("Delete")
        assert not len(saved(page, scene))

        for _ in range(8):
            page.keyboard.press("Control+z")
        assert box() == pytest.approx([150, 120, 100, 40, 0], abs=1.5)
        assert list(saved(page, scene).class_names) == ["a"]
        page.keyboard.press("Control+Shift+z")
        assert box()[:2] == pytest.approx([250, 220], abs=1.5)

        page.keyboard.press("c")
        click_at(page, [(20, 30), (400, 300)])
        regions = saved(page, scene).remarks["scene.tif"]
        assert {(each.kind, each.class_name) for each in regions} >= {("complete", "a")}
        click_at(page, [(200, 30)])
        page.keyboard.press("Delete")
        assert not saved(page, scene).remarks


def test_two_tabs_and_a_reload_lose_nothing(scene, open_page):
    with Server(scene) as server:
        first, second = open_page(server), open_page(server)
        for page, name, top in ((first, "a", 100), (second, "b", 300)):
            page.fill("#name", name)
            page.press("#name", "Enter")
            click_at(page, [(100, top), (200, top), (150, top + 40)])
        saved(second, scene)
        second.reload()
        for page in (first, second):
            expect(page.locator("#classes small")).to_have_text(["1 boxed"] * 2)

        wait_for_boxes(second, 2)
        click_at(second, [(150, 120)])
        drag(second, (150, 120), (450, 120))
        saved(second, scene)
        first.keyboard.press("Control+z")  # of a box that the other tab has since moved
        expect(first.get_by_role("alert")).to_contain_text("changed in another tab")
        assert saved(first, scene).boxes[:, 0] == pytest.approx([450, 150], abs=1.5)
        wait_for_boxes(first, 2)
    expect(first.get_by_role("alert")).to_contain_text("server has stopped")
    click_at(first, [(300, 200), (400, 200), (350, 240)])
    for _ in range(2):
        first.wait_for_event("requestfailed", lambda request: request.url.endswith("state"))
    expect(first.get_by_role("alert")).to_contain_text("Not saved")
    assert first.evaluate(BOXES_SHOWN) == 2


def test_the_highlight_keeps_its_place_as_answers_reorder_the_gallery(scene, open_page, tmp_path):
    boxes = [(40 + 60 * (n % 10), 60 + 90 * (n // 10), 40, 20, 0) for n in range(30)]
    write_detections(detections(boxes, [read_scene(scene, scene.name)]), tmp_path / "found.gpkg")
    with Server(scene, "--finds", tmp_path / "found.gpkg") as server:
        page = open_page(server)
        cards = page.locator("#gallery li")
        expect(cards).to_have_count(30)
        page.keyboard.press("s")
        skipped = cards.first.inner_text()
        for _ in range(3):
            following = cards.nth(2).inner_text()
            with page.expect_response("**/gallery?*") as answer:
                page.keyboard.press("x")
            scores = (f"{find['score']:.2f}" for find in answer.value.json())
            least_certain = next(each for each in scores if each not in skipped + following)
            expect(cards.nth(2)).to_contain_text(least_certain)
            assert cards.all_inner_texts()[:2] == [skipped, following]
            expect(cards.nth(1)).to_have_attribute("aria-current", "true")


def draw_in_a_gis(labels, name):
    shape, names = shapely.box(200, -120, 250, -100), np.array([name], dtype=object)
    how = {"layer": "labels", "append": True, "geometry_type": "Polygon"}
    with warnings.catch_warnings(action="ignore"):  # of having no CRS
        pyogrio.raw.write(labels, shapely.to_wkb([shape]), [names], ["class"], **how)


def test_a_shape_with_no_image_or_class_shows_on_the_only_picture(tmp_path, open_page):
    write_image(tmp_path / "a.png", paint((300, 200), []))
    with Server(tmp_path) as server:
        draw_in_a_gis(tmp_path / "labels.review.gpkg", None)
        page = open_page(server)
        wait_for_boxes(page, 1)
        start_boxing(page, "a")
        page.keyboard.press("c")
        click_at(page, [(20, 20), (280, 180), (225, 110)])
        page.keyboard.press("2")
        expect(page.locator("#classes small")).to_have_text(["0 boxed", "1 boxed"])
        expect(page.locator("#unplaced")).to_be_hidden()
    labels = read_labels(tmp_path / "labels.review.gpkg")
    assert (list(labels.class_names), len(labels.remarks["a.png"])) == (["a"], 1)


def test_a_folder_is_stepped_through(tmp_path, open_page):
    for name in ("a.png", "deep/<i>b.png"):
        write_image(tmp_path / name, paint((300, 200), []))
    with Server(tmp_path) as server:
        page = open_page(server)
        start_boxing(page, "a")
        page.keyboard.press("PageDown")
        page.wait_for_url("**/#1,*")
        expect(page.locator("#image option:checked")).to_have_text("deep/<i>b.png")
        click_at(page, [(100, 100), (200, 100), (150, 140)])
        expect(page.locator("#classes small")).to_have_text("1 boxed")
        page.mouse.move(*on_screen(page, [(50.5, 60.5)])[0])
        expect(page.locator("#pixel")).to_have_text("pixel (50, 60)")
        expect(page.locator("#format option")).to_have_text(["GeoPackage", "CSV"])
    labels = read_labels(tmp_path / "labels.review.gpkg")
    assert labels.images[labels.image_names[0]] == tmp_path / "deep/<i>b.png"
    assert labels.boxes[0] == pytest.approx([150, 120, 100, 40, 0], abs=1)


def test_a_shape_that_could_be_on_any_picture_is_reported(tmp_path, open_page):
    for name in ("a.png", "b.png"):
        write_image(tmp_path / name, paint((300, 200), []))
    with Server(tmp_path) as server:
        page = open_page(server)
        draw_in_a_gis(tmp_path / "labels.review.gpkg", "a")
        expect(page.locator("#unplaced")).to_be_visible()
        expect(page.locator("#unplaced")).to_contain_text("Not shown: 1 of")
