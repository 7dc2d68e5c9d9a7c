import json
import shutil

import numpy as np
import pytest
from helpers import files, paint, shapely_iou, write_dota, write_image, write_text
from PIL import Image

import rarebird
from rarebird.experiments import bench, figures
from rarebird.experiments.halves import read_halves
from rarebird.experiments.printed import NOVEL, printed
from rarebird.experiments.protocols import PROTOCOLS
from rarebird.experiments.report import _summary
from rarebird.experiments.tables import choose_tables, runs_for
from rarebird.io.labels import read_labels

NAMES = ["plane", "baseball-diamond", "tennis-court", "ship", "<b>|tank"]
BOXES = [(40 + 60 * n, 50, 44, 30, n) for n in range(5)]


@pytest.fixture
def data(tmp_path, small_crops, monkeypatch):
    """As DOTA's download unpacks."""
    monkeypatch.setattr(figures, "_CROPS_A_CLASS", 1)
    for half, count in (("train", 3), ("val", 1)):
        for number in range(count):
            name, folder = f"P{half}{number}", tmp_path / "data" / half
            write_image(folder / f"images/{name}.png", paint((320, 100), BOXES, seed=number))
            write_dota(folder / f"labelTxt-v1.0/{name}.txt", BOXES, NAMES)
        write_dota(tmp_path / "data/train/labelTxt-v1.0/Task2_gt/Ptrain0.txt", BOXES[:1])
    return tmp_path / "data"


def models(folder):
    return {run.name: files(run / "model") for run in (folder / "runs").iterdir()}


def test_every_table_and_figure_and_nothing_twice(
    data, resnet, backbone, few_steps, shell, monkeypatch, tmp_path
):
    out = tmp_path / "out"
    options = ["--steps", 1, "--shots", 2, "--backbone", resnet, "--dinov2", backbone]
    command = ["reproduce", "dota", data, "-o", out, *options]
    status, plan, _ = shell(*command, "--tables", "all", "--seeds", 0, "--dry-run")
    assert (status, out.exists()) == (0, False)
    assert "Runs to do: 15" in plan

    assert shell(*command, "--tables", "all", "--seeds", 0)[0] == 0
    report = (out / "report.md").read_text()
    assert all(words in report for words in ("TFA", "Quick", "N = 4096", "All training labels"))
    assert "<b>" not in report
    for name in ("masking", "curve", "detections", "tsne"):
        assert f"({name}.png)" in report
        assert np.asarray(Image.open(out / f"{name}.png")).std() > 5
    saved = read_labels(out / "shots/2-shot-seed-0")
    assert sorted(saved.class_names) == sorted(NAMES * 2)
    found = out / "runs/fomc-2-shot-seed-0"
    scores = rarebird.evaluate(data / "val/labelTxt-v1.0", found / "found.csv").map50
    assert scores == pytest.approx(
        json.loads((found / "scores.json").read_text())["map50"], abs=1e-3
    )

    status, _, messages = shell(*command, "--tables", "seeds", "--seeds", "0,1")
    assert (status, messages.count("Run ")) == (0, 1)
    assert "±" in (out / "report.md").read_text().partition("| FOMC")[2]
    assert "other data or settings" in shell(*command, "--effort", "low")[2]


