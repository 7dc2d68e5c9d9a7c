"""What `inference` may assume of every recipe's `Detector`."""

import numpy as np
import pytest
from helpers import assert_same_objects, paint, shrink_fomc

import rarebird
from rarebird.core.boxes import canonical
from rarebird.recipes.fomc import plan


@pytest.fixture(scope="module", params=["quick", "fomc"])
def model(request, site):
    if request.param == "quick":
        return rarebird.Model.load(request.getfixturevalue("model_folder"))
    with pytest.MonkeyPatch.context() as patch:
        shapes = plan.SHAPES
        shrink_fomc(patch.setattr)
        patch.setattr(plan, "SHAPES", shapes)
        return rarebird.pretrain(site / "truth", images=site, steps=120)


def test_a_batch_of_tiles(model):
    detector = model.detector("cpu")
    (level,), side = detector.levels, 140 // detector.multiple * detector.multiple
    box = (side / 2, side / 2, 60 * level.scale, 44 * level.scale, 0.3)
    tiles = np.stack([paint((2 * side, side), boxes) for boxes in ([], [box])])
    found = detector.predict(tiles, level, min_score=0.3)
    assert found.classes == detector.classes
    assert set(found.scene_ids) == {1}
    assert ((found.scores >= 0.3) & (found.scores <= 1)).all()
    np.testing.assert_allclose(found.boxes, canonical(found.boxes))
    assert_same_objects(found[found.scores.argmax()].boxes, [box], 0.5)
    assert len(detector.predict(tiles, level, min_score=1)) == 0


def test_a_saved_model_finds_the_same_objects(model, site, tmp_path):
    model.save(tmp_path)
    fresh, reloaded = (rarebird.detect(each, site / "scene.tif") for each in (model, tmp_path))
    assert fresh.boxes.tolist() == reloaded.boxes.tolist()
    assert rarebird.evaluate(site / "truth", reloaded).map50 > 0.8
