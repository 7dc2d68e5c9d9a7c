"""What the paper does on each set (Sections IV-A and IV-B)."""

from dataclasses import dataclass

from rarebird.recipes.fomc.options import Epochs


@dataclass(frozen=True)
class Protocol:
    title: str
    novel: tuple[str, ...]
    shots: tuple[int, ...]
    curve_shots: tuple[int, ...]
    epochs: Epochs
    upright: bool = False


PROTOCOLS = {
    "dota": Protocol(
        title="DOTA",
        novel=("plane", "baseball-diamond", "tennis-court"),
        shots=(5, 10, 20),
        curve_shots=(5, 10, 20, 50, 100, 200),
        epochs=Epochs(),
    ),
    "hrsc": Protocol(
        title="HRSC2016",
        novel=("Tarawa", "Austen", "CommanderA", "Medical", "Car-carrierB"),
        shots=(3, 5, 10),
        curve_shots=(1, 3, 5, 10, 20),
        epochs=Epochs(18, decays=(12, 16)),
    ),
    "nwpu": Protocol(
        title="NWPU VHR-10",
        novel=("airplane", "baseball-diamond", "tennis-court"),
        shots=(3, 5, 10),
        curve_shots=(1, 3, 5, 10, 20),
        epochs=Epochs(24, decays=(12, 20), warm_up_steps=100),
        upright=True,
    ),
}
