from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import paint, polygon, shapely_iou, write_dota, write_image
from rasterio import Affine
from rasterio.features import rasterize

from rarebird.core.detector import Level
from rarebird.data.remarks import Remark
from rarebird.data.shots import draw_shots
from rarebird.data.views import SIDE, View, render
from rarebird.io.labels import read_labels
from rarebird.recipes.quick.bank import Bank
from rarebird.recipes.quick.collage import BLANK, Collage, Paste, plan_collages, render_collages
from rarebird.recipes.quick.levels import choose_levels
from rarebird.recipes.quick.places import plan_views

BOXES = [(80 + 130 * n, 150, 70, 36, n / 2) for n in range(4)]


@pytest.fixture
def labels(tmp_path):
    for name in "abc":
        write_image(tmp_path / f"{name}.png", paint((560, 300), BOXES))
        write_dota(tmp_path / f"{name}.txt", BOXES, ["ship", "ship", "ship", "tank"])
    write_image(tmp_path / "empty.png", paint((99, 99), []))
    write_dota(tmp_path / "empty.txt", [])
    return read_labels(tmp_path)


def total(shots, field):
    return sum(len(getattr(image, field)) for image in shots.images)


def test_the_seed_decides_the_shots(labels):
    def drawn(seed):
        images = draw_shots(labels, count=2, seed=seed).images
        return [(image.scene.name, image.boxes.tolist()) for image in images]

    assert drawn(0) == drawn(0) != drawn(1)
    assert draw_shots(labels, count=2).counts() == [2, 2]
    assert draw_shots(labels, count=5).counts() == [5, 3]


def test_undrawn_objects_are_forgotten_unless_labels_are_complete(labels):
    partial, complete = (draw_shots(labels, "ship", 1, complete=each) for each in (False, True))
    assert [total(partial, field) for field in ("boxes", "hidden", "others")] == [1, 0, 0]
    assert [total(complete, field) for field in ("boxes", "hidden", "others")] == [1, 2, 1]


def test_an_image_with_no_boxes_is_background_only_if_labels_are_complete(labels):
    assert len(draw_shots(labels).images) == 3
    assert len(draw_shots(labels, complete=True).images) == 4


def test_upright_shots_are_envelopes(labels):
    for box, drawn in zip(BOXES, draw_shots(labels, upright=True).images[0].boxes, strict=True):
        assert shapely_iou(polygon(box).envelope, drawn) == pytest.approx(1)


def render_plain(shots, views, rng):
    return render_collages(list(map(Collage, views)), shots, rng)


@pytest.mark.parametrize("upright", [False, True])
def test_boxes_follow_the_pixels_into_every_view(labels, upright):
    shots, rng = draw_shots(labels, upright=upright), np.random.default_rng(0)
    views = plan_views(shots, choose_levels(shots), 30, rng)
    checked = 0
    for view, patch in zip(views, render_plain(shots, views, rng), strict=True):
        boxes = view.boxes_to_view(np.array(BOXES))
        inside = rasterize(map(polygon, boxes), (SIDE, SIDE)).astype(bool)
        if inside.sum() > 800:
            light = patch.pixels.max(axis=2)
            bright = (
                light
                > (int(np.median(light[inside])) + np.median(light[patch.valid & ~inside])) / 2
            )
            assert (bright & inside).sum() / (bright | inside).sum() > 0.8
            checked += 1
        assert min(map(shapely_iou, view.boxes_to_image(boxes), BOXES, strict=True)) > 0.999
        assert not upright or np.allclose(view.turn, view.turn.round())
    assert checked > 20


def test_masking_blurs_undrawn_objects_and_leaves_the_shot(labels):
    def rendered(complete):
        shots, rng = draw_shots(labels, "ship", 1, complete=complete), np.random.default_rng(0)
        views = plan_views(shots, choose_levels(shots), 20, rng)
        with (image := shots.images[0]).raster.open() as reader:
            return image, views, [render(view, image, reader, None).pixels for view in views]

    (image, views, masked), plain = rendered(True), rendered(False)[2]
    changes = {"boxes": [], "hidden": []}
    for view, first, second in zip(views, masked, plain, strict=True):
        for field, found in changes.items():
            shapes = map(polygon, view.boxes_to_view(getattr(image, field)))
            found.extend(
                abs(first.astype(int) - second)[rasterize(shapes, (SIDE, SIDE)) > 0].ravel()
            )
    assert np.mean(changes["boxes"]) < 2
    assert np.mean(changes["hidden"]) > 20


def test_the_quick_recipe_leaves_undrawn_objects_out_of_the_loss(labels):
    shots = draw_shots(labels, "ship", 1, complete=True)
    views = [View(0, box[:2], np.eye(2), 0.5) for box in shots.images[0].hidden]
    known = Bank(shots, list(map(Collage, views)), [], torch.zeros(1), None).targets().known
    assert len(views) == 2
    assert not known[..., 17:19, 17:19].any()
    assert known[..., :5, :].all()


