import json
import shutil
import subprocess
import sys

import pyogrio
import pytest
from helpers import write_dota, write_text
from PIL import Image

import rarebird
from rarebird.recipes.quick import detector, learn


@pytest.mark.parametrize("output", [["a.csv"], ["a.gpkg"], ["a.geojson"], ["task1", "--dota"]])
def test_detect_then_evaluate(shell, model_folder, site, tmp_path, output):
    path = tmp_path / "new folder" / output[0]
    status, out, _ = shell("detect", model_folder, site / "scene.tif", "-o", path, *output[1:])
    assert (status, out.split()) == (0, ["class", "count", "block", "12"])
    status, out, _ = shell("evaluate", site / "truth", path, "--json")
    assert json.loads(out)["map50"] == json.loads(out)["classes"]["block"]["ap50"] == 1
    assert "1.000" in shell("evaluate", site / "truth", path)[1]


def test_learn_then_info(shell, site, backbone, few_steps, tmp_path):
    name = "[red]Liquid Cargo Ship"
    labels = write_dota(
        tmp_path / "a.txt", [(90, 90, 60, 44, 0), (250, 90, 60, 44, 0)], [name, "x"]
    )
    options = [
        "--images",
        site / "scene.tif",
        "--backbone",
        backbone,
        "--classes",
        name,
        "--upright",
    ]
    for seed in (1, 7):
        assert shell("learn", labels, "-o", tmp_path / "m", "--seed", seed, *options)[0] == 0
        write_text(tmp_path / "m/notes.md", "mine")
    assert len(list((tmp_path / "m").iterdir())) == 3  # old weights go, and the notes stay
    assert name in shell("info", tmp_path / "m")[1]
    card = json.loads(shell("info", tmp_path / "m", "--json")[1])
    assert (card["seed"], card["upright"], len(card["classes"])) == (7, True, 1)
    assert card["resolution_m"] == pytest.approx(0.5, rel=1e-3)


