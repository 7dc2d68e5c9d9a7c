"""Seconds for SAHI with YOLO26n-obb in ONNX Runtime, warm, from reading a scene to its result.

Arguments: the scene, and the scale to search it at. The weights are random, which times the
network and leaves little to merge.
"""

import os
import sys
import time
from pathlib import Path

HOME = Path(sys.prefix)
os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(HOME)}
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2  # noqa: E402
import numpy as np  # noqa: E402
from sahi import AutoDetectionModel  # noqa: E402
from sahi.predict import get_sliced_prediction  # noqa: E402
from ultralytics import YOLO, settings  # noqa: E402
from ultralytics.nn.tasks import OBBModel  # noqa: E402

TILE, CLASSES = 1024, 15


def main() -> None:
    settings.update(sync=False)
    scene, scale = str(Path(sys.argv[1]).absolute()), float(sys.argv[2])
    graph = HOME / "yolo26n-obb.onnx"
    if not graph.exists():
        os.chdir(HOME)
        yolo, network = (
            YOLO("yolo26n-obb.yaml"),
            OBBModel("yolo26n-obb.yaml", nc=CLASSES, verbose=False),
        )
        network.args, network.task, yolo.model = yolo.model.args, yolo.model.task, network
        yolo.export(format="onnx", imgsz=TILE)
    model = AutoDetectionModel.from_pretrained(
        "ultralytics", model_path=str(graph), device="cpu", image_size=TILE
    )

    def search(image: str | np.ndarray) -> None:
        get_sliced_prediction(image, model, TILE, TILE, perform_standard_pred=False, verbose=0)

    search(np.zeros((2 * TILE, 2 * TILE, 3), dtype=np.uint8))
    start = time.perf_counter()
    if scale == 1:
        search(scene)
    else:
        resized = cv2.resize(cv2.imread(scene), None, fx=scale, fy=scale)
        search(cv2.cvtColor(resized, cv2.COLOR_BGR2RGB))
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
