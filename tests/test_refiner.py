import math

import numpy as np
import pytest
import torch
from helpers import paint, shapely_iou

from rarebird.models.finds import Finds
from rarebird.models.proportions import Proportions
from rarebird.models.refiner import (
    GRID,
    OFFSETS,
    Refiner,
    cut_crops,
    moved,
    offsets_to,
    quarter_turned,
)


def random_boxes(seed):
    low, high = (100, 100, 30, 30, -4), (140, 140, 70, 70, 4)
    return torch.tensor(np.random.default_rng(seed).uniform(low, high, (50, 5)))


def test_offsets_carry_a_box_onto_its_goal_by_the_smallest_turn():
    boxes, goals = random_boxes(0), random_boxes(1)
    arrived = moved(boxes, offsets_to(boxes, goals), upright=False)
    assert min(map(shapely_iou, arrived.numpy(), goals.numpy(), strict=True)) > 0.9999
    assert (arrived[:, 4] - boxes[:, 4]).abs().max() <= math.pi / 4


@pytest.mark.parametrize("quarters", [-1, 1, 2, 3])
def test_a_quarter_turn_keeps_the_rectangle_and_turns_its_crop(quarters):
    boxes = random_boxes(2).float()
    turned = quarter_turned(boxes, quarters)
    assert (
        min(map(shapely_iou, turned.double().numpy(), boxes.double().numpy(), strict=True)) > 0.9999
    )
    pixels = torch.tensor(paint((240, 240), [(120, 110, 60, 20, 0.5)]))
    expected = cut_crops(pixels, boxes).rot90(quarters, (1, 2))
    assert (cut_crops(pixels, turned).int() - expected).abs().max() <= 1


def test_a_box_fills_the_middle_of_its_crop():
    box = (150, 90, 80, 20, 0.7)  # the crop spans 80 × 1.35 + 16 by 20 × 1.35 + 16
    (crop,) = cut_crops(torch.tensor(paint((300, 200), [box])), torch.tensor([box]))
    light = crop.amax(dim=2).float()
    rows, columns = (light > (light[42, 42] + light[0, 0]) / 2).nonzero().T.float()
    assert (rows.mean(), columns.mean()) == pytest.approx((41.5, 41.5), abs=1)
    assert len(rows) == pytest.approx(84 * 80 / 124 * 84 * 20 / 43, rel=0.1)


def test_a_find_is_scored_by_the_nearest_exemplars_of_its_class():
    refiner, looks = Refiner(channels=3, classes=2).eval(), torch.eye(3)
    refiner.exemplars[0, :], refiner.exemplars[0, :3], refiner.exemplars[1, :] = looks
    with torch.no_grad():
        refiner.output[-1].weight.zero_()
        refiner.output[-1].bias[:] = torch.tensor([20.0, 20.0, *[0] * OFFSETS])
    boxes, zeros = random_boxes(3)[:3].float(), torch.zeros(3, dtype=torch.long)
    features = looks[:, None, None].expand(-1, GRID, GRID, -1)
    found = refiner.refine(
        Finds(boxes, torch.full([3], 0.64), zeros, zeros), lambda _: features, False, 2
    )
    assert found.scores.tolist() == pytest.approx([0.8, 0.8, 0])
    assert torch.allclose(found.boxes, boxes + torch.tensor([0, 0, 2, 2, 0]), atol=1e-5)


def test_only_a_find_that_is_nearer_to_a_rejected_one_loses_score():
    refiner, directions = Refiner(2, 1).eval(), torch.tensor([[0.8, 0.6], [0.6, 0.8]])
    refiner.exemplars[:] = torch.tensor([1, 0])
    features = directions[:, None, None].expand(-1, GRID, GRID, -1)
    zeros = torch.zeros(2, dtype=torch.long)
    finds = Finds(torch.tensor([[50.0, 50, 40, 20, 0]] * 2), torch.ones(2), zeros, zeros)
    before = refiner.refine(finds, lambda _: features, False, 2).scores
    refiner.rivals[0, 0] = torch.tensor([0, 1])
    after = refiner.refine(finds, lambda _: features, False, 2).scores
    assert (after / before).tolist() == pytest.approx([1, np.exp(0.6 - 0.8)], abs=1e-4)


@pytest.mark.parametrize("looks", [2, 4])
def test_a_box_ends_at_the_mean_of_looks_from_different_sides(looks, monkeypatch):
    goals = torch.tensor([[x, 50.0, 40, 20, 0] for x in (53, 49, 56, 46)])
    refiner, said, angles = Refiner(2, 1).eval(), [], []
    monkeypatch.setattr(refiner, "forward", lambda _: (torch.zeros(1, 1), said[-1]))

    def look(boxes):
        said.append(offsets_to(boxes, goals[len(said)][None]))
        angles.append(round(math.degrees(boxes[0, 4])))
        return torch.ones(1, GRID, GRID, 2)

    zero = torch.zeros(1, dtype=torch.long)
    found = refiner.refine(Finds(goals[3:], torch.ones(1), zero, zero), look, False, looks)
    assert angles == [0, 90, 180, 270][:looks]
    assert found.boxes[0].tolist() == pytest.approx([51, 50, 42, 22, 0], abs=1e-4)


def test_only_a_shape_far_from_those_of_the_examples_loses_score():
    proportions = Proportions(2)
    proportions.fit(0, torch.tensor([[10 * math.exp(log), 10] for log in (0.8, 1, 1.2)]))
    logs = torch.tensor([1, 1.4, 1.6, 0.2, 3])  # their spread is 0.2, as is the usual one
    sides = torch.stack([torch.full([5], 70.0), 70 * logs.exp()], dim=1)
    kept = proportions(sides, torch.zeros(5).long())
    assert kept.log().tolist() == pytest.approx([0, 0, -0.15, -0.3, -0.45], abs=1e-5)
    assert proportions(sides, torch.ones(5).long()).tolist() == [1] * 5
