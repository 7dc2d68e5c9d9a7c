"""AP50 on `test` of a class that is added to a model with `--base`, and of its old ones."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from few_shot import scores_of, write_shots
from measure import DATA, over_seeds, rarebird

from rarebird import Model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", type=Path, help="such as few_shot.py --keep leaves")
    parser.add_argument("added", help="a class, new or known")
    parser.add_argument("--set", default="nwpu")
    parser.add_argument("--shots", type=int, default=5)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    options = parser.parse_args()
    data, old = DATA / options.set, Model.load(options.base).classes

    def trial(seed: int) -> dict[str, float]:
        with TemporaryDirectory() as scratch:
            shots, model = Path(scratch, "shots"), Path(scratch, "model")
            write_shots(data / "train", [options.added], options.shots, seed, shots)
            learned = rarebird("learn", shots, "--base", options.base, "-o", model, "--seed", seed)
            classes = list(dict.fromkeys([*old, options.added]))
            return scores_of(model, data / "test/labelTxt", classes) | {"learn, s": learned.seconds}

    over_seeds(options.seeds, trial)


if __name__ == "__main__":
    main()
