"""How soon input past each limit is refused."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import ROOT, machine, run

sys.path.append(str(ROOT / "tests"))
from oversized import CASES


def main() -> None:
    for name, (write, _) in CASES.items():
        with TemporaryDirectory() as scratch:
            arguments = "learn", write(Path(scratch)), "-o", Path(scratch) / "model"
            refusal = run(sys.executable, "-m", "rarebird", *arguments, status=1)
        print(f"{name:20} {refusal.seconds:.2f} s", flush=True)
    print(machine())


if __name__ == "__main__":
    main()
