"""`rarebird detect` beside mmrotate's S2A-Net on the same `nwpu` test images, in turns.

rarebird is timed from process start to a written CSV. The peer is timed warm, and its random
weights leave it nothing to merge. Both favour the peer.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import DATA, machine, rarebird, run, spread
from peer_setup import SCRIPTS, mmrotate_python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="such as few_shot.py --keep leaves")
    parser.add_argument("--images", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    every = sorted((DATA / "nwpu/test/images").iterdir())
    images = every[:: len(every) // options.images][: options.images]

    peer, ours, theirs = mmrotate_python(), [], []
    with TemporaryDirectory() as scratch:
        for _ in range(options.rounds):
            theirs.append(float(run(peer, SCRIPTS / "detect.py", *images).output.split()[-1]))
            output = ["-o", Path(scratch) / "found.csv", "--device", "cpu"]
            ours.append(rarebird("detect", options.model, *images, *output).seconds)
    print(f"{machine()}; {len(images)} images, {options.rounds} rounds")
    print(f"mmrotate, s: {spread(theirs, 1)}")
    print(f"rarebird, s: {spread(ours, 1)}")
    print(f"ratio: {spread([a / b for a, b in zip(theirs, ours, strict=True)], 2)}")


if __name__ == "__main__":
    main()