def test_classes_of_unlike_size_get_their_own_scale(tmp_path):
    boxes = [(50, 50, 20, 20, 0), (150, 50, 25, 25, 0), (500, 500, 500, 500, 0)]
    write_image(tmp_path / "a.png", paint((800, 800), boxes))
    labels = read_labels(write_dota(tmp_path / "a.txt", boxes, ["car", "van", "field"]))
    levels = choose_levels(draw_shots(labels))
    assert levels[0].class_ids == (0, 2)
    for class_id, side in enumerate([20, 500, 25]):
        sizes = [side * level.scale for level in levels if class_id in level.class_ids]
        assert min(abs(np.log(np.divide(sizes, 50)))) < 0.35
        assert all(15 < size < 125 for size in sizes)


@pytest.mark.parametrize(("sides", "count"), [([30, 31, 32, 33], 2), ([15, 30, 60, 120], 4)])
def test_a_class_has_as_many_levels_as_its_sizes_need(tmp_path, sides, count):
    boxes = [(100 + 200 * n, 100, side, side, 0) for n, side in enumerate(sides)]
    write_image(tmp_path / "a.png", paint((800, 200), boxes))
    shots = draw_shots(read_labels(write_dota(tmp_path / "a.txt", boxes)))
    scales = [level.scale for level in choose_levels(shots)]
    assert len(scales) == count
    assert all(any(24 < side * scale < 105 for scale in scales) for side in sides)
    in_step = choose_levels(shots, earlier=[Level(0.3, (0,), 1008, 84)])
    assert {level.scale for level in in_step} <= {0.15, 0.3, 0.6, 1.2, 2.4}


@pytest.mark.parametrize("odd", [16, 160])
def test_many_boxes_of_one_size_leave_a_level_for_the_odd_one(tmp_path, odd):
    boxes = [*((30 + 50 * n, 30, 45, 45, 0) for n in range(14)), (300, 200, odd, odd, 0)]
    write_image(tmp_path / "a.png", paint((800, 300), boxes))
    levels = choose_levels(draw_shots(read_labels(write_dota(tmp_path / "a.txt", boxes))))
    assert any(18 < odd * level.scale < 105 for level in levels)


@pytest.mark.parametrize("upright", [False, True])
def test_pasted_objects_lie_under_their_boxes(labels, upright):
    shots, rng = draw_shots(labels, upright=upright), np.random.default_rng(0)
    collages = plan_collages(plan_views(shots, choose_levels(shots), 30, rng), shots, rng)
    lit = []
    for collage, patch in zip(collages, render_collages(collages, shots, rng), strict=True):
        light = patch.pixels.max(axis=2).astype(float)
        for paste in (each for each in collage.pastes if each.source):
            shape = polygon(paste.box)
            core, ring = polygon(paste.box * (1, 1, 0.3, 0.3, 1)), shape.buffer(5) - shape.buffer(3)
            inside, rim = (rasterize([each], (SIDE, SIDE)) > 0 for each in (core, ring))
            lit.append(light[inside].mean() > light[rim].mean() + 30)
    assert len(lit) > 8
    assert np.mean(lit) > 0.9


def test_images_of_unlike_resolution_are_brought_together(tmp_path):
    for name, factor in (("a", 1), ("b", 1), ("c", 4)):
        box = (50 * factor, 50 * factor, 40 * factor, 40 * factor, 0)
        transform = Affine(0.5 / factor, 0, 500_000, 0, -0.5 / factor, 5_000_000)
        write_image(tmp_path / f"{name}.tif", paint((400, 400), [box]), "EPSG:32631", transform)
        write_dota(tmp_path / f"{name}.txt", [box])
    assert draw_shots(read_labels(tmp_path)).zooms() == pytest.approx([1, 1, 0.25], rel=1e-3)


def bank_of(shots, count):
    rng = np.random.default_rng(0)
    views = plan_views(shots, choose_levels(shots), count, rng)
    return Bank(shots, plan_collages(views, shots, rng), [], None, None)


def test_a_view_leaves_objects_of_a_far_other_size_to_another_level(tmp_path):
    boxes = [(400, 400, 500, 500, 0), (420, 380, 14, 14, 0)]
    write_image(tmp_path / "a.png", paint((800, 800), boxes))
    shots = draw_shots(read_labels(write_dota(tmp_path / "a.txt", boxes, ["harbour", "car"])))
    sides = np.concatenate([each.boxes[:, 2] for each in bank_of(shots, 60).objects])
    assert 12 < sides.min() < sides.max() < 205


def test_a_blank_paste_of_crowded_ground_is_not_taught_as_background(tmp_path):
    boxes = [(x, y, 40, 40, 0) for x in range(25, 800, 50) for y in range(25, 800, 50)]
    write_image(tmp_path / "a.png", paint((800, 800), boxes))
    bank = bank_of(draw_shots(read_labels(write_dota(tmp_path / "a.txt", boxes))), 8)
    view = View(0, np.array([400.0, 400.0]), np.eye(2), 1, 100)
    blank = Paste(view, (0, 0), np.array([50.0, 50, 40, 40, 0]), BLANK, None)
    (objects,) = replace(bank, collages=[Collage(bank.collages[0].view, (blank,))]).objects
    assert blank.box.tolist() in objects.doubtful.tolist()


def test_a_rejection_with_no_area_still_has_a_box():
    assert (Remark.rejecting(0, np.full((4, 2), 7.0)).box[2:4] >= 1).all()
