import json

import numpy as np
import pytest
from helpers import corners, files, paint, random_boxes, write_dota, write_image, write_text
from PIL import Image
from rasterio import Affine
from rasterio.control import GroundControlPoint

import rarebird
from rarebird import RarebirdError
from rarebird.io.labels import read_labels

OUTPUTS = {"dota": "out", "yolo": "out", "coco": "a.json", "geojson": "a.geojson", "gpkg": "a.gpkg"}
CLASSES = ("Liquid Cargo Ship", "=1+1", "<b>x</b>", "no", "007", "船", "Boeing 747", "a: 'b\"")
GREY = np.full((300, 400), 9, np.uint8)
SHIP = (200, 100, 80, 20, 0.5)


def table(labels):
    order = np.lexsort(
        (
            labels.corners[:, 0, 0].round(1),
            labels.class_names.astype(str),
            labels.image_names.astype(str),
        )
    )
    return labels[order]


@pytest.mark.parametrize("to", OUTPUTS)
@pytest.mark.parametrize("seed", range(4))
def test_write_and_read_agree(tmp_path, to, seed):
    rng = np.random.default_rng(seed)
    gcps = [
        GroundControlPoint(y, x, 10 + x * 1e-4, 60 - y * 5e-5) for x in (0, 400) for y in (0, 300)
    ]
    places = {
        "港口 é/port (1).v2.TIF": {
            "crs": "EPSG:32631",
            "transform": Affine(20, 5, 5e5, -5, -20, 5e6),
        },
        "a/same.tif": {"crs": "EPSG:4326", "transform": Affine(1e-4, 0, 179.98, 0, -1e-4, 60)},
        "b/same.tif": {"crs": "EPSG:4326", "transform": None, "gcps": gcps},
        "plain.png": {},
    }
    for name in list(places)[seed - 1 : seed] or places:
        image = write_image(tmp_path / "in" / name, GREY, **places[name])
        # Any quadrilateral, with corners past the border.
        outlines = np.array([corners(box) for box in random_boxes(rng, 25, 300)]) + rng.uniform(
            0, 0.5, (25, 4, 2)
        )
        rows = (
            f"{' '.join(map(str, each.ravel()))} {rng.choice(CLASSES)} {rng.integers(2)}"
            for each in outlines
        )
        write_text(image.with_suffix(".txt"), "\n".join(rows))
    given, output = table(read_labels(tmp_path / "in")), tmp_path / OUTPUTS[to]
    assert sum(rarebird.convert(tmp_path / "in", output, to=to).values()) == len(given)

    back = read_labels(output, tmp_path / "in")
    assert (back.images, len(back)) == (given.images, len(given))
    for row in range(len(given)):
        same = back[
            (back.image_names == given.image_names[row])
            & (back.class_names == given.class_names[row])
        ]
        gaps = (
            abs(same.corners[:, :, None] - given.corners[row]).max(axis=3).min(axis=1).max(axis=1)
        )
        # GeoJSON cuts a shape at 180°, and its halves come back as the box round them.
        is_cut = to == "geojson" and abs(given.boxes[row, 0] - 200) < 45
        assert gaps.min() < (1 if is_cut else 0.006)
        assert to == "yolo" or same.difficult[gaps.argmin()] == given.difficult[row]


@pytest.mark.parametrize("to", ["yolo", "coco"])
def test_upright_labels_and_empty_images_stay_so(tmp_path, to):
    for name, text in {"a": "(10,20),(50,40),1", "b": ""}.items():
        write_text(write_image(tmp_path / f"in/{name}.png", GREY).with_suffix(".txt"), text)
    rarebird.convert(tmp_path / "in", tmp_path / OUTPUTS[to], to=to)
    back = read_labels(tmp_path / OUTPUTS[to], tmp_path / "in")
    assert (back.upright, list(back.images)) == (True, ["a.png", "b.png"])
    np.testing.assert_allclose(back.boxes, [(30, 30, 40, 20, 0)], atol=1e-4)


