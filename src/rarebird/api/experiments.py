"""`reproduce`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from rarebird.api.learning import Effort, check_learning
from rarebird.core.address import AnyPath, optional_path
from rarebird.core.errors import require
from rarebird.core.extras import require_extra
from rarebird.core.lists import listed_numbers
from rarebird.recipes.fomc.options import FomcOptions, Size

if TYPE_CHECKING:
    from rarebird.experiments.reproduce import Reproduction

Benchmark = Literal["dota", "hrsc", "nwpu"]


def reproduce(
    benchmark: Benchmark,
    data: AnyPath,
    output: AnyPath,
    *,
    tables: str | Sequence[str] | None = None,
    shots: str | Sequence[int] | None = None,
    seeds: str | Sequence[int] | None = None,
    size: Size | None = None,
    effort: Effort = "normal",
    steps: int | None = None,
    dry_run: bool = False,
    device: str | None = None,
    backbone: AnyPath | None = None,
    dinov2: AnyPath | None = None,
) -> Reproduction:
    """Run the FOMC paper's experiments on one set, and write a report. Finished runs are kept.

    Args:
        benchmark: Whose protocol to follow.
        data: The official download, unpacked; or `train/` and `test/` folders of images and labels.
        output: The folder for the shots, the models, the scores and the report.
        tables: Any of main, baselines, ablation, sweeps, seeds and curve, or all. By default, all
            at the paper's size, and the ablation at the small one.
        shots: In place of the paper's, as a list or with commas between. Tables with one number of
            shots take the largest.
        seeds: Likewise. By default 0, and 0 to 9 for the table of seeds.
        size: By default the paper's on CUDA, and else small.
        effort: As in `learn`.
        steps: As in `FomcOptions`, for every stage.
        dry_run: Only plan the runs, and estimate their time.
        device: As in `learn`.
        backbone: A folder with the ResNet's weights, in place of the download.
        dinov2: Likewise, for the quick recipe's row.
    """
    require_extra("reproduce", "reproduce")
    names = get_args(Benchmark)
    require(benchmark in names, "The benchmark", benchmark, " or ".join(names))
    shots, seeds = listed_numbers("--shots", shots), listed_numbers("--seeds", seeds)
    require(all(each > 0 for each in shots or ()), "--shots", shots, "1 or more")
    for seed in seeds or [0]:
        check_learning(None, effort, seed)
    options = FomcOptions(size=size, steps=steps, dinov2=optional_path(dinov2))

    from rarebird.experiments.reproduce import Request, reproduce

    request = Request(benchmark, tables, shots, seeds, effort, options, optional_path(backbone))
    return reproduce(request, Path(data), Path(output), device, dry_run)
