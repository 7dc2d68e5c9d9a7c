"""A learned classifier: its card and weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rarebird.core.address import Address, AnyPath
from rarebird.core.arrays import Floats, Names
from rarebird.core.errors import RarebirdError
from rarebird.core.reading import Reading
from rarebird.core.version import __version__
from rarebird.data.chips import check_chips, choose_framing, frame
from rarebird.io.chips import ChipFiles
from rarebird.io.model_folder import CARD_FILE, ChipCard, damaged, read_folder, write_model


class Predictions(NamedTuple):
    image_names: Names
    class_names: Names
    scores: Floats
    """From 0 to 1. They rank chips, and lean to the rare classes."""


class Classifier:
    """Get one from `rarebird.classify.learn` or `Classifier.load`."""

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
        return tuple(self.card.chips)

    def __repr__(self) -> str:
        return f"Classifier({', '.join(self.classes)})"

    def predict(self, chips: Mapping[str, Address], device: str | None = None) -> Predictions:
        """For chips under their names."""
        framing = self.card.framing
        pixels = frame(check_chips(chips, framing.reading), framing)
        # Only now, so that bad input is refused without waiting for torch.
        import torch

        from rarebird.classifier.learn import probabilities
        from rarebird.models.chip_net import ChipNet
        from rarebird.models.device import choose_device

        with torch.device("meta"):
            network = ChipNet(len(self.classes))
        try:
            network.load_state_dict(
                {k: torch.tensor(v) for k, v in self._weights.items()}, assign=True
            )
        except RuntimeError as error:
            raise damaged(self._origin, f"{CARD_FILE} does not fit the weights") from error
        shares = probabilities(network.eval().to(choose_device(device)), pixels)
        names = np.array(self.classes, dtype=object)[shares.argmax(axis=1)]
        return Predictions(np.array(list(chips), dtype=object), names, shares.max(axis=1))


def learn_classifier(
    files: ChipFiles, asked: Reading, side: int | None, effort: str, seed: int, device: str | None
) -> Classifier:
    if len(files) < 2:
        raise RarebirdError(
            f"There is only the class {next(iter(files))!r}. Add a folder for another."
        )
    for name in (name for name, chips in files.items() if len(chips) < 2):
        raise RarebirdError(
            f"The class {name!r} has one chip, which can't show how it varies. Add another, or "
            "remove its folder."
        )
    chips = {name: chip for its_chips in files.values() for name, chip in its_chips.items()}
    framing, rasters = choose_framing(check_chips(chips, asked), asked, side)
    pixels, counts = frame(rasters, framing), {name: len(each) for name, each in files.items()}

    from rarebird.classifier.learn import learn_network
    from rarebird.models.device import choose_device
    from rarebird.training.team import Team

    class_ids = np.arange(len(counts)).repeat(list(counts.values()))
    network = learn_network(pixels, class_ids, effort, seed, Team(choose_device(device)))
    card = ChipCard(
        chips=counts, framing=framing, effort=effort, seed=seed, rarebird_version=__version__
    )
    weights = {
        name: value.cpu().contiguous().numpy() for name, value in network.state_dict().items()
    }
    return Classifier(card, weights)