def test_what_other_tools_will_read(shell, tmp_path):
    write_image(tmp_path / "a.png", np.zeros((500, 1000), np.uint8))
    labels = write_dota(tmp_path / "a.txt", [(400, 200, 200, 40, 0)], "ship")
    for to in ("yolo", "coco"):
        assert shell("convert", labels, "-o", tmp_path / OUTPUTS[to], "--to", to)[0] == 0
    assert (tmp_path / "out/data.yaml").read_text() == "names:\n  0: ship\n"
    row = list(map(float, (tmp_path / "out/a.txt").read_text().split()))
    assert row == [0, 0.5, 0.36, 0.5, 0.44, 0.3, 0.44, 0.3, 0.36]
    (annotation,) = json.loads((tmp_path / "a.json").read_text())["annotations"]
    assert (annotation["bbox"], annotation["area"]) == ([300, 180, 200, 40], 8000)


def test_convert_erases_nothing(tmp_path):
    write_image(tmp_path / "in/a.png", GREY)
    write_dota(tmp_path / "in/a.txt", [SHIP])
    write_text(tmp_path / "mine/b.txt", "mine")
    before = files(tmp_path / "in")
    for output, to, message in [
        ("in", "yolo", "being converted"),
        ("mine", "dota", "mixed in"),
        ("in/a.png", "coco", ".json"),
    ]:
        with pytest.raises(RarebirdError, match=message):
            rarebird.convert(tmp_path / "in", tmp_path / output, to=to)
    assert (files(tmp_path / "in"), files(tmp_path / "mine")) == (before, {"b.txt": b"mine"})


@pytest.fixture
def untidy(tmp_path):
    """Ten images: five have lost their label files, and two have empty ones."""
    for n in range(10):
        write_image(tmp_path / f"set/images/{n}.tif", paint((400, 300), [SHIP]), "EPSG:32631")
    for n in range(5):
        write_dota(tmp_path / f"set/labelTxt/{n}.txt", [SHIP] * (n < 3), "ship")
    return tmp_path / "set"


def test_missing_and_empty_files_are_counted_apart_before_training(shell, untidy, monkeypatch):
    result = json.loads(shell("check", untidy, "--json")[1])
    assert (result["unlabelled"], result["empty"]) == (
        [f"{n}.tif" for n in range(5, 10)],
        ["3.tif", "4.tif"],
    )
    assert result["classes"]["ship"] == {
        "boxes": 3,
        "difficult": 0,
        "images": 3,
        "length_px": [80] * 3,
        "width_px": [20] * 3,
        "length_m": 40,
    }
    monkeypatch.setattr("rarebird.learning.learn_model", lambda *_: exit(9))
    status, _, err = shell("learn", untidy, "-o", untidy.with_name("model"))
    assert status == 9
    assert "Of 10 images, 5 have no label file and 2 have an empty one" in err


def test_suspect_boxes_and_other_problems(shell, untidy):
    flawed = [
        SHIP,
        (9, 9, 70, 0, 0),
        (900, 9, 80, 20, 0),
        (200, 150, 5000, 90, 0),
        (9, 99, 8, 4, 0),
    ]
    write_dota(untidy / "labelTxt/0.txt", [SHIP, *flawed, SHIP], ["ship"] * 6 + ["Ship"])
    write_dota(untidy / "labelTxt/lost.txt", [SHIP], "ship")
    write_text(untidy / "images/1.tif", "")
    result = rarebird.check(untidy)
    assert [each.reason.split()[0] for each in result.suspects] == [
        "repeats",
        "under",
        "outside",
        "larger",
        "over",
    ]
    assert result.missing_images == ["lost"]
    assert "1.tif" in result.problems[0]
    assert "'Ship' and 'ship'" in result.problems[1]
    status, out, _ = shell("check", untidy, "--preview", untidy / "preview.jpg")
    assert (status, "Suspect boxes: 5" in out) == (0, True)


@pytest.mark.parametrize("side", [400, 9000])
def test_the_preview_draws_the_box_round_its_object(tmp_path, side):
    pixels = np.zeros((300, side, 3), np.uint8)
    pixels[:, :400] = paint((400, 300), [SHIP], colour=(255, 255, 255))
    write_image(tmp_path / "a.tif", pixels)
    rarebird.check(write_dota(tmp_path / "a.txt", [SHIP]), preview=tmp_path / "a.png")
    picture = np.asarray(Image.open(tmp_path / "a.png"))[30:-45].astype(int)
    thing, outline = (np.argwhere(abs(picture - c).max(axis=2) < 9) for c in (255, (255, 214, 10)))
    assert np.ptp(thing, axis=0).min() > 100
    np.testing.assert_allclose(
        [outline.min(0), outline.max(0)], [thing.min(0), thing.max(0)], atol=6
    )
