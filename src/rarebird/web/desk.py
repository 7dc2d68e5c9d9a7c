"""Everything that one review has open. One thread at a time may use it, under `lock`."""

from collections import OrderedDict
from dataclasses import asdict
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np

from rarebird.core.arrays import Floats
from rarebird.core.detections import Detections
from rarebird.core.errors import RarebirdError
from rarebird.io.labels import read_detections
from rarebird.io.layers.marks import MarkFile
from rarebird.io.model_folder import CARD_FILE
from rarebird.web.album import Album, Missing
from rarebird.web.files import SavedModel, model_beside, renamed
from rarebird.web.finds import Finds, ImageFinds
from rarebird.web.jobs import Jobs
from rarebird.web.marks import Marks
from rarebird.web.pyramid import Pyramid
from rarebird.web.worker import LEAST_SHARE, Worker

_OPEN_PYRAMIDS = 32


class Desk:
    def __init__(
        self, album: Album, labels: Path, model: SavedModel | None, options: dict[str, Any]
    ) -> None:
        """`model` is only read. `options` are `learn`'s."""
        self.album, self.lock, self._output = album, RLock(), model_beside(labels)
        if model and model.folder.resolve() == self._output.resolve():
            raise RarebirdError(
                f"Learning on the page would replace {model.folder}. To go on with it, leave "
                "--model out. To keep it, move it."
            )
        if not model and (self._output / CARD_FILE).exists():
            model = SavedModel.checked(self._output)
        self.marks = Marks(MarkFile(labels), album)
        self.jobs = Jobs(Worker(labels, album.place, self._output, options), self._hear)
        self._pyramids: OrderedDict[int, Pyramid] = OrderedDict()
        self.model = model
        self._revision, self._rounds, self._counts = 0, 0, (-1, dict[str, int]())
        self.finds: Finds
        self._start_finds()

    @property
    def revision(self) -> int:
        """Rises with any change to what the map or the gallery shows."""
        return self._revision + self.marks.revision

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys([*self.marks.classes, *self.finds.thresholds]))

    def state(self) -> dict[str, Any]:
        self.marks.refresh()
        if self._counts[0] != self.revision:
            self._counts = self.revision, self.finds.counts()
        classes = [
            {
                "name": name,
                "boxed": self.marks.counts["labels", name],
                "found": self._counts[1].get(name, 0),
                "threshold": self.finds.thresholds.get(name),
                "least": self._least.get(name),
            }
            for name in self.classes
        ]
        return {
            "revision": self.revision,
            "classes": classes,
            "unplaced": self.marks.unplaced,
            "job": asdict(self.jobs.status),
            "rounds": self._rounds,
            "hasModel": self.model is not None,
            "hasFinds": bool(self.finds.by_image),
            "searched": sum(each.is_whole for each in self.finds.by_image.values()),
            "copied": {number: each.copied for number, each in self._pyramids.items()},
        }

    def pyramid(self, image: int) -> Pyramid:
        raster = self.album.raster(image)
        with self.lock:
            if image not in self._pyramids:
                self._pyramids[image] = Pyramid(raster)
            self._pyramids.move_to_end(image)
            if len(self._pyramids) > _OPEN_PYRAMIDS:
                self._pyramids.popitem(last=False)[1].close()
            return self._pyramids[image]

    def required_model(self) -> SavedModel:
        if not self.model:
            raise RarebirdError("There is no model yet. Box a few objects, and learn.")
        return self.model

    def set_threshold(self, name: str, threshold: float) -> None:
        if name not in self.finds.thresholds:
            raise Missing(f"The model has no class {name!r}.")
        self.finds.thresholds[name] = max(threshold, self._least[name])
        self._revision += 1

    def learn(self, afresh: bool) -> None:
        if not any(count for (kind, _), count in self.marks.counts.items() if kind == "labels"):
            raise RarebirdError("Box a few objects first. Five of each class is a good start.")
        self.jobs.start("learn", afresh)
        if lost := [
            name for name in self.finds.thresholds if not self.marks.counts["labels", name]
        ]:
            self.jobs.status.problem = (
                f"Nothing is boxed as {', '.join(lost)}, so the new model will not find that. "
                "To keep it, cancel, and accept a few of its finds."
            )

    def detect(self, image: int, view: Floats) -> None:
        model = self.required_model()
        numbers = np.roll(np.arange(len(self.album)), -self.album.check(image)).tolist()
        images = [(n, self.album.scenes[n].name, self.album.addresses[n]) for n in numbers]
        self.jobs.start("detect", model.folder, images, view)
        if not self._are_own_finds:
            self._start_finds()

    def show_finds(self, path: Path) -> None:
        """What `detect` wrote earlier."""
        names = (scene.name for scene in self.album.scenes)
        found = read_detections(path, dict(zip(names, self.album.addresses, strict=True)))
        found = renamed(found, list(map(self.album.number_of, found.image_names)), self.album)
        classes = tuple(found.classes)
        lowest = {name: float(found.scores[found.class_names == name].min()) for name in classes}
        thresholds = {name: self.finds.thresholds.get(name, lowest[name]) for name in classes}
        self._least = {name: min(lowest[name], thresholds[name]) for name in classes}
        self.finds, self._are_own_finds = Finds(self.marks, thresholds), False
        class_ids = np.array(list(map(classes.index, found.class_names)), dtype=np.intp)
        every = Detections(found.boxes, found.scores, class_ids, class_ids * 0, classes)
        rows_of = found.rows_by_image()
        for number, scene in enumerate(self.album.scenes):
            rows = rows_of.get(scene.name, slice(0))
            self.finds.by_image[number] = ImageFinds(every[rows], is_whole=True)

    def close(self) -> None:
        self.jobs.close()
        with self.lock:
            for pyramid in self._pyramids.values():
                pyramid.close()
            self.marks.file.close()

    def _start_finds(self) -> None:
        classes = self.model.card.classes if self.model else ()
        thresholds = {each.name: each.threshold for each in classes}
        self._least = {name: LEAST_SHARE * value for name, value in thresholds.items()}
        self.finds, self._are_own_finds = Finds(self.marks, thresholds), True
        self._revision += 1

    def _hear(self, *message: Any) -> None:
        with self.lock:
            match message:
                case "learned", card:
                    self.model, self._rounds = SavedModel(self._output, card), self._rounds + 1
                    self._start_finds()
                case "found", image, found, is_whole:
                    earlier = self.finds.by_image.get(image)
                    if not (earlier and earlier.is_whole):
                        self.finds.by_image[image] = ImageFinds(found, is_whole)
                        self._revision += 1
