"""The methods that the paper compares, and the runs that each of its tables needs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rarebird.core.errors import require
from rarebird.experiments.protocols import Protocol


class Method(NamedTuple):
    title: str
    options: Mapping[str, Any] | None
    """Changes to `FomcOptions`; None for the quick recipe."""
    base: str | None = "base"


_SWEEP = {
    f"bank-{size}-weight-{weight}": Method(
        f"N = {size}, λ = {weight}", {"memory_size": size, "contrast_weight": weight}
    )
    for size, weight in ((0, 0.05), (0, 0.3), (0, 0.5), (8192, 0), (8192, 0.5), (4096, 0.3))
}
METHODS = {
    "base": Method("Base stage", {}, None),
    "base-conv": Method("Base stage of plain S2A-Net", {"class_layer": "conv"}, None),
    "full": Method("All training labels", {}, None),
    "plain": Method(
        "Plain S2A-Net, masked", {"without": "contrast", "class_layer": "conv"}, "base-conv"
    ),
    "tfa": Method("TFA, masked", {"without": "contrast", "freeze": "all-but-last"}),
    "neither": Method("Neither masking nor contrast", {"without": "contrast,masking"}),
    "stronger": Method("Masking only (stronger S2A-Net)", {"without": "contrast"}),
    "unmasked": Method("Contrast only", {"without": "masking"}),
    "fomc": Method("FOMC", {}),
    "quick": Method("Quick recipe", None, None),
    **_SWEEP,
}


class Run(NamedTuple):
    method: str
    shots: int = 0
    """0 for a stage that takes every label."""
    seed: int = 0

    @property
    def name(self) -> str:
        return f"{self.method}-{self.shots}-shot-seed-{self.seed}" if self.shots else self.method


class Row(NamedTuple):
    method: str
    shots: int
    seeds: tuple[int, ...]

    @property
    def runs(self) -> list[Run]:
        method = "stronger" if self.method.endswith("-weight-0") else self.method  # no contrast
        return [Run(method, self.shots, seed) for seed in self.seeds]


class Table(NamedTuple):
    title: str
    rows: list[Row]
    note: str = ""


def choose_tables(
    names: str | Sequence[str],
    protocol: Protocol,
    shots: Sequence[int] | None,
    seeds: Sequence[int] | None,
) -> dict[str, Table]:
    """`names` is a list, `"a, b"`, or `"all"`."""
    counts, chosen_seeds = sorted(set(shots or protocol.shots)), tuple(dict.fromkeys(seeds or [0]))

    def rows(*methods: str, at: Sequence[int] = counts[-1:]) -> list[Row]:
        return [Row(method, count, chosen_seeds) for method in methods for count in at]

    tables = {
        "main": Table(
            "Shots (Tables III to VI and VIII)",
            rows("stronger", "fomc", at=counts),
            "On NWPU, Table VIII has Li and others at 0.45, 0.61 and 0.78 for 3, 5 and 10 shots.",
        ),
        "baselines": Table(
            "Baselines (Tables I and VIII)",
            rows("plain", "stronger", "tfa", "fomc", "quick"),
            "Table I names no set or shots; there the stronger baseline gains 0.03 on novel "
            "classes and 0.02 on base ones. The paper's TFA is a Faster R-CNN. The quick recipe "
            "has no base stage, and DINOv2's pretraining is far larger than ImageNet.",
        ),
        "ablation": Table(
            "Masking and the contrastive memory (Table VII)",
            rows("neither", "stronger", "unmasked", "fomc"),
            "Contrast is the whole contrastive loss, with its memory. For FOMC on DOTA's planes, "
            "this table of the paper has 0.41, and its Tables II and III have 0.37.",
        ),
        "sweeps": Table(
            "Bank size and loss weight (Table II)",
            rows("stronger", *_SWEEP, "fomc"),
            "FOMC has N = 8192 and λ = 0.3.",
        ),
        "seeds": Table(
            "Other draws of the shots (Section IV-E)",
            [Row("fomc", counts[-1], chosen_seeds if seeds else tuple(range(10)))],
            "Over ten draws on DOTA at 20 shots, the paper has 0.473 ± 0.026 on novel classes and "
            "0.667 ± 0.015 on base ones.",
        ),
        "curve": Table(
            "More shots (Figures 8 and 9)",
            [*rows("fomc", at=counts if shots else protocol.curve_shots), Row("full", 0, (0,))],
        ),
    }
    wanted = names.replace(",", " ").split() if isinstance(names, str) else list(names)
    for name in wanted or [""]:
        require(name in (*tables, "all"), "--tables", name, f"all, or from {', '.join(tables)}")
    return {name: table for name, table in tables.items() if {name, "all"} & set(wanted)}


def runs_for(tables: Mapping[str, Table]) -> list[Run]:
    """Each run once, after the base stage that it needs."""
    runs = [run for table in tables.values() for row in table.rows for run in row.runs]
    bases = [Run(base) for run in runs if (base := METHODS[run.method].base)]
    return list(dict.fromkeys([*bases, *runs]))
