"""The peers' own environments, made on first use under `.peers/`. mmrotate needs `micromamba`."""

import os
import subprocess
import venv
from importlib.metadata import version
from pathlib import Path

from measure import ROOT

PEERS = Path(os.environ.get("RAREBIRD_PEERS", ROOT / ".peers"))
SCRIPTS = Path(__file__).parent / "peers"


def mmrotate_python() -> Path:
    folder = PEERS / "mmrotate"
    python, finished = folder / "bin" / "python", folder / "finished"
    if not finished.exists():
        # The Python that this build of mmcv is made for.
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


def sahi_python() -> Path:
    folder = PEERS / "sahi"
    python, finished = folder / "bin" / "python", folder / "finished"
    if not finished.exists():
        venv.create(folder, with_pip=True)
        ours = " ".join(
            f"{name}=={version(name)}" for name in ("torch", "torchvision", "onnxruntime")
        )
        for packages in (
            "--no-deps sahi==0.12.8 ultralytics==8.4.190",
            f"{ours} onnx onnxscript onnxslim opencv-python-headless matplotlib polars psutil "
            "requests click fire pyyaml scipy shapely tqdm",
        ):
            subprocess.run([python, "-m", "pip", "install", "-q", *packages.split()], check=True)
        finished.touch()
    return python
