"""AP50 on `test` before and after a round of corrections, with true labels playing the user.

The user boxes 5 objects a class in `train`, and has those images searched. Then they accept or
reject 30 finds: in the gallery's order, or for comparison at random. A find is accepted if it
overlaps a true box by over 0.5, and is skipped if that box is difficult. The "reshaping" user
follows the gallery too, but accepts any find that is on an object, and gives it the true box.
"""

import argparse
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from errors import NEAR
from few_shot import NOVEL, write_shots
from measure import DATA, over_seeds

import rarebird
from rarebird import Detections, LearningCache, Model
from rarebird.core.labels import Labels
from rarebird.core.reading import Reading
from rarebird.evaluation.matching import best_overlaps
from rarebird.io.labels import read_labels
from rarebird.web.album import Album
from rarebird.web.desk import Desk
from rarebird.web.files import open_labels
from rarebird.web.finds import Finds, ImageFinds
from rarebird.web.marks import Edit
from rarebird.web.worker import LEAST_SHARE

SHOTS, CORRECTIONS = 5, 30
ORDERS = ["gallery", "random", "reshaping"]


class Site(NamedTuple):
    train: Path
    test: Path
    classes: list[str]


@contextmanager
def desk_on(site: Site, seed: int) -> Iterator[Desk]:
    with TemporaryDirectory() as scratch:
        write_shots(site.train, site.classes, SHOTS, seed, shots := Path(scratch, "shots"))
        album = Album(site.train / "images", Reading())
        with closing(Desk(album, open_labels(album, shots, None, None), None, {})) as desk:
            yield desk


def learn(desk: Desk, seed: int, cache: LearningCache) -> tuple[Model, float]:
    start = time.perf_counter()
    model = rarebird.learn(desk.marks.file.path, images=desk.album.place, seed=seed, cache=cache)
    return model, time.perf_counter() - start


def search(desk: Desk, model: Model) -> Detections:
    thresholds = np.array([each.threshold for each in model.card.classes])
    found = Model(*model.stored).detect(desk.album.place, min_score=LEAST_SHARE * thresholds.min())
    return found[found.scores >= LEAST_SHARE * thresholds[found.class_ids]]


def correct(
    desk: Desk, model: Model, found: Detections, truth: Labels, order: str, seed: int
) -> int:
    """Returns how many were accepted."""
    finds = Finds(desk.marks, {each.name: each.threshold for each in model.card.classes})
    for image in np.unique(found.scene_ids).tolist():
        finds.by_image[image] = ImageFinds(found[found.scene_ids == image], is_whole=True)
    answers, rng = [], np.random.default_rng(seed)
    least_iou = NEAR if order == "reshaping" else 0.5
    while len(answers) < CORRECTIONS:  # as the page does, it asks again once a row is answered
        queue = replace(finds.least_certain(len(found)), scenes=found.scenes)
        queue = queue[rng.permutation(len(queue))] if order == "random" else queue
        targets, overlaps = best_overlaps(queue.to_labels(), truth)
        rows = np.flatnonzero(~(truth.difficult[targets] & (overlaps > least_iou)))
        if not len(rows):
            break
        for row in rows[: min(len(found.classes), CORRECTIONS - len(answers))]:
            is_right = overlaps[row] > least_iou
            is_reshaped = is_right and order == "reshaping"
            corners = truth.corners[targets[row]] if is_reshaped else queue.corners[row]
            content = {"name": queue.class_names[row], "corners": corners.tolist()}
            answers.append("labels" if is_right else "rejected")
            desk.marks.apply([Edit(image=queue.scene_ids[row], kind=answers[-1], content=content)])
    return answers.count("labels")


def ap50(site: Site, model: Model) -> float:
    found = model.detect(site.test / "images", min_score=0.01)
    return rarebird.evaluate(site.test / "labelTxt", found, classes=site.classes).map50


def play(site: Site, seed: int, orders: list[str]) -> dict[str, float]:
    cache, truth = LearningCache(search_bytes=6e9), read_labels(site.train)
    with desk_on(site, seed) as desk:
        first, seconds = learn(desk, seed, cache)
        found, lesson = search(desk, first), cache.lesson
    results = {"AP50 at first": ap50(site, first), "first round, s": seconds}
    for order in orders:
        with desk_on(site, seed) as desk:
            results[f"{order}: accepted"] = correct(desk, first, found, truth, order, seed)
            cache.lesson = lesson
            second, results[f"{order}: round, s"] = learn(desk, seed, cache)
        results[f"{order}: times as quick"] = seconds / results[f"{order}: round, s"]
        results[f"{order}: gain"] = ap50(site, second) - results["AP50 at first"]
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", default="ssdd", choices=NOVEL)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--orders", nargs="+", choices=ORDERS, default=ORDERS)
    options = parser.parse_args()
    data = DATA / options.set
    site = Site(data / "train", data / "test", NOVEL[options.set].split(","))
    over_seeds(options.seeds, lambda seed: play(site, seed, options.orders))


if __name__ == "__main__":
    main()
