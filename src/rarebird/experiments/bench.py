"""One set and one output folder: the shots, training and scoring of each run."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from rarebird.core.boxes import to_corners
from rarebird.core.detections import Detections
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label, Labels
from rarebird.core.version import __version__
from rarebird.data.shots import Shots, draw_shots
from rarebird.evaluation.scores import score
from rarebird.experiments.halves import Halves
from rarebird.experiments.protocols import PROTOCOLS, Protocol
from rarebird.experiments.tables import METHODS, Run
from rarebird.io.labels import dota
from rarebird.io.layers import write_detections
from rarebird.io.model_folder import CARD_FILE, read_model
from rarebird.io.output import check_writable, write_text
from rarebird.io.rasters.finding import without_suffix
from rarebird.learning import learn_model
from rarebird.model import Model
from rarebird.models.pretrained import load_dinov2
from rarebird.recipes.fomc.options import FomcOptions
from rarebird.recipes.job import Job, scratch_for
from rarebird.training.team import Team

_MIN_SCORE = 0.01
_SETTINGS, _SCORES = "settings.json", "scores.json"


@dataclass(frozen=True, eq=False)
class Bench:
    benchmark: str
    halves: Halves
    options: FomcOptions
    effort: str
    backbone: Path | None
    """A folder with the ResNet's weights."""
    team: Team
    folder: Path

    @property
    def protocol(self) -> Protocol:
        return PROTOCOLS[self.benchmark]

    @cached_property
    def base_classes(self) -> list[str]:
        train = self.halves.train
        usable = train[~train.difficult]
        usable.choose_classes(self.protocol.novel)
        return [name for name in usable.classes if name not in self.protocol.novel]

    @cached_property
    def test(self) -> Shots:
        """Every test image, checked, with its boxes. Only scoring and figures read it."""
        test = self.halves.test
        if missing := [name for name, path in test.images.items() if not path]:
            raise RarebirdError(f"Can't find the test image {missing[0]!r}. Unpack all the images.")
        classes, task = test[~test.difficult].classes, "Checking the test images"
        return draw_shots(test, classes, complete=True, upright=self.protocol.upright, task=task)

    def check(self, runs: Sequence[Run]) -> None:
        """Fail now on bad data, or if finished runs in the folder are of other settings."""
        check_writable(self.folder, folder=True)
        if not (self.base_classes and self.test.images):
            raise RarebirdError("The training labels hold only novel classes. Give the whole set.")
        self.shots(Run("full"))
        if any(self.options_for(run) is None for run in runs):
            load_dinov2(self.options.dinov2, depths=(0,))
        file = self.folder / _SETTINGS
        if file.is_file() and file.read_text(encoding="utf-8") == self._settings:
            return
        if file.is_file():
            raise RarebirdError(
                f"{self.folder} holds runs on other data or settings (see {_SETTINGS}). Change -o."
            )
        if any(self.folder.glob("[!.]*")):
            raise RarebirdError(f"{self.folder} holds other files. Give -o a new or empty folder.")

    def claim_folder(self) -> None:
        write_text(self.folder / _SETTINGS, self._settings)

    @cached_property
    def _settings(self) -> str:
        labels = hashlib.sha256()
        for half in self.halves[:2]:
            about = list(half.images), list(half.class_names), half.difficult.tolist()
            labels.update(repr(about).encode() + half.corners.tobytes())
        settings = {
            "benchmark": self.benchmark,
            "size": self.options.size,
            "effort": self.effort,
            "steps": self.options.steps,
            "backbone_sha256": _digest_of(self.backbone),
            "dinov2_sha256": _digest_of(self.options.dinov2),
            "rarebird_version": __version__,
            "labels_sha256": labels.hexdigest(),
        }
        return json.dumps(settings, indent=2) + "\n"

    def shots(self, run: Run) -> Shots:
        """From the training half alone. The base stage is not told of the novel objects."""
        labels, classes = self.halves.train, [*self.base_classes, *self.protocol.novel]
        task = "Checking the training images"
        if run.method.startswith("base"):
            classes, task = self.base_classes, "Gathering the base classes' boxes"
            labels = labels[np.isin(labels.class_names, classes)]
        upright, count = self.protocol.upright, run.shots or None
        return draw_shots(
            labels, classes, count, complete=True, upright=upright, seed=run.seed, task=task
        )

    def options_for(self, run: Run) -> FomcOptions | None:
        changes = METHODS[run.method].options
        return None if changes is None else replace(self.options, **changes)

    def place(self, run: Run) -> Path:
        return self.folder / "runs" / run.name

    def scores(self, run: Run) -> dict[str, float] | None:
        """Each class's AP50, if the run is finished."""
        file = self.place(run) / _SCORES
        if not file.is_file():
            return None
        return {
            name: each["ap50"] for name, each in json.loads(file.read_bytes())["classes"].items()
        }

    def carry_out(self, run: Run) -> None:
        team, folder = self.team, self.place(run) / "model"
        is_learned = team.leaders((folder / CARD_FILE).is_file())
        model = Model.load(folder) if is_learned else self._learn(run, folder)
        found = self._search(model)
        if team.leads:
            truth = self.halves.test
            scored = [name for name in truth.classes if name in model.classes]
            write_detections(found, self.place(run) / "found.csv")
            scores = score(truth, found.to_labels(), scored).to_dict()
            write_text(self.place(run) / _SCORES, json.dumps(scores, indent=2))
        team.accelerator.wait_for_everyone()

    def _learn(self, run: Run, folder: Path) -> Model:
        shots, options, base = self.shots(run), self.options_for(run), METHODS[run.method].base
        team, backbone = self.team, self.backbone if options else self.options.dinov2
        if run.shots and team.leads:
            _save_shots(shots, self.folder / "shots" / f"{run.shots}-shot-seed-{run.seed}")
        with scratch_for(folder, team) as scratch:
            model = learn_model(
                shots,
                Job(self.effort, run.seed, team, backbone, scratch),
                options,
                base=read_model(self.place(Run(base)) / "model") if base else None,
                epochs=None if run.shots else self.protocol.epochs,
            )
            if team.leads:
                model.save(folder)
        return model

    def _search(self, model: Model) -> Detections:
        """Each process takes its share of the test images."""
        team, parts = self.team, []
        mine = self.test.images[team.rank :: team.size]
        found = Detections.empty(model.classes)
        if mine:
            paths = [str(image.raster.source) for image in mine]
            found = model.detect(paths, min_score=_MIN_SCORE, device=str(team.device))
        scenes = [image.scene for image in self.test.images]
        for rank, part in enumerate(team.collect(found)):
            parts.append(replace(part, scene_ids=part.scene_ids * team.size + rank))
        return replace(Detections.join(parts), scenes=tuple(scenes))


def _save_shots(shots: Shots, folder: Path) -> None:
    for image in shots.images:
        name, outlines = image.scene.name, to_corners(image.boxes).reshape(-1, 8).tolist()
        rows = [
            Label(shots.classes[class_id], corners)
            for class_id, corners in zip(image.class_ids, outlines, strict=True)
        ]
        write_text(
            folder / f"{without_suffix(name)}.txt", dota.to_text(Labels.from_rows({name: rows}))
        )


def _digest_of(backbone: Path | None) -> str | None:
    if backbone is None:
        return None
    return hashlib.sha256((backbone / "model.safetensors").read_bytes()).hexdigest()
