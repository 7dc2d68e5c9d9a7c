"""What earlier releases saved must still open, and give what it gave. See make_fixtures.py."""

import json
import re
from contextlib import closing
from zipfile import ZipFile

import numpy as np
import pytest
import stored
from helpers import shapely_iou
from stored import DETECTORS, FIXTURES, LEAST_SCORE, SCENE

import rarebird
from rarebird.core.reading import Reading
from rarebird.io.labels import read_labels
from rarebird.models import centre_head, device
from rarebird.web.album import Album
from rarebird.web.desk import Desk
from rarebird.web.files import open_labels
from rarebird.web.marks import Edit


def held(kind):
    return json.loads((FIXTURES / f"{kind}.json").read_text())


@pytest.fixture(params=["float32", "bfloat16"])
def is_exact(request, monkeypatch):
    """A CPU without bfloat16 emulates it, so every machine tests both."""
    for module in (device, centre_head):
        monkeypatch.setattr(module, "has_bfloat16", lambda _: request.param == "bfloat16")
    return request.param == "float32"


def assert_same_finds(now, then, is_exact):
    # Among weak finds, rounding can change which of two rivals is suppressed.
    slack, least_iou, least = (0.003, 0.99, LEAST_SCORE + 0.003) if is_exact else (0.03, 0.9, 0.6)
    assert len({each["score"] for each in then if each["score"] > least}) >= 3
    for finds, others in ((then, now), (now, then)):
        for find in (each for each in finds if each["score"] > least):
            assert any(
                other["class"] == find["class"]
                and abs(other["score"] - find["score"]) < slack
                and shapely_iou(other["box"], find["box"]) > least_iou
                for other in others
            ), (find, others)


@pytest.mark.parametrize("kind", DETECTORS)
def test_a_detector_finds_what_it_found(kind, is_exact, tmp_path):
    model, then = rarebird.Model.load(stored.unpacked(kind, tmp_path)), held(kind)
    assert {each.name: each.threshold for each in model.card.classes} == then["thresholds"]
    assert model.card.resolution_m == pytest.approx(0.5, rel=1e-3)
    assert_same_finds(stored.finds(model, runtime="torch"), then["finds"], is_exact)


def test_a_students_stored_graph_finds_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(rarebird.Model, "detector", None)
    now = stored.finds(stored.unpacked("student", tmp_path))
    assert_same_finds(now, held("student")["finds"], is_exact=True)


def test_a_classifier_names_chips_as_it_did(is_exact, tmp_path):
    now, slack = stored.names(stored.unpacked("classifier", tmp_path)), 0.002 if is_exact else 0.02
    for ours, theirs in zip(now, held("classifier")["names"], strict=True):
        assert ours["chip"] == theirs["chip"]
        assert ours["score"] == pytest.approx(theirs["score"], abs=slack)
        if is_exact or theirs["score"] > 0.5 + slack:  # no other class can come near
            assert ours["class"] == theirs["class"]


def test_a_generator_makes_the_chips_that_it_made(is_exact, tmp_path):
    now = stored.generated(stored.unpacked("generator", tmp_path))
    for ours, theirs in zip(now, held("generator")["chips"], strict=True):
        assert ours["class"] == theirs["class"]
        assert abs(np.subtract(ours["pixels"], theirs["pixels"])).mean() < (0.1 if is_exact else 1)


def test_the_pages_labels_are_read_as_they_were_drawn(tmp_path):
    labels = read_labels(stored.unpacked("review", tmp_path) / "scene.review.gpkg", SCENE)
    columns = labels.class_names, labels.corners, labels.difficult
    now = [("labels", *row) for row in zip(*columns, strict=True)]
    now += [(r.kind, r.class_name, r.points, r.difficult) for r in labels.remarks[SCENE.name]]
    for (kind, name, points, difficult), mark in zip(now, held("review")["marks"], strict=True):
        assert (kind, name, difficult) == (mark["kind"], mark["name"], mark["difficult"])
        outline = np.reshape(points, (4, 2)).round(2).tolist()
        assert sorted(outline) == sorted(mark["corners"])


def test_the_page_shows_its_labels_and_edits_them_in_place(tmp_path):
    path, marks = stored.unpacked("review", tmp_path) / "scene.review.gpkg", held("review")["marks"]
    album = Album(SCENE, Reading())
    with closing(Desk(album, open_labels(album, path, None, None), None, {})) as desk:
        shown = desk.marks.of(0)
        assert list(shown.kinds) == [mark["kind"] for mark in marks]
        assert shown.corners == pytest.approx(np.array([m["corners"] for m in marks]), abs=1e-3)
        desk.marks.apply([Edit(image=0, kind="labels", content=marks[3] | {"name": "new"})])
    assert list(read_labels(path, SCENE).class_names) == ["block", "bar", "block", "new"]


def test_the_fixtures_are_small_and_name_no_folder_of_a_machine():
    assert sum(file.stat().st_size for file in FIXTURES.rglob("*")) < 3e6
    for path in FIXTURES.glob("*.zip"):
        with ZipFile(path) as archive:
            for name in archive.namelist():
                data = archive.read(name).replace(b"\0" * 64, b"")
                assert not re.search(rb"/(tmp|home|root|work|var|Users)/|site-packages", data), name
