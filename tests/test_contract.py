"""What `inference` may assume of every recipe's `Detector`."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_objects, paint, shrink_fomc, squares_scene, write_image

import rarebird
from rarebird.core.boxes import canonical
from rarebird.core.detector import Level
from rarebird.inference.graph import GraphDetector
from rarebird.models import centre_head, device
from rarebird.recipes.detector import TorchDetector
from rarebird.recipes.export import export_graph
from rarebird.recipes.fomc import plan
from rarebird.recipes.student import learn as student_learn
from rarebird.recipes.student.detector import Settings, StudentDetector


@pytest.fixture(scope="module")
def student(model_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("student")
    for name, turns in (("a", 0), ("b", 2), ("c", 1)):
        write_image(folder / f"{name}.tif", np.rot90(squares_scene()[0], turns))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(student_learn.BUDGETS, "normal", student_learn.Budget(1e8, steps=150))
        patch.setattr(student_learn, "_BATCH", 4)
        rarebird.distill(model_folder, folder, folder / "model")
    return folder / "model"


@pytest.fixture(scope="module", params=["quick", "fomc", "student"])
def model(request, site):
    if request.param != "fomc":
        name = "student" if request.param == "student" else "model_folder"
        return rarebird.Model.load(request.getfixturevalue(name))
    with pytest.MonkeyPatch.context() as patch:
        shapes = plan.SHAPES
        shrink_fomc(patch.setattr)
        patch.setattr(plan, "SHAPES", shapes)
        return rarebird.pretrain(site / "truth", images=site, steps=120)


def test_a_batch_of_tiles(model):
    detector = model.detector("cpu")
    (level, *_), side = detector.levels, 140 // detector.multiple * detector.multiple
    box = (side / 2, side / 2, 60 * level.scale, 44 * level.scale, 0.3)
    tiles = np.stack([paint((2 * side, side), boxes) for boxes in ([], [box])])
    found = detector.predict(tiles, level, min_score=0.3)
    assert found.classes == detector.classes
    assert set(found.scene_ids) == {1}
    assert ((found.scores >= 0.3) & (found.scores <= 1)).all()
    np.testing.assert_allclose(found.boxes, canonical(found.boxes))
    assert_same_objects(found[found.scores.argmax()].boxes, [box], 0.5)
    assert len(detector.predict(tiles, level, min_score=1)) == 0


def test_a_saved_model_finds_the_same_objects(model, site, tmp_path):
    model.save(tmp_path)
    fresh, reloaded = (rarebird.detect(each, site / "scene.tif") for each in (model, tmp_path))
    assert fresh.boxes.tolist() == reloaded.boxes.tolist()
    assert rarebird.evaluate(site / "truth", reloaded).map50 > 0.8


def test_an_export_gives_the_same_boxes_and_the_docs_example_runs_it(model, tmp_path, monkeypatch):
    rarebird.export(model, file := tmp_path / "a.onnx")
    for module in (device, centre_head):
        monkeypatch.setattr(module, "has_bfloat16", lambda _: False)
    assert sys.prefix.encode() not in file.read_bytes()
    detector, (pixels, boxes) = model.detector("cpu"), squares_scene()
    graph = GraphDetector(file.read_bytes(), model.classes, detector.levels, detector.upright)
    (level, *_), sizes = detector.levels, ((1, 1), (252 // graph.multiple, 504 // graph.multiple))
    for rows, columns in np.multiply(sizes, graph.multiple):  # it was exported at 5 by 7
        box = (columns / 2, rows / 2, 60 * level.scale, 44 * level.scale, 0.3)
        tiles = np.stack([paint((columns, rows), each) for each in ([box], [])])
        ours, theirs = (
            graph.predict(tiles, level, 0.1),
            TorchDetector.predict(detector, tiles, level, 0.1),
        )
        np.testing.assert_allclose(ours.corners, theirs.corners, atol=0.01)
        np.testing.assert_allclose(ours.scores, theirs.scores, atol=1e-4)
    assert len(ours) > 0

    search = runpy.run_path(Path(__file__).parents[1] / "docs/export-example.py")["search"]
    assert_same_objects(canonical([box for *_, box in search(str(file), pixels)]), boxes, 0.5)


def test_a_student_reports_its_agreement_and_needs_no_torch(shell, student, site, tmp_path):
    (agreement,) = rarebird.info(student).agreement.values()
    assert (agreement.teacher, agreement.student, agreement.ap50) == pytest.approx(
        (12, 12, 1), rel=0.2
    )
    assert "teacher's count" in shell("info", student)[1]
    arguments = "detect", student, site / "scene.tif", "-o", tmp_path / "a.csv"
    command = [sys.executable, "-X", "importtime", "-m", "rarebird", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert " onnxruntime\n" in imports and " torch\n" not in imports
    by_torch = rarebird.detect(student, site / "scene.tif", runtime="torch")
    assert_same_objects(by_torch.boxes, rarebird.detect(student, site / "scene.tif").boxes, 0.95)


def test_int8_finds_what_torch_does(model_folder, site, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr("rarebird.recipes.quick.int8.LEAST_WIDTH", 0)
    fast, exact = (
        rarebird.detect(model_folder, site / "scene.tif", runtime=r) for r in ("fastest", "torch")
    )
    assert_same_objects(fast.boxes, exact.boxes, 0.9)
    assert 0 < abs(fast.scores - exact.scores).max() < 0.05


def test_a_graph_may_find_nothing():
    level = Level(1.0, (0, 1), 1024, 48)
    detector = StudentDetector(Settings(width=4), ("a", "b"), (level,), upright=True)
    detector.network.output.bias.data -= 20
    graph = GraphDetector(export_graph(detector, {}), ("a", "b"), (level,), upright=True)
    assert graph.predict(paint((48, 32), [])[None], level, 0).boxes.shape == (0, 5)
