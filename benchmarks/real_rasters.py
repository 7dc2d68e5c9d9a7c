"""Ten labels on each of two real scenes: the scores of the rest, and pictures to look at."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from measure import DATA, machine, rarebird

from rarebird import check, detect
from rarebird.data.shots import draw_shots
from rarebird.evaluation.scores import score
from rarebird.io.labels import read_labels

SHOTS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the models, the layers and the pictures")
    parser.add_argument("--scenes", nargs="+", default=["neon", "spacenet"])
    options = parser.parse_args()
    folder = options.folder
    for name in options.scenes:
        labels, model, layer = DATA / "rasters" / name, folder / name, folder / f"{name}.gpkg"
        learning = rarebird("learn", labels, "-o", model, "--shots", SHOTS)
        count = len(detect(model, labels, layer))
        check(layer, images=labels, preview=folder / f"{name}.png")

        truth = read_labels(labels)
        (image,) = draw_shots(truth, count=SHOTS, upright=truth.upright).images
        gaps = abs(truth.boxes[:, None, :2] - image.boxes[:, :2]).sum(axis=2)
        unseen = replace(truth, difficult=np.min(gaps, axis=1) < 0.01)  # the shots prove nothing
        ap50 = score(unseen, detect(model, labels, min_score=0.01).to_labels()).map50
        print(
            f"{name}: AP50 {ap50:.3f} on {(~unseen.difficult).sum()} unseen; {count} found, of "
            f"{len(truth)}; learned in {learning.seconds:.0f} s",
            flush=True,
        )
    print(machine())


if __name__ == "__main__":
    main()
