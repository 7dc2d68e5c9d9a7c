"""`learn --base` for the quick recipe."""

import numpy as np
import pytest
import torch
from helpers import paint, squares_scene, write_dota, write_image
from rasterio import Affine

import rarebird
from rarebird import Model
from rarebird.core.reading import Reading
from rarebird.inference.graph import GraphDetector
from rarebird.models import centre_head, device
from rarebird.recipes.export import export_graph
from rarebird.recipes.quick.budget import BUDGETS, Budget

PIXELS, BLOCKS = squares_scene()
BARS = [(x, y, 80, 24, angle) for x, y, _, _, angle in BLOCKS[::2]]
MIXED = paint((660, 500), [*BARS, *BLOCKS[1::2]])


@pytest.fixture(scope="module")
def grown(tmp_path_factory, backbone):
    """A model of blocks; and one with bars added, from a scene with unboxed blocks among them."""
    folder = tmp_path_factory.mktemp("adding")
    write_image(folder / "old.tif", PIXELS, crs="EPSG:32631")
    write_image(folder / "new.tif", MIXED, crs="EPSG:32631")
    old, new = (
        write_dota(folder / "old.txt", BLOCKS[:4]),
        write_dota(folder / "new.txt", BARS[:3], "bar"),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(BUDGETS, "normal", Budget(views=60, scout_steps=60, steps=150, crops=400))
        rarebird.learn(old, folder / "base", backbone=backbone)
        (folder / "old.tif").unlink()
        rarebird.learn(new, folder / "both", base=folder / "base")
    return Model.load(folder / "base"), Model.load(folder / "both"), folder / "new.tif"


def test_old_classes_are_found_exactly_as_before(grown):
    base, both, scene = grown
    before, after = base.detect(scene), both.detect(scene)
    assert both.classes == ("block", "bar")
    assert both.card.classes[0] == base.card.classes[0]
    assert len(before) >= 6
    np.testing.assert_allclose(after[after.class_ids == 0].boxes, before.boxes, atol=1e-3)


def test_the_new_class_is_found_and_told_from_the_old(grown, tmp_path):
    _, both, scene = grown
    truth = write_dota(tmp_path / "new.txt", BARS, "bar")
    found = both.detect(scene, min_score=0.01)
    assert rarebird.evaluate(truth, found, images=scene, classes="bar").map50 > 0.9


def test_an_export_numbers_each_experts_classes(grown, monkeypatch):
    for module in (device, centre_head):
        monkeypatch.setattr(module, "has_bfloat16", lambda _: False)
    detector, tile = grown[1].detector("cpu"), MIXED[None, :252, :504].copy()
    level = next(each for each in detector.levels if len(each.class_ids) == 2)
    graph = GraphDetector(export_graph(detector, {}), detector.classes, detector.levels, False)
    ours, theirs = graph.predict(tile, level, 0.1), detector.predict(tile, level, 0.1)
    assert set(ours.class_ids) == {0, 1}
    assert ours.class_ids.tolist() == theirs.class_ids.tolist()
    np.testing.assert_allclose(ours.corners, theirs.corners, atol=0.01)


def test_more_boxes_of_a_known_class_count_each_object_once(grown, tmp_path, few_steps):
    scene = write_image(tmp_path / "a.tif", PIXELS, crs="EPSG:32631")
    more = rarebird.learn(write_dota(tmp_path / "a.txt", BLOCKS[4:9]), base=grown[0])
    assert [(each.name, each.shots) for each in more.card.classes] == [("block", 9)]
    assert more.card.classes[0].threshold == grown[0].card.classes[0].threshold
    assert len(more.detect(scene)) == len(BLOCKS)


def test_one_more_box_does_not_outrank_the_base(grown, tmp_path, few_steps):
    write_image(tmp_path / "a.tif", PIXELS, crs="EPSG:32631")
    more = rarebird.learn(write_dota(tmp_path / "a.txt", BLOCKS[4:5]), base=grown[0])
    assert more.stored.weights["experts.1.gains"].tolist() == [1]


def test_new_images_are_brought_to_the_resolution_of_the_base(grown, tmp_path, few_steps):
    """Bars of 80 px at 0.25 m are 40 px at the base's 0.5 m, and so need twice the scale."""
    base, both, _ = grown
    fine = Affine(0.25, 0, 500_000, 0, -0.25, 5_000_000)
    write_image(tmp_path / "a.tif", MIXED, crs="EPSG:32631", transform=fine)
    other = rarebird.learn(write_dota(tmp_path / "a.txt", BARS[:3], "bar"), base=base)
    assert other.card.resolution_m == base.card.resolution_m
    scales = [max(v.scale for v in m.card.levels if 1 in v.class_ids) for m in (both, other)]
    assert scales[1] == 2 * scales[0]


def test_far_sharper_images_than_the_bases_are_refused(grown, tmp_path):
    write_image(tmp_path / "a.tif", MIXED, crs="EPSG:32631", transform=Affine.scale(0.1, -0.1))
    with pytest.raises(rarebird.RarebirdError, match="separate model"):
        rarebird.learn(write_dota(tmp_path / "a.txt", BARS[:3], "bar"), base=grown[0])


def test_deep_images_keep_the_stretch_that_shows_their_objects(
    grown, tmp_path, few_steps, backbone
):
    write_image(tmp_path / "a.tif", paint((660, 500), BARS[:1]).astype(np.uint16) * 9 + 300)
    labels = write_dota(tmp_path / "a.txt", BARS[:1], "bar")
    alone, added = rarebird.learn(labels, backbone=backbone), rarebird.learn(labels, base=grown[0])
    assert added.card.reading.stretches == alone.card.reading.stretches != ()
    again = rarebird.learn(write_dota(labels, BARS[:1], "rod"), base=added)
    assert again.card.reading == added.card.reading


def test_values_are_remembered_or_refused(tmp_path, few_steps, backbone):
    grey = MIXED[..., 0]
    amplitude = grey * np.float32(9.13) + 300
    for name, pixels in {"bytes": grey, "amplitude": amplitude, "power": amplitude**2}.items():
        write_image(tmp_path / f"{name}.tif", pixels)
    base = rarebird.learn(write_dota(tmp_path / "bytes.txt", BLOCKS[1:2]), backbone=backbone)
    plain, power = (
        write_dota(tmp_path / f"{n}.txt", BARS[:2], "bar") for n in ("amplitude", "power")
    )

    added = rarebird.learn(power, base=base, values="power")
    found, expected = (
        added.detect(each.with_suffix(".tif"), min_score=0.01) for each in (power, plain)
    )
    assert len(expected)
    np.testing.assert_allclose(found.scores[:3], expected.scores[:3], atol=0.01)
    assert added.card.reading.learned_values == "power"

    of_amplitudes = rarebird.learn(plain, base=base, values="linear")
    with pytest.raises(rarebird.RarebirdError, match="as linear values in band 1, not as power"):
        rarebird.learn(power, base=of_amplitudes, values="power")


def test_bands_that_detect_will_ask_for_are_taken(grown, tmp_path, few_steps):
    card = grown[0].card.model_copy(update={"reading": Reading(("vv",))})
    scene = write_image(tmp_path / "a.tif", MIXED)
    labels = write_dota(tmp_path / "a.txt", BARS[:1], "bar")
    added = rarebird.learn(labels, base=Model(card, grown[0].stored.weights), bands="2")
    with pytest.raises(rarebird.RarebirdError, match="Choose with --bands"):
        added.detect(scene)


def test_the_base_can_be_replaced_and_loses_no_class(grown, tmp_path, few_steps):
    grown[0].save(folder := tmp_path / "model")
    rarebird.learn(grown[2].with_suffix(".txt"), folder, base=folder)
    assert Model.load(folder).classes == ("block", "bar")


@pytest.mark.parametrize("upright", [False, True])
def test_a_model_keeps_the_looks_of_its_first_effort_and_knows_oriented_shapes(
    tmp_path, backbone, few_steps, monkeypatch, upright
):
    monkeypatch.setitem(BUDGETS, "high", BUDGETS["normal"])
    write_image(tmp_path / "a.tif", MIXED)
    labels = write_dota(tmp_path / "a.txt", BARS[:3], "bar")
    base = rarebird.learn(labels, backbone=backbone, effort="high", upright=upright)
    both = rarebird.learn(write_dota(labels, BLOCKS[1:2]), base=base, upright=upright)
    experts = both.detector("cpu").experts
    assert [each.looks for each in experts] == [4, 4]
    kept = experts[0].refiner.proportions(
        torch.tensor([[40.0, 12], [40, 40]]), torch.tensor([0, 0])
    )
    assert kept.tolist() == pytest.approx([1, 1 if upright else np.exp(-0.45)])
