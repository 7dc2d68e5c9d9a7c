import numpy as np
import pytest
import torch
from helpers import paint, write_dota, write_image

from rarebird.data.shots import draw_shots
from rarebird.data.views import SIDE, View
from rarebird.io.labels import read_labels
from rarebird.models.centre_head import CentreHead
from rarebird.models.dinov2 import PATCH
from rarebird.models.finds import Finds
from rarebird.recipes.quick.bank import Bank
from rarebird.recipes.quick.collage import Collage
from rarebird.recipes.quick.likeness import choose_prototypes, choose_surroundings


def ground(degrees):
    """A view whose ground has features in this direction. Its object's are in a third one."""
    turn, side = np.radians(degrees), SIDE // PATCH
    features = torch.tensor([np.cos(turn), np.sin(turn), 0]).float().repeat(side, side, 1)
    features[7:11, 7:11] = torch.tensor([0, 0, 1])
    return features


def shares_kept(tmp_path, gap, learned, searched, images=1):
    boxes = [(200 + gap * n, 200, 44, 44, 0) for n in range(len(learned))]
    for n in range(images):
        write_image(tmp_path / f"{n}.png", paint((1600, 400), boxes[n::images]))
        write_dota(tmp_path / f"{n}.txt", boxes[n::images])
    shots = draw_shots(read_labels(tmp_path))
    views = [Collage(View(n % images, np.array(b[:2]), np.eye(2), 1)) for n, b in enumerate(boxes)]
    head, count = CentreHead(3, 3, 1), len(searched)
    choose_surroundings(head, Bank(shots, views, [], torch.stack([*map(ground, learned)]), None))
    middles = torch.tensor([[SIDE / 2, SIDE / 2, 44, 44, 0]] * count)
    finds = Finds(middles, torch.ones(count), torch.zeros(count).long(), torch.arange(count))
    return head.on_known_ground(torch.stack([*map(ground, searched)]), finds).scores.sqrt().tolist()


def test_only_ground_that_is_stranger_than_usual_costs_a_find(tmp_path):
    kept = shares_kept(tmp_path, 400, learned=[0, 60, 120], searched=[0, 170, 195, 210])
    shortfalls = np.cos(np.radians(60)) - np.cos(np.radians([75, 90]))
    assert kept == pytest.approx([1, 1, *np.exp(-0.7 * shortfalls)], abs=1e-3)


@pytest.mark.parametrize("learned", [[0], [0, 0, 0]])
def test_examples_in_one_place_say_nothing_of_other_ground(tmp_path, learned):
    assert shares_kept(tmp_path, 50, learned, searched=[0, 180]) == pytest.approx([1, 1], abs=1e-3)


def test_examples_on_the_very_same_ground_ask_no_more_than_others(tmp_path):
    kept = shares_kept(tmp_path, 400, learned=[0, 0, 0], searched=[45, 90])
    assert kept == pytest.approx([1, np.exp(-0.7 * 0.65)], abs=1e-3)


def test_examples_from_several_images_may_ask_for_more(tmp_path):
    kept = shares_kept(tmp_path, 400, learned=[0, 0, 0], searched=[0, 60, 90], images=3)
    assert kept == pytest.approx(np.exp([0, -0.7 * 0.32, -0.7 * 0.82]), abs=1e-3)


@pytest.mark.parametrize(("learned", "coherence"), [([-30, 30], 0.866), ([-78.46, 78.46], 0.2)])
def test_drawn_objects_are_found_however_little_they_share(tmp_path, learned, coherence):
    boxes = [(200 + 400 * n, 200, 44, 44, 0) for n in range(2)]
    write_image(tmp_path / "a.png", paint((800, 400), boxes))
    shots = draw_shots(read_labels(write_dota(tmp_path / "a.txt", boxes)))
    views = [Collage(View(0, np.array(box[:2]), np.eye(2), 1)) for box in boxes]
    features = torch.stack([ground(each)[:1, :1].repeat(18, 18, 1) for each in learned])
    head, maps = CentreHead(3, 3, 1), torch.zeros(2, 8, 36, 36)
    maps[:, 0], maps[:, 0, 18, 18] = -20, 20
    head.forward = lambda _: maps
    choose_prototypes(head, Bank(shots, views, [], features, None))
    assert head.coherences.tolist() == pytest.approx([coherence], abs=1e-3)
    scores = head.find(features, (0,), upright=False).scores
    assert scores.tolist() == pytest.approx([max(coherence, 0.55)] * 2, abs=1e-3)
