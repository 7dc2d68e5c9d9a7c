import csv
import json
import shutil

import numpy as np
import pytest
from helpers import files, paint, write_image, write_text
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

import rarebird
from rarebird.classifier import learn
from rarebird.evaluation.confusion import score_chips

SIZES = {"=long": (22, 4), "round": (9, 9), "small": (4, 3)}


def write_chips(folder, counts, seed, side=32):
    rng = np.random.default_rng(seed)
    for (name, sides), count in zip(SIZES.items(), counts, strict=True):
        for n in range(count):
            box = (*rng.normal(side / 2, 1, 2), *sides, rng.normal(0, 0.1))
            write_image(
                folder / name / f"{n}.png", paint((side, side), [box], seed=seed + n)[..., 0]
            )
    return folder


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """Long-tailed chips, even ones to test on, and a model."""
    folder = tmp_path_factory.mktemp("chips")
    write_chips(folder / "test", (6, 6, 6), seed=1000)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(learn.STEPS, "normal", 120)
        rarebird.classify.learn(write_chips(folder / "train", (40, 8, 2), seed=0), folder / "model")
    return folder


def test_a_class_of_two_chips_is_learned(shell, place, tmp_path):
    arguments = place / "model", place / "test", "--confusion", tmp_path / "a.png"
    result = json.loads(shell("classify", "evaluate", *arguments, "--json")[1])
    assert (result["macro_f1"], result["confusion"]["small"]["small"]) == (1, 6)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_predict_takes_any_size_and_depth_and_keeps_names_as_text(shell, place, tmp_path):
    write_chips(tmp_path / "in", (1, 1, 1), seed=50, side=45)
    deep = paint((32, 32), [(16, 16, 22, 4, 0)])[..., 0].astype(np.uint16) * 257
    write_image(tmp_path / "in/deep.tif", deep)
    assert (
        shell("classify", "predict", place / "model", tmp_path / "in", "-o", tmp_path / "a.csv")[0]
        == 0
    )
    with (tmp_path / "a.csv").open() as file:
        assert [row[:2] for row in csv.reader(file)] == [
            ["image", "class"],
            ["'=long/0.png", "'=long"],
            ["deep.tif", "'=long"],
            ["round/0.png", "round"],
            ["small/0.png", "small"],
        ]


def test_a_seed_gives_one_model(place, tmp_path, monkeypatch):
    monkeypatch.setitem(learn.STEPS, "normal", 10)
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        rarebird.classify.learn(place / "train", tmp_path / name, seed=seed)
    assert files(tmp_path / "a") == files(tmp_path / "b")
    assert files(tmp_path / "a").keys() != files(tmp_path / "c").keys()


def test_scores_agree_with_scikit_learn():
    rng, names = np.random.default_rng(0), list("abcde")
    truth, given = rng.choice(names[:4], 200).tolist(), rng.choice(names[1:], 200).tolist()
    result = score_chips(truth, given, names)
    expected = precision_recall_fscore_support(truth, given, labels=names[:4], zero_division=0)
    ours = [(s.precision, s.recall, s.f1, s.chips) for s in result.classes.values()]
    np.testing.assert_allclose(ours, np.transpose(expected))
    rows = [list(row.values()) for row in result.confusion.values()]
    assert rows == confusion_matrix(truth, given, labels=names)[:4].tolist()


@pytest.mark.parametrize(
    ("extra", "command", "message"),
    [
        ("train/empty/notes.md", "classify learn train -o new", "has no chips"),
        ("train/round/cut.png", "classify learn train -o new", "cut.png"),
        ("", "classify learn lone -o new", "'small' has one chip"),
        ("", "classify learn . -o new", "not classes"),
        ("", "classify learn train/round -o new", "chips, but no folders"),
        ("test/other/a.png", "classify evaluate model test", "no class 'other'"),
        ("", "classify predict model test -o a.gpkg", ".csv"),
        ("", "classify predict missing test -o a.csv", "no model"),
        ("", "detect model test -o a.csv", "names chips"),
    ],
)
def test_bad_input_gets_a_message_before_training(
    shell, place, tmp_path, monkeypatch, extra, command, message
):
    monkeypatch.chdir(shutil.copytree(place, tmp_path / "here"))
    monkeypatch.setattr(learn, "learn_network", None)
    write_chips(tmp_path / "here/lone", (2, 2, 1), seed=0)
    if extra:
        write_text(tmp_path / "here" / extra, "?")
    status, out, err = shell(*command.split())
    assert (status, out) == (1, "")
    assert message in err.splitlines()[-1]
