"""`model.json`, after a person or a tool has saved it again."""

import json

import pytest

from rarebird import Classifier, RarebirdError
from rarebird.core.framing import Framing
from rarebird.core.reading import Reading
from rarebird.io.model_folder import ChipCard, read_folder, write_model


@pytest.fixture
def card(tmp_path):
    about = {"channels": 1, "effort": "low", "seed": 0, "rarebird_version": "0"}
    framing = Framing(32, 1.0, None, Reading())
    chips = {"tug": 2, "bâteau": 3}
    write_model(tmp_path, ChipCard(chips=chips, outputs=tuple(chips), framing=framing, **about), {})
    return tmp_path / "model.json"


def test_sorted_keys_do_not_swap_a_classifiers_classes(card):
    card.write_text(json.dumps(json.loads(card.read_bytes()), sort_keys=True))
    assert Classifier.load(card.parent).classes == ("tug", "bâteau")


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        (b'"tug": 2,', b'"tug": 2', "model.json, line 6: Expecting ','"),
        (b'"tug": 2', b'"tugboat": 2', "must name the same classes"),
        (b'"outputs"', b'"Outputs"', "outputs: Field required"),
        (b'"classify"', b'"Classify"', "recipe: Input should be 'classify'"),
        (b'"recipe"', b'"Recipe"', "has no 'recipe'"),
        ("â".encode(), "â".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_slip_is_named(card, clean, typed, message):
    card.write_bytes(card.read_bytes().replace(clean, typed))
    with pytest.raises(RarebirdError, match=message):
        read_folder(card.parent, ChipCard)
