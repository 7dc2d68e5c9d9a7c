"""Thresholds and warnings, from close-ups whose descriptions are set by hand."""

import numpy as np
import pytest
import torch
from helpers import paint, write_dota, write_image

from rarebird.data.shots import draw_shots
from rarebird.data.views import SIDE, View
from rarebird.io.labels import read_labels
from rarebird.models.refiner import GRID, Refiner
from rarebird.recipes.quick.appraisal import appraise, warn_of_weakness
from rarebird.recipes.quick.bank import Bank, Closeups
from rarebird.recipes.quick.budget import BUDGETS, budget_for
from rarebird.recipes.quick.collage import Collage


def appraised(tmp_path, degrees, names="a", ground=180, side=40):
    """Each object has a view, three close-ups and a false find. A description is a direction."""
    boxes = [(200 + 400 * n, 200, side, side, 0) for n in range(len(degrees))]
    write_image(tmp_path / "a.png", paint((400 * len(boxes), 400), boxes))
    shots = draw_shots(read_labels(write_dota(tmp_path / "a.txt", boxes, names)))
    zoom = min(40 / side, 4)
    views = [Collage(View(0, np.array(box[:2]), np.eye(2), zoom)) for box in boxes]
    on, off = (SIDE / 2, SIDE / 2, side * zoom, side * zoom, 0), (40, 40, 40, 40, 0)
    closeups = []
    for angle in degrees:
        turns = torch.tensor([angle] * 3 + [ground]).deg2rad()
        features = torch.stack([turns.cos(), turns.sin()], dim=1)[:, None, None]
        closeups.append(
            Closeups(torch.tensor([on] * 3 + [off]), features.expand(-1, GRID, GRID, -1))
        )
    appraisals = appraise(
        Bank(shots, views, [], None, None, closeups), Refiner(2, len(shots.classes))
    )
    warn_of_weakness(shots, appraisals, ())
    return appraisals


def test_an_object_is_compared_with_the_others_and_not_with_itself(tmp_path, caplog):
    (its,) = appraised(tmp_path, [0, 30, 90])
    assert its.kinship == pytest.approx(np.cos(np.radians(30)))
    assert (its.lead, its.rival, its.loner.tolist()) == (1, None, [0, 1000, 200])
    assert not caplog.text
    assert its.mimicry == pytest.approx(0, abs=1e-6)  # the nearest object is at a right angle
    assert its.threshold(3, 50, 1) == pytest.approx(0.63 * 3 / 4.5 * 0.433, abs=1e-3)
    assert its.threshold(3, 50, 1) < its.threshold(10, 50, 1) == its.threshold(500, 50, 1)
    assert (
        its.threshold(3, 90, 1)
        < its.threshold(3, 30, 1)
        < its.threshold(3, 25, 1)
        == its.threshold(3, 4, 1)
    )
    assert its.threshold(10, 25, 0.44) == pytest.approx(0.8 * its.threshold(10, 25, 0.55), abs=1e-3)
    (mimicked,) = appraised(tmp_path, [0, 30, 90], ground=-60)
    assert mimicked.threshold(3, 50, 1) == pytest.approx(0.63 * 3 / 4.5 * 0.683, abs=1e-3)


def test_objects_and_mimics_that_are_all_alike_get_a_threshold_within_reach(tmp_path):
    (its,) = appraised(tmp_path, [0, 1, 2], ground=3)
    assert its.threshold(500, 1, 1) < 0.75


@pytest.mark.parametrize(
    ("case", "advice"),
    [
        ({"degrees": [0]}, "Box four more"),
        ({"degrees": [0, 5], "side": 6}, "about 6 px"),
        ({"degrees": [0, 5, 70], "ground": 40}, "pixel (1000, 200) of a.png"),
        ({"degrees": [0, 5, 20, 25], "names": [*"abab"]}, "much like 'b'"),
    ],
)
def test_a_weak_class_is_named_with_what_to_box(tmp_path, caplog, case, advice):
    appraised(tmp_path, **case)
    assert "weak on 'a'" in caplog.text
    assert advice in caplog.text


def test_the_budget_grows_with_the_boxes_up_to_a_bound():
    views = [budget_for("normal", boxes).views for boxes in (1, 15, 60, 10**3, 10**6)]
    assert BUDGETS["normal"].views == views[0] == views[1] < views[2] < views[3] == views[4]
