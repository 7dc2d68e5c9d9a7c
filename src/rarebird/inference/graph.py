"""A `Detector` that runs an exported graph, without torch."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rarebird.core.arrays import Pixels
from rarebird.core.boxes import canonical
from rarebird.core.detections import Detections
from rarebird.core.detector import Level
from rarebird.core.runtime import cores, open_graph

_MOST_AT_ONCE = 8  # one thread reads the tiles, and could feed no more


class GraphDetector:
    def __init__(
        self, graph: bytes, classes: tuple[str, ...], levels: tuple[Level, ...], upright: bool
    ) -> None:
        self.classes, self.levels, self.upright = classes, levels, upright
        self.batch = min(cores(), _MOST_AT_ONCE)
        self._session, self._pool = open_graph(graph), ThreadPoolExecutor(self.batch)
        self.multiple: int = json.loads(
            self._session.get_modelmeta().custom_metadata_map["multiple"]
        )

    def predict(self, tiles: Pixels, level: Level, min_score: float) -> Detections:
        parts = []
        results = self._pool.map(lambda t: self._session.run(None, {"pixels": t[None]}), tiles)
        for number, (boxes, scores, class_ids) in enumerate(results):
            columns = canonical(boxes), scores.astype(np.float64), class_ids.astype(np.intp)
            parts.append(Detections(*columns, np.full(len(scores), number), self.classes))
        found = Detections.join(parts)
        return found[np.isin(found.class_ids, level.class_ids) & (found.scores >= min_score)]
