"""What `learn` makes of rejected finds and complete regions, and its later rounds."""

import logging
from contextlib import closing
from copy import deepcopy

import numpy as np
import pytest
import shapely
import torch
from helpers import corners, on_map, paint, squares_scene, write_dota, write_image, write_layer

import rarebird
from rarebird import FomcOptions, LearningCache, RarebirdError
from rarebird.core.reading import Reading
from rarebird.data.crops import Crops
from rarebird.data.shots import draw_shots
from rarebird.data.views import SIDE
from rarebird.io.labels import read_labels
from rarebird.models.centre_coding import STRIDE, cell_centres
from rarebird.recipes.quick.bank import Bank
from rarebird.recipes.quick.budget import BUDGETS, Budget
from rarebird.recipes.quick.collage import Collage
from rarebird.recipes.quick.levels import choose_levels
from rarebird.recipes.quick.places import plan_views
from rarebird.web.album import Album
from rarebird.web.desk import Desk
from rarebird.web.files import open_labels
from rarebird.web.marks import Edit

BOXES = squares_scene()[1]
ELL = shapely.Polygon([(0, 0), (330, 0), (330, 170), (170, 170), (170, 500), (0, 500)])


def write_review(scene, **layers):
    """Through GDAL, as a GIS would."""
    path = scene.with_suffix(".gpkg")
    path.unlink(missing_ok=True)
    for layer in ("labels", "rejected", "complete"):
        names, shapes = zip(*layers[layer], strict=True)
        write_layer(path, list(map(on_map, shapes)), layer=layer, **{"class": names})
    return path


@pytest.fixture
def scene(tmp_path):
    return write_image(tmp_path / "scene.tif", squares_scene()[0], crs="EPSG:32631")


@pytest.fixture
def reviewed(scene):
    boxes = [("a", BOXES[0]), ("b", BOXES[-1])]
    return write_review(scene, labels=boxes, rejected=[("b", BOXES[7])], complete=[("a", ELL)])


def test_remarks_are_not_boxes(reviewed, tmp_path):
    assert rarebird.convert(reviewed, tmp_path / "out", to="dota") == {"a": 1, "b": 1}


def test_remarked_ground_is_known_for_its_class_alone(reviewed):
    shots = draw_shots(read_labels(reviewed))
    views = plan_views(shots, choose_levels(shots), 40, np.random.default_rng(0))
    side = SIDE // STRIDE
    bank = Bank(shots, list(map(Collage, views)), [], torch.zeros(1), torch.zeros(1))
    known = bank.targets(unknown=torch.ones(len(views), 2, side, side, dtype=bool)).known.numpy()
    cells = np.array([view.points_to_image(cell_centres(side, side)) for view in views])
    boxed, core = (shapely.polygons(corners(box)) for box in (BOXES[0], BOXES[7]))
    boxed = boxed.union(shapely.polygons(corners(BOXES[-1]))).buffer(8)
    free = ~shapely.contains_xy(boxed, cells[..., 0], cells[..., 1])
    for class_id, ground in enumerate([ELL, shapely.affinity.scale(core, 0.6, 0.6)]):
        expected = shapely.contains_xy(ground, cells[..., 0], cells[..., 1])
        assert expected[free].any()
        assert np.array_equal(known[:, class_id][free], expected[free])


def test_a_region_with_a_hole_is_refused(scene):
    ring = shapely.box(0, 0, 300, 300).difference(shapely.box(100, 100, 200, 200))
    one = [("a", BOXES[0])]
    with pytest.raises(RarebirdError, match="has a hole"):
        read_labels(write_review(scene, labels=one, rejected=one, complete=[("a", ring)]))


def test_drawing_shots_forgets_the_regions(reviewed):
    """Or the objects in them that were not drawn would be taught as background."""
    assert not draw_shots(read_labels(reviewed), count=1).images[0].remarks


@pytest.mark.parametrize("by_rounds", [False, True])
def test_look_alikes_that_were_rejected_score_lower(tmp_path, backbone, monkeypatch, by_rounds):
    monkeypatch.setitem(BUDGETS, "normal", Budget(views=60, scout_steps=50, steps=300, crops=400))
    monkeypatch.setattr("rarebird.recipes.quick.learn._REVISED_STEPS", 0.5)
    wanted, decoys = BOXES[::2], [(x, y, 64, 26, angle) for x, y, _, _, angle in BOXES[1::2]]
    scene = write_image(tmp_path / "scene.tif", paint((660, 500), [*wanted, *decoys]))
    album, cache = Album(scene, Reading()), LearningCache() if by_rounds else None

    def decoy_share(kind, boxes):
        for box in boxes:
            content = {"name": "a", "corners": corners(box).tolist()}
            desk.marks.apply([Edit(image=0, kind=kind, content=content)])
        found = rarebird.learn(desk.marks.file.path, backbone=backbone, cache=cache).detect(
            scene, min_score=0
        )
        near = [np.hypot(*(found.boxes[:, :2] - box[:2]).T) < 15 for box in [*wanted, *decoys]]
        # Squared, because a score holds the root of the head's.
        scores = [found.scores[rows].max(initial=0) ** 2 for rows in near]
        return np.mean(scores[len(wanted) :]) / np.mean(scores[: len(wanted)])

    with closing(Desk(album, open_labels(album, None, None, None), None, {})) as desk:
        before = decoy_share("labels", wanted[:3])
        if by_rounds:  # so that the further steps alone don't pass the test
            first, before = cache.lesson, decoy_share("labels", [])
            cache.lesson = first
        after = decoy_share("rejected", decoys[:4])
        assert after < before - 0.05