@pytest.fixture
def workplace(tmp_path, site, model_folder, monkeypatch):
    """Good and bad inputs, with earlier outputs, in a place where no long work can start."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(learn, "fill_bank", None)
    monkeypatch.setattr(detector.QuickDetector, "predict", None)
    scene, row = (site / "scene.tif").read_bytes(), (site / "scene.txt").read_text()
    for name, text in {"good": row, "bad": row + "1 2 3\n", "empty": "", "cut": row}.items():
        write_text(tmp_path / f"{name}.txt", text)
        (tmp_path / f"{name}.tif").write_bytes(scene[: len(scene) // 2] if name == "cut" else scene)
    write_text(tmp_path / "alone.txt", row)
    write_dota(tmp_path / "far.txt", [(5000, 5000, 9, 9, 0)])
    write_text(tmp_path / "old.csv", "image,class,score,x1,y1,x2,y2,x3,y3,x4,y4\n")
    write_text(tmp_path / "notes.csv", "earlier")
    write_text(tmp_path / "cut.gpkg", "SQLite format 3")
    write_text(tmp_path / "documents/thesis.md", "mine")
    card = (model_folder / "model.json").read_text()
    for name, text in {
        "model": card,
        "newer": card.replace('"rarebird_format": 1', '"rarebird_format": 2'),
        "cut-card": card[:100],
        "odd-card": card.replace('"threshold": ', '"threshold": -'),
        "misfit": card.replace('"hidden_size": 32', '"hidden_size": 64'),
        "cut-weights": card,
        "no-weights": card,
    }.items():
        write_text(shutil.copytree(model_folder, tmp_path / name) / "model.json", text)
    (weights,) = (tmp_path / "cut-weights").glob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-9])
    (tmp_path / "no-weights" / weights.name).unlink()
    return tmp_path


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("learn missing.txt -o model", "no labels at missing.txt"),
        ("learn bad.txt -o model", "bad.txt, line 4"),
        ("learn empty.txt -o model", "No boxes"),
        ("learn good.tif -o model", "DOTA"),
        ("learn cut.txt -o model", "cut.tif"),
        ("learn alone.txt -o model", "--images"),
        ("learn far.txt --images good.tif -o model", "outside"),
        ("learn good.txt --images missing -o model", "missing"),
        ("learn good.txt --classes blok -o model", "no class 'blok'. Choose from: block"),
        ("learn good.txt --shots 0 -o model", "--shots"),
        ("learn good.txt --seed -1 -o model", "--seed"),
        ("learn good.txt --effort most -o model", "most"),
        ("learn good.txt --device tpu -o model", "tpu"),
        ("learn good.txt --backbone documents -o model", "DINOv2"),
        ("learn good.txt -o documents", "not a rarebird model"),
        ("learn good.txt -o old.csv", "it is a file"),
        ("learn good.txt -o old.csv/model", "Can't write"),
        ("learn good.txt", "--output"),
        ("learn good.txt -o model --base model --recipe fomc", "by the quick recipe"),
        ("learn good.txt -o model --base model --upright", "oriented boxes"),
        ("learn good.txt -o model --base model --without masking", "--recipe fomc"),
        ("learn good.txt -o model --base model --backbone documents", "Leave --backbone out"),
        ("learn good.txt -o model --base old.csv --backbone documents", "Leave --backbone out"),
        ("learn good.txt -o model --base model --bands 3,2,1", "not as linear values in band 3, 2"),
        ("learn good.txt -o model --base missing", "no model at missing"),
        ("learn good.txt -o model --base old.csv", "S2A-Net checkpoint"),
        ("learn good.txt -o model --without masking", "--recipe fomc"),
        ("learn good.txt -o model --recipe fomc --without mask", "--without"),
        ("learn good.txt -o model --recipe fomc --backbone documents", "ResNet-18"),
        ("pretrain good.txt -o model --steps 0", "--steps"),
        ("detect missing good.tif -o old.csv", "no model at missing"),
        ("detect newer good.tif -o old.csv", "Upgrade"),
        ("detect cut-card good.tif -o old.csv", "damaged"),
        ("detect odd-card good.tif -o old.csv", "threshold"),
        ("detect misfit good.tif -o old.csv", "damaged"),
        ("detect cut-weights good.tif -o old.csv", "cut off"),
        ("detect no-weights good.tif -o old.csv", "damaged"),
        ("detect model good.tif cut.tif -o old.csv", "cut.tif"),
        ("detect model missing.tif -o old.csv", "missing.tif"),
        ("detect model documents -o old.csv", "No image"),
        ("detect model good.tif -o good.tif", ".gpkg"),
        ("detect model good.tif -o old.csv/a.csv", "Can't write"),
        ("detect model good.tif -o old.csv --min-score 50", "--min-score"),
        ("detect model good.tif -o old.csv --bands 4", "lacks the band 4"),
        ("detect model good.tif -o old.csv --bands 1,2,3,1", "--bands"),
        ("detect model good.tif -o old.csv --area missing.gpkg", "--area"),
        ("detect model good.tif -o old.csv --area good.txt", "not a GeoPackage"),
        ("learn good.txt -o model --class-field kind", "map layers"),
        ("check good.txt --preview a.pdf", ".png"),
        ("check bad.txt", "bad.txt, line 4"),
        ("convert alone.txt -o new --to yolo", "--images"),
        ("convert good.txt -o old.csv --to dota", "it is a file"),
        ("convert good.txt -o new --to voc", "voc"),
        ("evaluate good.txt notes.csv", "no column"),
        ("detect model good.tif -o notes.csv", "of your own"),
        ("evaluate good.txt cut.gpkg", "cut.gpkg"),
        ("evaluate good.txt missing.csv", "missing.csv"),
        ("info cut-weights", "damaged"),
        ("demo -o old.csv", "it is a file"),
    ],
)
def test_bad_input_gets_one_early_message_and_changes_nothing(shell, workplace, command, message):
    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in workplace.rglob("*")}

    before = snapshot()
    status, out, err = shell(*command.split())
    assert status in (1, 2)
    assert out == ""
    assert err.startswith("Error: ")
    assert err.count("\n") == 1
    assert message in err
    assert snapshot() == before


def test_light_verbs_do_not_import_torch(model_folder, site, tmp_path):
    rarebird.detect(model_folder, site / "scene.tif", tmp_path / "a.csv")
    verbs = (["--help"], ["info", model_folder], ["evaluate", site / "truth", tmp_path / "a.csv"])
    convert = ["convert", site / "truth", "-o", tmp_path / "a.gpkg", "--to", "gpkg"]
    for arguments in (*verbs, convert, ["check", site / "truth"]):
        command = [sys.executable, "-X", "importtime", "-m", "rarebird", *arguments]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "cyclopts" in imports
        assert " torch\n" not in imports


def test_version(shell):
    assert shell("--version")[:2] == (0, f"{rarebird.__version__}\n")


def test_the_demo_with_the_published_backbone(shell, tmp_path):
    status, out, _ = shell("demo", "-o", tmp_path)
    assert status == 0
    assert all(words in out for words in ("generated", "rarebird learn", "rarebird detect"))
    assert rarebird.evaluate(tmp_path / "demo-truth", tmp_path / "demo-found.gpkg").map50 > 0.5
    assert pyogrio.read_info(tmp_path / "demo-found.gpkg", "detections")["crs"] == "EPSG:32626"
    assert Image.open(tmp_path / "demo-found.png").width == 1600
