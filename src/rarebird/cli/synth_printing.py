"""The results of synthesis, as plain text on standard output."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from rarebird.cli.printing import table

if TYPE_CHECKING:
    from rarebird.io.generator_folder import GeneratorCard
    from rarebird.synthesis.fusrs import Merged
    from rarebird.synthesis.score import Score


def merged(result: Merged) -> None:
    for title, parts in zip(("before", "after"), result, strict=True):
        names = dict.fromkeys(name for counts in parts.values() for name in counts)
        rows = [(name, *(counts.get(name, 0) for counts in parts.values())) for name in names]
        totals = ("all", *(sum(counts.values()) for counts in parts.values()))
        table((title, *parts), [*rows, totals])
        print()


def generator(card: GeneratorCard, folder: Path) -> None:
    from rarebird.io.generator_folder import CLUSTERS_PICTURE

    print(f"Method:  {card.method}, of rank {card.rank}, by the {card.preset} preset")
    print(f"Base:    {card.base}, at {card.framing.side} px")
    if card.controlnet:
        print(f"Edges:   {card.controlnet.source}, at a weight of {card.controlnet.weight}")
    if clusters := card.clusters:
        numbers = [str(n + 1) for n in range(len(next(iter(clusters.chips.values()))))]
        print(f"Sheet:   {folder / CLUSTERS_PICTURE}\n")
        table(("chips in cluster", *numbers), [(n, *row) for n, row in clusters.chips.items()])
        print()
        rows = [(name, *(f"{w:.3f}" for w in row)) for name, row in clusters.weights.items()]
        table(("weight of cluster", *numbers), rows)


def score(result: Score) -> None:
    rows = [
        (
            *(f"{title}: {name}", each.chips),
            *("-" if value is None else f"{value:.3f}" for value in (each.fid, each.kid)),
            *(f"{each.recognised:.0%}", len(each.copies)),
        )
        for title, classes in result.quality.items()
        for name, each in classes.items()
    ]
    table(("synthetic", "chips", "FID", "KID", "recognised", "copies"), rows)
    if not result.arms:
        print("\nFor a verdict, give --test: real chips that nothing has learned from.")
        return
    print(f"\nF1 at {result.size} px, as the mean over seeds (least to most):\n")
    arms = [
        (
            *(name, _spread(arm.macro_f1), _spread(arm.mean_f1(result.filled))),
            *(f"{fmean(arm.classes[each]):.3f}" for each in result.filled),
        )
        for name, arm in result.arms.items()
    ]
    table(("classifier", "all classes", "filled classes", *result.filled), arms)
    print("\nGain on each set's classes over the long-tail recipe, with its 95% interval:\n")
    gains = [
        (name, f"{gain.mean:+.3f}", f"{gain.low:+.3f} to {gain.high:+.3f}", gain.verdict)
        for name, gain in result.gains.items()
    ]
    table(("synthetic", "gain", "interval", "verdict"), gains)
    print(f"\nThis holds for `classify learn --size {result.size} --synthetic DIR`.")


def _spread(values: Sequence[float]) -> str:
    return f"{fmean(values):.3f} ({min(values):.3f} to {max(values):.3f})"