def test_fomc_guesses_no_object_on_remarked_ground(
    scene, resnet, backbone, small_crops, monkeypatch
):
    taught = []
    monkeypatch.setattr(
        "rarebird.recipes.fomc.learn.Crops",
        lambda shots, *a, **k: taught.append(shots) or Crops(shots, *a, **k),
    )
    region = shapely.polygons(corners(BOXES[4])).buffer(10)
    boxed = [("a", box) for box in BOXES[:3]]
    labels = write_review(scene, labels=boxed, rejected=[("a", BOXES[3])], complete=[("a", region)])
    options = {"recipe": "fomc", "effort": "low", "backbone": resnet}
    rarebird.learn(labels, fomc=FomcOptions(steps=1, dinov2=backbone), **options)
    (image,) = taught[0].images
    centres = np.vstack([image.boxes, image.difficult])[:, :2]
    is_believed = [np.hypot(*(centres - box[:2]).T).min() < 15 for box in BOXES]
    assert (is_believed[3:5], len(image.remarks)) == ([False, False], 2)
    assert sum(is_believed[5:]) > 3


@pytest.mark.parametrize(
    ("boxes", "names", "options", "is_revised"),
    [
        (BOXES[:4], "a", {}, True),
        (BOXES[1:6], "a", {}, True),
        (BOXES[2:6], "a", {}, False),
        (BOXES[:5], [*"aaaab"], {}, False),
        (BOXES[:4], "a", {"upright": True}, False),
        ([*BOXES[:4], (300, 250, 400, 300, 0)], "a", {}, True),
    ],
)
def test_a_round_revises_unless_too_much_has_changed(
    scene, backbone, few_steps, caplog, boxes, names, options, is_revised
):
    cache, labels = LearningCache(), scene.with_suffix(".txt")
    first = rarebird.learn(write_dota(labels, BOXES[:4], "a"), backbone=backbone, cache=cache)
    lesson, before = cache.lesson, deepcopy(first.stored.weights)
    caplog.set_level(logging.INFO)
    second = rarebird.learn(
        write_dota(labels, boxes, names), backbone=backbone, cache=cache, **options
    )
    assert ("Revising" in caplog.text) == is_revised
    assert sum(each.shots for each in second.card.classes) == len(boxes)
    assert bool({*map(id, cache.lesson.bank.pixels)} & {*map(id, lesson.bank.pixels)}) == is_revised
    assert all(np.array_equal(first.stored.weights[name], before[name]) for name in before)


def test_only_a_withdrawn_box_drops_a_level(scene, backbone, few_steps):
    cache, labels = LearningCache(), scene.with_suffix(".txt")
    scales = []
    for boxes in (BOXES[:1], BOXES[:4], [*BOXES[:4], (20, 20, 9, 9, 0)], BOXES[:4]):
        model = rarebird.learn(write_dota(labels, boxes), backbone=backbone, cache=cache)
        scales.append({level.scale for level in model.card.levels})
    assert scales[0] <= scales[1] < scales[2] > scales[3]


def test_a_rejection_is_remembered_for_its_class_alone(reviewed, backbone, few_steps):
    rivals = rarebird.learn(reviewed, backbone=backbone).stored.weights["experts.0.refiner.rivals"]
    assert rivals.any(axis=(1, 2)).tolist() == [False, True]


def test_a_withdrawn_box_is_taught_as_rejected(scene, backbone, few_steps):
    cache, labels = LearningCache(), scene.with_suffix(".txt")
    rarebird.learn(write_dota(labels, BOXES[:4]), backbone=backbone, cache=cache)
    shots, places = cache.lesson.changes(draw_shots(read_labels(write_dota(labels, BOXES[1:5]))))
    assert [place.is_remark for place in places] == [False, True]
    assert np.vstack([p.points for p in places]) == pytest.approx(
        np.array(BOXES)[[4, 0], :2], abs=1
    )
    assert len(shots.images[0].remarks) == 1
    for _ in range(3):  # the labels no longer tell of it, so each round must hand it on
        rarebird.learn(labels, backbone=backbone, cache=cache)
        (image,) = cache.lesson.bank.shots.images
        assert image.rejected[:, :2] == pytest.approx(np.array(BOXES)[:1, :2], abs=1)


def test_a_later_model_searches_kept_features_and_finds_the_same(
    scene, backbone, few_steps, monkeypatch
):
    cache, labels = LearningCache(), write_dota(scene.with_suffix(".txt"), BOXES[:4])
    rarebird.learn(labels, backbone=backbone, cache=cache).detect(scene)
    second = rarebird.learn(labels, backbone=backbone, cache=cache)
    plain = rarebird.Model(*second.stored).detect(scene, min_score=0)
    monkeypatch.setattr("rarebird.recipes.quick.detector.by_windows", None)
    assert len(plain)
    np.testing.assert_array_equal(second.detect(scene, min_score=0).scores, plain.scores)


def test_a_search_pushes_out_only_what_earlier_ones_kept():
    cache, first, second = LearningCache(search_bytes=16), object(), object()
    for key in (b"a", b"b", b"c"):
        cache.keep(key, np.zeros(1), first)
    assert cache.features(b"c", second) is None
    assert cache.features(b"a", second) is not None
    for key in (b"d", b"e"):
        cache.keep(key, np.zeros(1), second)
    assert [k for k in (b"a", b"b", b"d", b"e") if cache.features(k, second) is not None] == [
        b"a",
        b"d",
    ]
