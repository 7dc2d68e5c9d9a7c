"""Print the seconds that the peer takes, once warm, to read and search the images given."""

import sys
import time

from mmdet.apis import inference_detector
from s2anet import build

model, images = build(), sys.argv[1:]
model.cfg.test_dataloader.dataset.pipeline = model.cfg.test_pipeline
inference_detector(model, images[0])
start = time.perf_counter()
for image in images:
    inference_detector(model, image)
print(time.perf_counter() - start)
