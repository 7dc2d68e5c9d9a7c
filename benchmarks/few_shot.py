"""AP50 on a set's `test` half after learning from a few boxes, and where the rest is lost.

`learn` gets partial labels: a folder with only the images that hold a shot, and only those boxes.
Options that this script does not know go to `learn`.
"""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from errors import lost_ap
from measure import DATA, over_seeds, rarebird

from rarebird import Model, evaluate
from rarebird.core.boxes import to_corners
from rarebird.data.shots import draw_shots
from rarebird.io.labels import read_labels

NOVEL = {
    "nwpu": "airplane,baseball-diamond,tennis-court",
    "dota-tiles": "plane,baseball-diamond,tennis-court",
    "hrsc": "Tarawa,Austen,CommanderA,Medical,Car-carrierB",
    "ssdd": "ship",
}


def write_shots(train: Path, classes: list[str], count: int, seed: int, folder: Path) -> None:
    """Those that `learn --shots` draws."""
    shots = draw_shots(read_labels(train / "labelTxt"), classes, count, seed=seed)
    folder.mkdir(parents=True)
    for image in shots.images:
        rows = zip(to_corners(image.boxes).reshape(-1, 8), image.class_ids, strict=True)
        lines = [f"{' '.join(map(str, xy))} {shots.classes[n]} 0\n" for xy, n in rows]
        Path(shutil.copy(image.raster.source, folder)).with_suffix(".txt").write_text(
            "".join(lines)
        )


def scores_of(folder: Path, truth: Path, classes: list[str]) -> dict[str, float]:
    model = Model.load(folder)
    found = model.detect(truth.parent / "images", folder.with_suffix(".csv"), min_score=0.01)
    thresholds = np.array([each.threshold for each in model.card.classes])
    counted = found[found.scores >= thresholds[found.class_ids]]
    scores, counts = (evaluate(truth, each, classes=classes) for each in (found, counted))
    return (
        {"mean AP50": scores.map50}
        | {name: scores.classes[name].ap50 for name in classes}
        | {f"count error, {name}": counts.classes[name].count_error for name in classes}
        | lost_ap(read_labels(truth), found.to_labels(), classes)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--set", default="nwpu", choices=NOVEL)
    parser.add_argument("--classes", help="to score; by default the set's novel ones")
    parser.add_argument("--shots", type=int, default=3)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--keep", type=Path, help="a new folder for the shots, models and finds")
    parser.add_argument("--masked", action="store_true", help="the same shots, with --complete")
    parser.add_argument(
        "--published", action="store_true", help="nwpu's upright labels of all classes, complete"
    )
    options, learn_options = parser.parse_known_args()
    data, names = DATA / options.set, options.classes or NOVEL[options.set]
    labels, classes = "ground truth" if options.published else "labelTxt", names.split(",")

    def trial(seed: int) -> dict[str, float]:
        with TemporaryDirectory() as scratch:
            work = (options.keep or Path(scratch)) / f"seed-{seed}"
            given = [data / "train" / labels, "--complete", "--shots", options.shots]
            if options.published:
                given += ["--upright"]
            elif options.masked:
                given += ["--classes", names]
            else:
                given = [work / "shots"]
                write_shots(data / "train", classes, options.shots, seed, *given)
            learned = rarebird(
                "learn", *given, "-o", work / "model", "--seed", seed, *learn_options
            )
            costs = {"learn, s": learned.seconds, "learn, GB": learned.peak_gb}
            return scores_of(work / "model", data / "test" / labels, classes) | costs

    over_seeds(options.seeds, trial)


if __name__ == "__main__":
    main()
