"""`synth chips`, and naming the boxes of a layer."""

import csv
import json

import numpy as np
import pytest
from helpers import files, paint, write_dota, write_image, write_text
from PIL import Image

import rarebird
from rarebird.classifier import learn
from rarebird.core.boxes import to_corners
from rarebird.io.chips import counts_of, find_chips
from rarebird.synthesis.captions import read_captioned

SHIP = """<annotation><filename>a.png</filename><object><name>Cargo</name><level_1>3</level_1>
<truncted>1</truncted><is_closed>0</is_closed><Ship_size>middle</Ship_size>
<Ship_location>sea</Ship_location><polygon><x1>20</x1><y1>26</y1><x2>60</x2><y2>26</y2>
<x3>60</x3><y3>34</y3><x4>20</x4><y4>34</y4></polygon></object></annotation>"""


@pytest.fixture
def harbour(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(80, 100, 3), dtype=np.uint8)
    write_image(tmp_path / "in/a.png", pixels)
    write_text(tmp_path / "in/a.xml", SHIP)
    return pixels


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (
            None,
            "ORS, optical remote sensing, Cargo, a merchant ship, of middle size, located at sea, "
            "cut by the edge of the image",
        ),
        ("a {Ship_size} {class}, {is_closed}", "a middle Cargo, 0"),
    ],
)
def test_a_chip_is_the_images_own_pixels_with_a_caption(harbour, tmp_path, template, expected):
    assert rarebird.synth.chips(tmp_path / "in", tmp_path / "out", caption=template) == {"Cargo": 1}
    line = json.loads((tmp_path / "out/metadata.jsonl").read_text())
    assert line == {"file_name": "Cargo/a-1.png", "text": expected}
    np.testing.assert_array_equal(Image.open(tmp_path / "out/Cargo/a-1.png"), harbour[2:58, 12:68])


def test_fitted_chips_are_filled_alike_and_any_class_stays_in_the_folder(tmp_path):
    boxes, names = [(50, 80, 32, 16, 0), (200, 80, 96, 48, 0)], ["../up", "50%"]
    write_image(tmp_path / "a.png", paint((300, 160), boxes))
    write_dota(tmp_path / "a.txt", boxes, names)
    rarebird.synth.chips(tmp_path / "a.txt", tmp_path / "out", size=40, fit=True)
    found = find_chips(tmp_path / "out")
    assert set(found) == set(names)
    for (chip,) in (each.values() for each in found.values()):
        grey = np.asarray(Image.open(chip).convert("L"), dtype=int)
        assert (grey > (grey[20, 20] + grey[0, 0]) / 2).sum() == pytest.approx(32 * 16, rel=0.15)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("in -o in", "already holds files"),
        ("in -o out --caption {weather}", "has only: Ship_location"),
        ("in -o out --classes boat", "no class 'boat'"),
        ("in -o out --srsdd in", "no `train` and `test`"),
    ],
)
def test_bad_input_writes_nothing(shell, harbour, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    before, (status, _, err) = files(tmp_path), shell("synth", "chips", *command.split())
    assert (status, files(tmp_path)) == (1, before) and message in err


def test_fusrs_joins_classes_and_gives_thin_ones_to_other(shell, tmp_path):
    for folder, count in {"Cargo/BulkCarrier": 20, "Tanker/Oil": 20, "Tug/Tug": 7}.items():
        for n in range(count):
            write_image(tmp_path / f"fusar/{folder}/Ship_N{n:04}.tiff", np.full((20, 20), n, "u1"))
    for half, counts in {"train": (2, 1, 1, 1), "test": (4, 3, 7, 9)}.items():
        names = np.repeat(["Container", "Cell-Container", "ore-oil", "Dredger"], counts)
        boxes = [(10 + 10 * n, 20, 8, 4, 0) for n in range(len(names))]
        write_image(tmp_path / f"srsdd/{half}/images/1.png", paint((256, 256), boxes))
        write_dota(tmp_path / f"srsdd/{half}/labels/1.txt", boxes, names)
    arguments = tmp_path / "fusar", "--srsdd", tmp_path / "srsdd", "--size", 16
    status, out, _ = shell("synth", "chips", *arguments, "-o", tmp_path / "out")
    assert [counts_of(find_chips(tmp_path / "out" / half)) for half in ("train", "test")] == [
        {"cargo": 17 + 3, "other": 6 + 1, "tanker": 17 + 1},
        {"cargo": 3 + 7, "other": 1 + 9, "tanker": 3 + 7},
    ]
    totals = [line.split() for line in out.splitlines() if line.startswith("all")]
    assert (status, totals) == (0, [["all", "47", "28"], ["all", "45", "30"]])


def test_a_classifier_of_cut_chips_names_a_layer_of_a_deep_scene(shell, tmp_path, monkeypatch):
    monkeypatch.setitem(learn.STEPS, "normal", 60)
    monkeypatch.chdir(tmp_path)
    names = ["long", "round"] * 6
    boxes = [(30 + 40 * n, 30, *((24, 4) if n % 2 == 0 else (10, 10)), 0) for n in range(12)]
    deep = paint((512, 512), boxes)[..., 0].astype(np.uint16) * 20
    write_image(tmp_path / "a.tif", deep, crs="EPSG:32631")
    write_dota(tmp_path / "a.txt", boxes[:8], names[:8])
    rarebird.synth.chips("a.txt", "chips")
    rarebird.classify.learn("chips", "model")
    corners = to_corners(np.array(boxes, dtype=float)).reshape(-1, 8).tolist()
    lines = [f"a.tif,ship,0.{n + 10},{','.join(map(str, c))}\n" for n, c in enumerate(corners)]
    write_text(
        tmp_path / "found.csv", "".join(["image,class,score,x1,y1,x2,y2,x3,y3,x4,y4\n", *lines])
    )

    assert shell("classify", "predict", "model", "found.csv", "-o", "named.gpkg")[0] == 0
    assert shell("classify", "predict", "model", "named.gpkg", "-o", "again.csv")[0] == 0
    with (tmp_path / "again.csv").open() as file:
        rows = [(r["class"], r["detected_as"], float(r["score"])) for r in csv.DictReader(file)]
    assert rows == [(name, name, (n + 10) / 100) for n, name in enumerate(names)]
    assert (
        "would be lost" in shell("classify", "predict", "model", "found.csv", "-o", "found.csv")[2]
    )
    assert rarebird.synth.chips("named.gpkg", "more") == {"long": 6, "round": 6}


@pytest.mark.parametrize("name", ["ship/a.png", "ship\\a.png", "./ship/a.png ", "ship/b.png"])
def test_an_edited_caption_finds_its_chip_or_is_missed_aloud(tmp_path, caplog, name):
    write_image(tmp_path / "ship/a.png", paint((32, 32), []))
    write_text(tmp_path / "metadata.jsonl", json.dumps({"file_name": name, "text": "a tug"}))
    is_found = read_captioned(tmp_path).captions == ["a tug"]
    assert is_found == ("a.png" in name) != ("no line for ship/a.png" in caplog.text)
