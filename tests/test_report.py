"""`evaluate --report`."""

from base64 import b64decode
from dataclasses import replace
from html.parser import HTMLParser
from io import BytesIO

import numpy as np
import pytest
from helpers import detections, paint, write_dota, write_image
from PIL import Image

import rarebird
from rarebird import RarebirdError
from rarebird.core.scene import Scene
from rarebird.evaluation.matching import match
from rarebird.evaluation.mistakes import worst_mistakes
from rarebird.io.labels import read_labels
from rarebird.io.layers import write_detections

NAME = "<b>x</b>"
TRUE = [(60 + 100 * n, 60, 50, 30, 0) for n in range(5)]  # the last is of another class
FOUND = [TRUE[0], TRUE[1], TRUE[0], (290, 60, 50, 30, 0), TRUE[4], (200, 200, 50, 30, 0)]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def truth(tmp_path):
    write_image(tmp_path / "a.png", paint((520, 260), TRUE))
    return write_dota(tmp_path / "a.txt", TRUE, [*[NAME] * 4, "other"])


@pytest.fixture
def found():
    return detections(FOUND, [Scene("a.png", 520, 260)], (NAME,))


def test_each_mistake_says_what_went_wrong(truth, found):
    misses, false_finds = worst_mistakes(match(read_labels(truth), found.to_labels()), NAME, 9)
    assert [each.reason for each in misses] == ["loose box, IoU 0.25", "not found"]
    assert [each.reason for each in false_finds] == [
        "0.74: a duplicate",
        "0.66: loose box, IoU 0.25",
        "0.58: labelled other",
        "0.50: nothing labelled",
    ]


def test_the_report_is_one_file_in_which_names_stay_text(truth, found, tmp_path):
    rarebird.evaluate(truth, found, classes=[NAME], report=tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert page.texts.count(NAME) == 2
    assert not {"script", "link"} & {tag for tag, _ in page.tags}
    (curve,) = (each["points"] for tag, each in page.tags if tag == "polyline")
    assert curve == "75,0 150,0 150,100 150,150 150,180 150,200"
    sources = [each["src"].split(",")[1] for tag, each in page.tags if tag == "img"]
    middles = [np.asarray(Image.open(BytesIO(b64decode(each))))[60, 80, 0] for each in sources]
    assert [value > 150 for value in np.delete(middles, 3)] == [True] * 4 + [False]


@pytest.mark.parametrize(("scale", "is_noted"), [(1, True), (0.1, False)])
def test_ap_without_the_weak_finds_is_called_understated(shell, truth, found, scale, is_noted):
    write_detections(replace(found, scores=found.scores * scale), truth.with_name("found.csv"))
    status, _, messages = shell("evaluate", truth, truth.with_name("found.csv"))
    assert (status, "--min-score 0.01" in messages) == (0, is_noted)


def test_another_page_is_not_replaced(truth, found, tmp_path):
    (page := tmp_path / "index.html").write_text("mine")
    with pytest.raises(RarebirdError, match="stays"):
        rarebird.evaluate(truth, found, report=page)
    assert page.read_text() == "mine"
