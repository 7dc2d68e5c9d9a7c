from collections import namedtuple
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
from helpers import corners, random_boxes, shapely_iou, write_dota, write_text

from rarebird import RarebirdError, evaluate
from rarebird.core.labels import Label, Labels
from rarebird.evaluation.names import align_images
from rarebird.evaluation.scores import score

Row = namedtuple("Row", "image class_name corners difficult score", defaults=(False, 1))


def table(rows):
    """In the order given, which decides ties."""
    labels = [Label(row.class_name, np.ravel(row.corners), *row[3:]) for row in rows]
    names = np.array([row.image for row in rows], dtype=object)
    return replace(Labels.from_rows({"": labels}), image_names=names, images=dict.fromkeys(names))


def test_a_box_matches_itself_despite_rounding():
    boxes = random_boxes(np.random.default_rng(0), 500)
    truth, found = (
        table([Row(str(n), "a", corners(box)) for n, box in enumerate(each)])
        for each in (boxes, boxes + np.array([0, 0, 0, 0, np.pi]))
    )
    assert score(truth, found).map75 == 1


def plain_curve(truth, found, name, limit):
    """The devkit's rules, one detection and one box at a time."""
    truth = [row for row in truth if row.class_name == name]
    total = sum(not row.difficult for row in truth)
    taken, hits, curve = set(), 0, []
    for find in sorted((row for row in found if row.class_name == name), key=lambda r: -r.score):
        best, best_iou = None, 0
        for number, row in enumerate(truth):
            if row.image == find.image:
                overlap = shapely_iou(shapely.Polygon(find.corners), shapely.Polygon(row.corners))
                if overlap > best_iou:
                    best, best_iou = number, overlap
        if best_iou > limit:
            if truth[best].difficult:
                continue
            hits += best not in taken
            taken.add(best)
        curve.append((hits / (len(curve) + 1), hits / total))
    return curve, total


def best_precision(curve, recall):
    return max((p for p, r in curve if r >= recall), default=0)


def eleven_points(curve):
    return sum(best_precision(curve, level) for level in np.arange(0, 1.1, 0.1)) / 11


def run(truth, found):
    return score(table(truth), table(found))


def square(x, side=10, image="a", **fields):
    return Row(image, "ship", corners((x, 0, side, 10, 0)), **fields)


@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_a_plain_shapely_loop(seed):
    rng = np.random.default_rng(seed)
    truth, found = [], []
    for box in random_boxes(rng, 40, extent=150):
        image, name = rng.choice(["a", "b", "c"]), rng.choice(["ship", "plane"])
        outline = corners(box) + rng.uniform(-0.4, 0.4, (4, 2))  # not quite a rectangle
        for _ in range(rng.choice([1, 1, 2])):  # some are boxed twice, once as difficult
            truth.append(Row(image, name, outline, difficult=rng.random() < 0.2))
        for _ in range(rng.integers(4)):
            near = corners(box * rng.normal(1, 0.02, 5))
            # Scores of one decimal give many ties.
            found.append(
                Row(rng.choice([image] * 5 + ["d"]), name, near, score=round(rng.random(), 1))
            )

    result = run(truth, found)
    for name in ("plane", "ship"):
        curve, total = plain_curve(truth, found, name, 0.5)
        steps = range(1, round(curve[-1][1] * total) + 1)
        scores = result.classes[name]
        assert 0 < scores.ap50 < 1
        assert scores.ap50 == pytest.approx(eleven_points(curve))
        assert scores.ap75 == pytest.approx(eleven_points(plain_curve(truth, found, name, 0.75)[0]))
        assert scores.ap50_all_points == pytest.approx(
            sum(best_precision(curve, step / total) for step in steps) / total
        )
        assert (scores.precision, scores.recall) == pytest.approx(curve[-1])
        assert scores.count_error == pytest.approx(len(curve) / total - 1)
    assert result.map50 == pytest.approx(np.mean([s.ap50 for s in result.classes.values()]))


def test_a_worked_case():
    truth = [square(0), square(100), square(200, difficult=True)]
    scores = {0: 0.9, 1: 0.8, 200: 0.7, 201: 0.65, 100: 0.6}  # hit, twin, ignored twice, hit
    result = run(truth, [square(x, score=value) for x, value in scores.items()]).classes["ship"]
    assert result.ap50 == pytest.approx((6 + 5 * 2 / 3) / 11)
    assert result.ap50_all_points == pytest.approx(0.5 + 0.5 * 2 / 3)
    assert (result.found, result.truth, result.count_error) == (3, 2, 0.5)


