"""A set's training and test labels, from the layout that its download unpacks to."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Labels
from rarebird.io.labels import read_labels
from rarebird.io.rasters.finding import without_suffix
from rarebird.io.text import read_text

_NWPU_TEST_SHARE = 0.25
_LABEL_FOLDERS = {
    "dota": ("labelTxt-v1.0/labelTxt", "labelTxt-v1.0", "labelTxt"),
    "hrsc": ("Annotations", "labelTxt"),
    "nwpu": ("ground truth",),
}
_LAYOUTS = {
    "dota": "train/ and val/, each with images/ and labelTxt/",
    "hrsc": "FullDataSet/ and ImageSets/, or Train/ and Test/",
    "nwpu": "'positive image set' and 'ground truth'",
}


class Halves(NamedTuple):
    train: Labels
    test: Labels
    split: str
    """How they were told apart."""
    is_papers: bool = False
    """Whether the layout is that of the official download, whose split the paper uses."""


def read_halves(benchmark: str, data: Path) -> Halves:
    if benchmark == "nwpu" and (data / "ground truth").is_dir():
        # The set has no split of its own.
        labels = read_labels(data / "ground truth")
        names = np.random.default_rng(0).permutation(sorted(map(without_suffix, labels.images)))
        cut = round(_NWPU_TEST_SHARE * len(names))
        split = "a fixed random quarter of the images for testing"
        return Halves(_only(labels, set(names[cut:])), _only(labels, set(names[:cut])), split)
    lists = [data / "ImageSets" / name for name in ("trainval.txt", "test.txt")]
    if benchmark == "hrsc" and lists[0].is_file() and (data / "FullDataSet").is_dir():
        labels = read_labels(data / "FullDataSet" / "Annotations")
        train, test = (_only(labels, set(read_text(file).split())) for file in lists)
        return Halves(train, test, "the lists `trainval` and `test`", is_papers=True)

    # DOTA's own test labels are not public, so `val` comes first.
    held_out = ("val", "test") if benchmark == "dota" else ("Test", "test")
    (train_name, train), (test_name, test) = (
        _half(benchmark, data, names) for names in (("Train", "train"), held_out)
    )
    split = f"the folders `{train_name}` and `{test_name}`"
    return Halves(
        train, test, split, is_papers=test_name == "val" or (data / "Test/AllImages").is_dir()
    )


def _half(benchmark: str, data: Path, names: tuple[str, ...]) -> tuple[str, Labels]:
    for name in names:
        for labels in (data / name / each for each in _LABEL_FOLDERS[benchmark]):
            if labels.is_dir():
                images = data / name / "images"
                # DOTA's upright labels unpack into a folder among the oriented ones.
                return name, read_labels(
                    labels, images if images.is_dir() else None, in_depth=False
                )
    raise RarebirdError(
        f"{data} does not hold that set. Unpack the download, and give the folder with "
        f"{_LAYOUTS[benchmark]}."
    )


def _only(labels: Labels, stems: Collection[str]) -> Labels:
    images = {name: file for name, file in labels.images.items() if without_suffix(name) in stems}
    rows = np.array([name in images for name in labels.image_names], dtype=bool)
    return replace(labels[rows], images=images)
