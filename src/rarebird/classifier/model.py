"""A learned classifier: its card and weights."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rarebird.classifier.options import ONE_ASIDE_IN, ClassifierOptions
from rarebird.core.address import AnyPath
from rarebird.core.arrays import Floats, Names, Pixels
from rarebird.core.errors import RarebirdError
from rarebird.core.framing import Framing
from rarebird.core.version import __version__
from rarebird.data.chips import ChipSet, Examples, read_examples, strangers
from rarebird.evaluation.confusion import ChipEvaluation, score_chips
from rarebird.io.chips import ChipFiles, all_chips, counts_of, read_record
from rarebird.io.model_folder import CARD_FILE, ChipCard, damaged, read_folder, write_model

if TYPE_CHECKING:
    from rarebird.models.chip_net import ChipNet

log = logging.getLogger(__name__)


class Predictions(NamedTuple):
    image_names: Names
    class_names: Names
    scores: Floats
    """From 0 to 1. They rank chips, and lean to the rare classes."""


class Classifier:
    """Get one from `rarebird.classify.learn` or `Classifier.load`.

    It imports torch only when it runs, so that bad input is refused without that wait.
    """

    def __init__(
        self, card: ChipCard, weights: Mapping[str, NDArray[Any]], origin: str = ""
    ) -> None:
        self.card, self._weights, self._origin = card, weights, origin

    @classmethod
    def load(cls, folder: AnyPath) -> Self:
        return cls(*read_folder(Path(folder), ChipCard), origin=str(folder))

    def save(self, folder: AnyPath) -> None:
        write_model(Path(folder), self.card, self._weights)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.outputs

    @property
    def scene_framing(self) -> Framing:
        """How to cut from a scene what its chips showed."""
        own, cutting = self.card.framing, self.card.cutting
        if cutting is None:
            return own
        return replace(
            cutting, side=own.side, scale=cutting.scale and cutting.scale * (own.scale or 1)
        )

    def __repr__(self) -> str:
        return f"Classifier({', '.join(self.classes)})"

    def name(self, pixels: Pixels, device: str | None = None) -> tuple[Names, Floats]:
        """The class and the score of each framed chip."""
        from rarebird.classifier.vote import scores

        shares = scores(self._voters(device), pixels)
        return np.array(self.classes, dtype=object)[shares.argmax(axis=1)], shares.max(axis=1)

    def features(self, pixels: Pixels, device: str | None = None) -> Floats:
        """(N, width): what its last layer sees of each framed chip."""
        from rarebird.classifier.vote import features

        return features(self._voters(device)[0], pixels)

    def evaluate(self, chips: Examples, device: str | None = None) -> ChipEvaluation:
        truth = [self.classes[class_id] for class_id in chips.class_ids]
        return score_chips(truth, self.name(chips.pixels, device)[0].tolist(), self.classes)

    def _voters(self, device: str | None) -> list[ChipNet]:
        from torch.nn import ModuleList

        from rarebird.models.chip_net import ChipNet
        from rarebird.models.device import choose_device
        from rarebird.models.weights import restored

        def build() -> ModuleList:
            card = self.card
            shape = card.network, len(card.chips), card.channels
            return ModuleList(ChipNet(*shape) for _ in range(card.voters))

        try:
            voters: Any = restored(build, self._weights)
        except RuntimeError as error:
            raise damaged(self._origin, f"{CARD_FILE} does not fit the weights") from error
        return list(voters.to(choose_device(device)))


def side_for(real: ChipSet, sets: Iterable[ChipFiles]) -> int:
    """No more than the synthetic chips have, or their blur alone would tell them apart."""
    records = (read_record(next(iter(all_chips(files).values()))) for files in sets if files)
    sides = [record.framing.side for record in records if record and record.is_synthetic]
    return min([real.framing().side, *sides])


def kept_classifier(
    folder: Path,
    chips: ChipSet,
    synthetic: ChipFiles,
    options: ClassifierOptions,
    device: str | None,
) -> Classifier:
    """The one in `folder`, which is learned first if there is none."""
    if not (folder / CARD_FILE).exists():
        learn_classifier(chips, synthetic, options, device).save(folder)
    return Classifier.load(folder)


def learn_classifier(
    chips: ChipSet, synthetic: ChipFiles, options: ClassifierOptions, device: str | None
) -> Classifier:
    if options.vote > 1 and max(chips.counts.values()) < ONE_ASIDE_IN:
        raise RarebirdError(
            f"--vote holds one chip in {ONE_ASIDE_IN} aside, and no class has that many. "
            "Leave it out."
        )
    framing = chips.framing(options.size or side_for(chips, [synthetic]))
    real = Examples(chips.pixels(framing), chips.class_ids)
    extra = Examples(real.pixels[:0], real.class_ids[:0])
    if synthetic:
        for chip in strangers(synthetic, chips)[:1]:
            log.warning(
                "%s was generated from another set of chips. Don't test on any of those.", chip
            )
        extra = read_examples(synthetic, list(chips.counts), framing)

    from torch.nn import ModuleList

    from rarebird.classifier.learn import learn_voters
    from rarebird.models.device import choose_device
    from rarebird.models.weights import weights_of
    from rarebird.training.team import Team

    voters = learn_voters(real, extra, options, Team(choose_device(device)))
    card = ChipCard(
        chips=chips.counts,
        synthetic=counts_of(synthetic),
        outputs=tuple(chips.counts),
        framing=framing,
        cutting=chips.cutting(),
        network=options.network,
        channels=voters[0].channels,
        plain=options.plain,
        voters=len(voters),
        effort=options.effort,
        seed=options.seed,
        rarebird_version=__version__,
    )
    return Classifier(card, weights_of(ModuleList(voters)))
