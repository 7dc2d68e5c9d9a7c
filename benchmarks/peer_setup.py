"""The peers' own environments, made on first use under `.peers/`. Needs `micromamba`."""

import os
import subprocess
from pathlib import Path

from measure import ROOT

PEERS = Path(os.environ.get("RAREBIRD_PEERS", ROOT / ".peers"))
SCRIPTS = Path(__file__).parent / "peers"


def mmrotate_python() -> Path:
    folder = PEERS / "mmrotate"
    python, finished = folder / "bin" / "python", folder / "finished"
    if not finished.exists():
        conda = "-y -c conda-forge python=3.11 mmcv=2.2.0=cpu* torchvision pip"
        subprocess.run(["micromamba", "create", "-p", folder, *conda.split()], check=True)
        for packages in (
            "--no-deps onedl-mmrotate==1.2.1 onedl-mmdetection==3.5.1",
            "onedl-mmengine terminaltables six tqdm opencv-python-headless faster_coco_eval "
            "imaug pycocotools",
        ):
            subprocess.run([python, "-m", "pip", "install", *packages.split()], check=True)
        finished.touch()
    return python
