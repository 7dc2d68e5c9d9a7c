"""From a data set to the report, from top to bottom."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rarebird.experiments.bench import Bench
from rarebird.experiments.cost import Cost, estimate
from rarebird.experiments.figures import draw_figures
from rarebird.experiments.halves import read_halves
from rarebird.experiments.printed import BASE, NOVEL
from rarebird.experiments.protocols import PROTOCOLS
from rarebird.experiments.report import measured, write_report
from rarebird.experiments.tables import choose_tables, runs_for
from rarebird.models.device import choose_device
from rarebird.recipes.fomc.options import FomcOptions
from rarebird.recipes.fomc.plan import choose_size
from rarebird.training.team import Team

log = logging.getLogger(__name__)


class Request(NamedTuple):
    benchmark: str
    tables: str | Sequence[str] | None
    shots: Sequence[int] | None
    seeds: Sequence[int] | None
    effort: str
    options: FomcOptions
    backbone: Path | None


class Reproduction(NamedTuple):
    """The costs of a dry run, or else the results."""

    costs: list[Cost]
    means: dict[str, tuple[float | None, float | None]]
    """Each run's mean AP50 on novel classes, and on base ones."""
    report: Path | None


def reproduce(
    request: Request, data: Path, output: Path, device: str | None, dry_run: bool
) -> Reproduction:
    team = Team(choose_device(device))
    options = replace(request.options, size=choose_size(request.options, None, team.device))
    default = "all" if options.size == "paper" else "ablation"
    protocol = PROTOCOLS[request.benchmark]
    tables = choose_tables(request.tables or default, protocol, request.shots, request.seeds)
    runs, halves = runs_for(tables), read_halves(request.benchmark, data)
    bench = Bench(
        request.benchmark, halves, options, request.effort, request.backbone, team, output
    )
    bench.check(runs)
    if dry_run:
        log.info("Timing the networks...")
        return Reproduction(estimate(bench, runs), {}, None)

    team.accelerator.wait_for_everyone()
    if team.leads:
        bench.claim_folder()
    for number, run in enumerate(runs, start=1):
        if team.leaders(bench.scores(run) is None):
            log.info("Run %d of %d: %s", number, len(runs), run.name)
            bench.carry_out(run)
    report = output / "report.md"
    if team.leads:
        write_report(report, bench, tables, runs, {})  # the tables need not wait
        log.info("Drawing the figures...")
        write_report(report, bench, tables, runs, draw_figures(bench, tables, runs))
    results = {run.name: measured(bench, run) for run in runs}
    return Reproduction([], {k: (v.get(NOVEL), v.get(BASE)) for k, v in results.items()}, report)
