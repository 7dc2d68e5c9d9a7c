"""`classify learn` with its defaults on `mstar-tail`, over seeds."""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import DATA, machine, rarebird, spread


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--confusion", type=Path, help="a .png for the last seed's matrix")
    options, results, seconds = parser.parse_args(), [], []
    picture = ["--confusion", options.confusion] if options.confusion else []
    chips = DATA / "mstar-tail"
    for seed in options.seeds:
        with TemporaryDirectory() as model:
            learning = rarebird("classify", "learn", chips / "train", "-o", model, "--seed", seed)
            scoring = rarebird("classify", "evaluate", model, chips / "test", "--json", *picture)
        results.append(json.loads(scoring.output))
        seconds.append(learning.seconds)
    for name in results[0]["classes"]:
        print(f"{name:8} {spread([each['classes'][name]['f1'] for each in results])}")
    print(f"macro-F1 {spread([each['macro_f1'] for each in results])}")
    print(f"learn    {spread(seconds, 0)} s\n{machine()}")


if __name__ == "__main__":
    main()
