"""The stages of learning a generator. Each has a folder, named by all that decides its result.

So a finished stage is never learned twice, and methods share the stages that they have in common.
"""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from rarebird.classifier.model import Classifier, kept_classifier
from rarebird.classifier.options import ClassifierOptions
from rarebird.data.chips import ChipSet
from rarebird.io.generator_folder import stage_folder
from rarebird.io.output import discard_scratch, staging
from rarebird.models.device import repeatable
from rarebird.synthesis.adapters import LORA_FILE
from rarebird.synthesis.bases import Base
from rarebird.synthesis.control import load_controlnet
from rarebird.synthesis.denoising import Denoising, Lessons, teach
from rarebird.synthesis.presets import Budget
from rarebird.training.schedules import Cosine
from rarebird.training.team import Team

log = logging.getLogger(__name__)

_CHECKPOINT, _CONTROLNET_LAST = "checkpoint.pt", "config.json"


@dataclass(frozen=True)
class Stages:
    home: Path
    base: Base
    base_name: str
    is_hurried: bool
    steps: int | None
    seed: int
    team: Team

    def lora(
        self,
        name: str,
        lessons: Lessons,
        budget: Budget,
        rank: int,
        alpha: int,
        under: Mapping[Path, float],
    ) -> Path:
        """An adapter, learned while the base wears those `under` it."""
        folder = self._folder(name, lessons, budget, rank, alpha, [each.name for each in under])
        if not _is_done(folder, LORA_FILE):
            prompts = sorted({lessons.prompts[row] for row in lessons.rows})
            with repeatable(self.seed):
                factors = nn.ParameterList(self.base.start_adapter(folder, prompts, rank, alpha))
            self.base.wear({**under, folder: 1.0})
            vectors = self.base.vectors[folder.name]
            objective = Denoising(self.base, self.is_hurried, lora=factors, prompts=vectors)
            self._teach(objective, lessons, budget, f"Learning the {name} LoRA", folder)
            with staging(folder, last=LORA_FILE) as scratch:
                self.base.save_adapter(folder.name, scratch)
        (folder / _CHECKPOINT).unlink(missing_ok=True)
        return folder

    def controlnet(self, source: str, lessons: Lessons, budget: Budget) -> Path:
        """Fine-tuned on the bare base, so that it suits every mix of adapters."""
        folder = self._folder("controlnet", lessons, budget, source)
        if not _is_done(folder, _CONTROLNET_LAST):
            network = load_controlnet(source, self.base.device)
            self.base.wear({})
            objective = Denoising(self.base, self.is_hurried, network)
            self._teach(objective, lessons, budget, "Fine-tuning ControlNet", folder)
            with staging(folder, last=_CONTROLNET_LAST) as scratch:
                network.save_pretrained(scratch)
        (folder / _CHECKPOINT).unlink(missing_ok=True)
        return folder

    def classifier(self, chips: ChipSet, options: ClassifierOptions) -> Classifier:
        folder = stage_folder(self.home, "features", chips.digest, chips.reading, options)
        return kept_classifier(folder, chips, {}, options, str(self.base.device))

    def steps_for(self, lessons: Lessons, budget: Budget) -> int:
        return self.steps or budget.steps(len(lessons.rows))

    def _folder(self, name: str, lessons: Lessons, budget: Budget, *more: object) -> Path:
        chips = lessons.chips.digest, lessons.framing, lessons.prompts, lessons.rows.tolist()
        training = self.base_name, self.is_hurried, budget, self.steps, self.seed
        return stage_folder(self.home, name, chips, training, more)

    def _teach(
        self, objective: Denoising, lessons: Lessons, budget: Budget, title: str, folder: Path
    ) -> None:
        steps = self.steps_for(lessons, budget)
        schedule = Cosine(steps, budget.learning_rate, steps // 10, budget.last_share)
        checkpoint = folder / _CHECKPOINT
        discard_scratch(checkpoint)
        teach(objective, lessons, schedule, budget.batch, self.seed, self.team, title, checkpoint)
        objective.zero_grad()


def _is_done(folder: Path, last_file: str) -> bool:
    if is_done := (folder / last_file).exists():
        log.info("Keeping %s, which is already learned.", folder.name)
    return is_done
