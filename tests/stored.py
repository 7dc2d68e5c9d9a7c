"""The artefacts in `fixtures/`, and what each gives when it is opened today."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image

import rarebird

FIXTURES = Path(__file__).with_name("fixtures")
SCENE, CHIPS = FIXTURES / "scene.tif", FIXTURES / "chips"
DETECTORS = ("quick", "added", "fomc", "student")
LEAST_SCORE = 0.3


def unpacked(kind, folder):
    shutil.unpack_archive(FIXTURES / f"{kind}.zip", folder / kind)
    return folder / kind


def finds(model, **options):
    found = rarebird.detect(model, SCENE, min_score=LEAST_SCORE, device="cpu", **options)
    rows = zip(found.class_names, found.scores.round(4), found.boxes.round(3).tolist(), strict=True)
    return [{"class": name, "score": float(score), "box": box} for name, score, box in rows]


def names(classifier):
    chips, given, scores = rarebird.classify.predict(classifier, CHIPS, device="cpu")
    rows = zip(chips, given, scores.round(4).tolist(), strict=True)
    return [{"chip": chip, "class": name, "score": score} for chip, name, score in rows]


def generated(home):
    """`home` holds a generator and its base."""
    options = rarebird.FillOptions(classes="round,small", count=2, sampling_steps=4)
    where = {"base": str(home / "base"), "device": "cpu"}
    rarebird.synth.generate(home / "generator", CHIPS, home / "made", options, **where)
    return [
        {"class": file.parent.name, "pixels": np.asarray(Image.open(file)).ravel().tolist()}
        for file in sorted(home.glob("made/*/*.png"))
    ]