def test_test_data_decides_nothing_and_novel_boxes_do_not_reach_the_base(
    data, resnet, monkeypatch, tmp_path
):
    def reproduce(name):
        options = {"tables": "seeds", "shots": [2], "seeds": [0], "steps": 2, "backbone": resnet}
        rarebird.reproduce("dota", data, tmp_path / name, **options)
        return models(tmp_path / name)

    first = reproduce("first")
    assert rarebird.Model.load(tmp_path / "first/runs/base/model").classes == ("<b>|tank", "ship")

    write_image(data / "val/images/Pval0.png", paint((200, 200), BOXES[:2], colour=(0, 0, 255)))
    write_dota(data / "val/labelTxt-v1.0/Pval0.txt", BOXES[:2], NAMES[2:4])
    assert reproduce("other test") == first

    for file in (data / "train").rglob("*.txt"):
        write_dota(file, [(x, y + 20, 30, 20, 0) for x, y, *_ in BOXES[:3]] + BOXES[3:], NAMES)
    moved = reproduce("other novel boxes")
    assert moved["base"] == first["base"]
    assert moved["fomc-2-shot-seed-0"] != first["fomc-2-shot-seed-0"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("nwpu data -o out", "'positive image set'"),
        ("dota data -o data", "other files"),
        ("dota data -o out --tables abc", "--tables"),
        ("dota data -o out --seeds 1.5", "--seeds"),
        ("dota data -o out --shots 0", "--shots"),
    ],
)
def test_bad_input_is_refused_before_training(data, shell, monkeypatch, command, message):
    monkeypatch.chdir(data.parent)
    monkeypatch.setattr(bench, "learn_model", None)
    status, _, error = shell("reproduce", *command.split())
    assert (status, message in error, (data.parent / "out").exists()) == (1, True, False)


def hrsc_xml(class_id):
    box = {"cx": 400, "cy": 200, "w": 200, "h": 40, "ang": 0.523599}
    fields = "".join(f"<mbox_{key}>{value}</mbox_{key}>" for key, value in box.items())
    ship = f"<HRSC_Object><Class_ID>1000000{class_id}</Class_ID>{fields}</HRSC_Object>"
    return f"<HRSC_Image><HRSC_Objects>{ship}</HRSC_Objects></HRSC_Image>"


@pytest.mark.parametrize("folders", [("FullDataSet", "FullDataSet"), ("Train", "Test")])
def test_hrsc_as_it_unpacks(tmp_path, folders):
    for folder, stem, class_id, listing in zip(
        folders, "12", (16, 13), ("trainval", "test"), strict=True
    ):
        write_text(tmp_path / folder / f"Annotations/{stem}.xml", hrsc_xml(class_id))
        write_image(tmp_path / folder / f"AllImages/{stem}.bmp", paint((9, 9), []))
        write_text(tmp_path / f"ImageSets/{listing}.txt", f"{stem}\r\n")
    train, test, *_ = read_halves("hrsc", tmp_path)
    assert (train.classes, test.classes) == (["Tarawa"], ["Aircraft-carrier"])
    assert [path.name for path in test.images.values()] == ["2.bmp"]
    np.testing.assert_allclose(train.corners[0, 0], (323.40, 132.68), atol=0.01)


def test_a_real_hrsc_file(real_data):
    labels = read_labels(real_data / "formats/hrsc")
    assert shapely_iou(labels.boxes[0], (341.2143, 443.3325, 778.4297, 178.2595, -1.122944)) > 0.999


def test_nwpu_as_it_unpacks(tmp_path):
    image = write_image(tmp_path / "a.png", paint((9, 9), []))
    (tmp_path / "positive image set").mkdir()
    for number in range(8):
        write_text(tmp_path / f"ground truth/{number}.txt", "(1,1),(5,5),1 \r\n")
        shutil.copy(image, tmp_path / f"positive image set/{number}.png")
    train, test, *_ = read_halves("nwpu", tmp_path)
    assert (len(train), len(test), len({*train.images.values(), *test.images.values()})) == (
        6,
        2,
        8,
    )


@pytest.mark.parametrize("name", PROTOCOLS)
def test_printed_classes_agree_with_their_printed_mean(name):
    runs = runs_for(choose_tables("all", PROTOCOLS[name], None, None))
    rows = [row for run in runs if (row := printed(name, run.method, run.shots))]
    assert len(rows) >= 4
    for row in rows:
        mean = np.mean([row[each] for each in PROTOCOLS[name].novel])
        assert mean == pytest.approx(row[NOVEL], abs=0.011)


def test_the_interval_is_students():
    assert _summary([0.4, 0.5, 0.6]) == f"0.500 ± {4.303 * 0.1 / 3**0.5:.3f}"
