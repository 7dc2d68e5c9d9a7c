import itertools
from math import pi, radians

import numpy as np
import pytest
import shapely
from helpers import corners, detections, polygon, random_boxes, shapely_iou

from rarebird.core.boxes import canonical, from_corners, to_corners
from rarebird.core.iou import iou
from rarebird.core.overlap import neighbours, suppress
from rarebird.core.scene import Scene
from rarebird.core.tiles import cover


def iou_of(first, second):
    return iou(np.array([first], dtype=float), np.array([second], dtype=float))[0]


def test_the_worked_box():
    box = np.array([[400, 200, 200, 40, radians(30)]])
    expected = [(323.40, 132.68), (496.60, 232.68), (476.60, 267.32), (303.40, 167.32)]
    np.testing.assert_allclose(to_corners(box)[0], expected, atol=0.005)
    np.testing.assert_allclose(from_corners(np.array([expected])), box, atol=0.01)


@pytest.mark.parametrize("origin", [0, 30_000])
@pytest.mark.parametrize(
    ("sides", "degrees", "expected"),
    [
        ((80, 20), 0, 0),
        ((80, 20), 45, 45),
        ((80, 20), 90, -90),
        ((40, 40), 90, 0),
        ((40, 40), 45, -45),
    ],
)
def test_every_corner_order_gives_one_box(origin, sides, degrees, expected):
    points = corners((origin + 50, origin + 60, *sides, radians(degrees)))
    boxes = from_corners(points[list(itertools.permutations(range(4)))])
    wanted = (origin + 50, origin + 60, *sides, radians(expected))
    np.testing.assert_allclose(boxes, np.tile(wanted, (24, 1)), atol=1e-8)


def test_canonical_keeps_the_rectangle():
    boxes = random_boxes(np.random.default_rng(0), 200)
    result = canonical(boxes)
    assert (result[:, 2] >= result[:, 3]).all()
    assert ((result[:, 4] >= -pi / 2) & (result[:, 4] < pi / 2)).all()
    assert min(map(shapely_iou, boxes, result, strict=True)) > 1 - 1e-9
    np.testing.assert_allclose(from_corners(to_corners(boxes)), result, atol=1e-8)


def test_any_quadrilateral_gets_its_smallest_box():
    quadrilaterals = np.random.default_rng(1).uniform(0, 100, (300, 4, 2))
    for points, box in zip(quadrilaterals, from_corners(quadrilaterals), strict=True):
        cloud = shapely.MultiPoint(points)
        assert box[2] * box[3] == pytest.approx(cloud.minimum_rotated_rectangle.area)
        assert polygon(box).buffer(1e-6).contains(cloud)


@pytest.mark.parametrize("shift", [0, 30_000])
def test_iou_with_itself(shift):
    box = (shift, shift, 180.6422271729, 136.3633728027, 0.9559648633)
    assert iou_of(box, box) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((46.83, 44.03, 3.9, 1.63, 0), (46.83, 44.03, 1.63, 3.9, 1.45), 0.8548),
        ((0, 0, 40, 40, 0), (0, 0, 40, 40, pi / 4), 0.7071),
        ((0, 0, 10, 10, 0), (10, 0, 10, 10, 0), 0),
        ((0, 0, 10, 10, 0), (5, 0, 10, 10, 0), 1 / 3),
        ((0, 0, 10, 10, 0), (0, 0, 5, 5, 0.3), 0.25),
        ((0, 0, 100, 1e-9, 0.3), (0, 0, 100, 1e-9, 0.3), 1),
        ((0, 0, 100, 1e-9, 0.3), (0, 0, 50, 50, 0), 0),
        ((0, 0, 100, 0, 0.3), (0, 0, 100, 0, 0.3), 0),
        ((0, 0, 0, 0, 0), (0, 0, 10, 10, 0), 0),
        ((0, 0, 1e9, 1e9, 1), (0, 0, 1e9, 5e8, 1), 0.5),
    ],
)
def test_worked_ious(first, second, expected):
    for result in (iou_of(first, second), iou_of(second, first)):
        assert result == pytest.approx(expected, abs=1e-4)
        assert 0 <= result <= 1