def test_an_iou_of_exactly_a_half_is_a_miss():
    assert run([square(0, side=20)], [square(0)]).map50 == 0


def test_a_taken_box_does_not_pass_a_detection_on_to_the_next_best():
    result = run([square(0), square(2)], [square(0, score=0.9), square(0.5, score=0.8)])
    assert result.classes["ship"].recall == 0.5


def test_recall_levels_are_the_devkits():
    truth = [square(100 * n) for n in range(10)]
    assert run(truth, truth[:3]).map50 == pytest.approx(3 / 11)  # arange's 0.3 is above 3/10


def test_nothing_found():
    result = run([square(0)], []).classes["ship"]
    assert (result.ap50, result.precision, result.recall, result.count_error) == (0, 0, 0, -1)


def test_crossed_and_flat_outlines():
    crossed = Row("a", "ship", square(0).corners[[0, 2, 1, 3]])
    flat = Row("a", "ship", np.zeros((4, 2)), score=0.1)
    assert run([crossed, flat], [square(0), flat]).classes["ship"].recall == 0.5


def aligned(found, truth):
    found, truth = (table([square(0, image=n) for n in each]) for each in (found, truth))
    return align_images(found, truth).image_names.tolist()


@pytest.mark.parametrize("name", ["p.v2", "p.v2.TIF", "images/p.v2.png"])
def test_images_match_with_or_without_ending_and_folder(name):
    assert aligned([name], ["p.v2.TIF", "p.jpg"]) == ["p.v2.TIF"]


def test_an_image_of_the_same_name_in_another_folder_is_another_image():
    truth = Labels.from_rows({}, {"a.png": Path("set/test/a.png")})
    rows = [Row(f"{half}/a.png", half, [0] * 8) for half in ("train", "test")]
    assert align_images(table(rows), truth).class_names.tolist() == ["test"]


def test_images_without_truth_are_left_out_aloud(caplog):
    assert aligned(["a.png", "b.png"], ["a"]) == ["a"]
    assert "Left out 1" in caplog.text


@pytest.mark.parametrize(
    ("found", "truth"), [(["x/a.png", "y/a.png"], ["a"]), (["a"], ["x/a", "y/a"]), (["b"], ["a"])]
)
def test_images_that_cannot_be_matched_are_refused(found, truth):
    with pytest.raises(RarebirdError):
        aligned(found, truth)


def write_finds(path, images, class_name):
    rows = [f"{name}.png,{class_name},0.05,10,10,20,10,20,20,10,20" for name in images]
    write_text(path, "\n".join(["image,class,score,x1,y1,x2,y2,x3,y3,x4,y4", *rows]))


@pytest.mark.parametrize("classes", [None, "ship"])
@pytest.mark.parametrize(("searched", "is_noted"), [("a", True), ("abc", False)])
def test_images_that_may_not_have_been_searched_are_noted(
    tmp_path, caplog, searched, is_noted, classes
):
    others = dict.fromkeys("efgh" if classes else "", "plane")  # not scored, so not counted
    for name, class_name in (dict.fromkeys("abcd", "ship") | others).items():
        write_dota(tmp_path / "truth" / f"{name}.txt", [(15, 15, 10, 10, 0)], class_name)
    write_finds(tmp_path / "a.csv", searched, "ship")
    scores = evaluate(tmp_path / "truth", tmp_path / "a.csv", classes=classes).classes["ship"]
    assert scores.recall == len(searched) / 4
    assert ("3 of the 4 images with objects have no find" in caplog.text) == is_noted
    assert ("have no find" in caplog.text) == is_noted


def test_a_chosen_class_that_the_finds_call_otherwise_is_explained(shell, tmp_path):
    write_dota(tmp_path / "a.txt", [(15, 15, 10, 10, 0), (45, 15, 10, 10, 0)], ["plane", "ship"])
    write_finds(tmp_path / "a.csv", "a", "airplane")
    messages = shell("evaluate", tmp_path / "a.txt", tmp_path / "a.csv", "--classes", "plane")[2]
    assert "Nothing was found of plane:" in messages and "The truth has no airplane" in messages