@pytest.mark.parametrize("kind", ["any", "nearly equal", "on a grid"])
def test_iou_agrees_with_shapely(kind):
    rng = np.random.default_rng(2)
    first, second = random_boxes(rng, 500, 50), random_boxes(rng, 500, 50)
    if kind == "nearly equal":
        second = first + rng.normal(0, 1e-5, first.shape)
    if kind == "on a grid":  # shared edges and corners
        first, second = (np.ceil(each / 10) * (10, 10, 10, 10, 0) for each in (first, second))
    np.testing.assert_allclose(
        iou(first, second), list(map(shapely_iou, first, second, strict=True)), atol=1e-7
    )


def test_no_boxes():
    none = np.empty((0, 5))
    assert iou(none, none).shape == (0,)
    assert from_corners(to_corners(none)).shape == (0, 5)
    assert len(suppress(none, np.empty(0), np.empty(0, dtype=int), 0.2)) == 0


def test_side_by_side_diagonal_boxes_both_survive():
    boxes = np.array([(500, 500, 100, 10, pi / 4), (490.1, 509.9, 100, 10, pi / 4)])
    assert iou_of(*boxes) == pytest.approx(0, abs=1e-12)
    assert suppress(boxes, np.array([0.9, 0.8]), np.zeros(2, dtype=int), 0.01).tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(3))
def test_suppression_agrees_with_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    boxes, scores, groups = random_boxes(rng, 90), rng.random(90).round(1), rng.integers(2, size=90)
    kept = []
    for row in sorted(range(90), key=lambda row: -scores[row]):
        if all(groups[k] != groups[row] or shapely_iou(boxes[k], boxes[row]) <= 0.2 for k in kept):
            kept.append(row)
    assert suppress(boxes, scores, groups, 0.2).tolist() == kept


def test_200_000_boxes_are_compared_only_with_neighbours():
    x, y = np.meshgrid(np.arange(400) * 30.0, np.arange(250) * 30.0)
    cars = np.column_stack([x.ravel(), y.ravel(), np.tile([20, 9, 0.5], (x.size, 1))])
    boxes = np.concatenate([cars, cars + np.array([1, 1, 0, 0, 0.02])])
    assert len(neighbours(to_corners(boxes), to_corners(boxes))[0]) == 2 * len(boxes)
    kept = suppress(boxes, np.repeat([0.9, 0.8], x.size), np.zeros(len(boxes), dtype=int), 0.2)
    assert kept.tolist() == list(range(x.size))


def test_tiles_cover_any_scene_with_enough_overlap():
    for width in [
        1,
        14,
        84,
        85,
        448,
        449,
        812,
        813,
        *np.random.default_rng(3).integers(1, 9000, 60),
    ]:
        grid = cover(width, 10, max_side=448, overlap=84, multiple=14)
        starts, ends = grid.windows[:, 0], grid.windows[:, 2]
        (side,) = set(ends - starts)
        assert side <= 448
        assert side % 14 == 0
        assert starts[0] == 0
        assert width <= ends[-1] < width + 14
        assert (ends[:-1] - starts[1:] >= 84).all()
        assert (grid.territories[1:, 0] == grid.territories[:-1, 2]).all()


def test_detections_slice_and_count():
    boxes = random_boxes(np.random.default_rng(0), 3)
    found = detections(boxes, [Scene("a", 9, 9)], ("x", "y", "z"), class_ids=np.array([0, 1, 1]))
    assert found.counts() == {"x": 1, "y": 2, "z": 0}
    assert found[found.class_names == "y"].boxes.tolist() == boxes[1:].tolist()
    assert [len(found[rows]) for rows in (0, slice(2), [2, 0], [])] == [1, 2, 2, 0]
    with pytest.raises(ValueError, match="finite"):
        detections([(0, 0, np.nan, 1, 0)], [])
