"""The report: the paper's tables, with our figures beside the printed ones."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from scipy import stats

from rarebird.core.version import __version__
from rarebird.experiments.bench import Bench
from rarebird.experiments.printed import BASE, NOVEL, printed
from rarebird.experiments.tables import METHODS, Row, Run, Table
from rarebird.io.output import replacing

_STAND_IN = (
    " This split is a stand-in for the paper's, so its scores do not compare with published ones."
)


def measured(bench: Bench, run: Run) -> dict[str, float]:
    """A finished run's AP50 for each class, and their means."""
    scores = bench.scores(run) or {}
    groups = {NOVEL: bench.protocol.novel, BASE: bench.base_classes}
    values = {key: [scores[n] for n in names if n in scores] for key, names in groups.items()}
    return scores | {key: fmean(each) for key, each in values.items() if each}


def write_report(
    path: Path,
    bench: Bench,
    tables: Mapping[str, Table],
    runs: Sequence[Run],
    figures: Mapping[str, str],
) -> None:
    """`figures` gives each picture's file and caption."""
    protocol, halves = bench.protocol, bench.halves
    lines = [
        f"# FOMC by the protocol for {protocol.title}",
        f"rarebird {__version__}, at the {bench.options.size} size and {bench.effort} effort"
        + (f", with {bench.options.steps} steps a stage" if bench.options.steps else "")
        + f". {len(halves.train.images)} training and {len(halves.test.images)} test images, by "
        f"{halves.split}. Boxes are {'upright' if protocol.upright else 'oriented'}.",
        "Figures are AP50 by VOC2007's 11 points, from each run's last step. Over several seeds, "
        "they are the mean ± its 95% interval. The paper's are in brackets, and are for its "
        "own size at normal effort." + ("" if halves.is_papers else _STAND_IN),
    ]
    bases = [Row(run.method, 0, (0,)) for run in runs if run.method.startswith("base")]
    for table in [Table("Base stage", bases), *tables.values()]:
        lines += [f"## {table.title}", table.note]
        if table.rows is not bases:
            lines.append(_table(bench, table.rows, [*protocol.novel, NOVEL, BASE]))
        lines.append(_table(bench, table.rows, [*bench.base_classes, BASE]))
    lines.append("## Figures")
    lines += [f"{caption}\n\n![]({file})" for file, caption in figures.items()]
    with replacing(path) as scratch:
        scratch.write_text("\n\n".join(filter(None, lines)) + "\n", encoding="utf-8")


def _table(bench: Bench, rows: Iterable[Row], columns: Sequence[str]) -> str:
    lines = [["Method", "Shots", "Seeds", *map(_as_text, columns)], ["---"] * (len(columns) + 3)]
    for row in rows:
        ours = [measured(bench, run) for run in row.runs]
        theirs = printed(bench.benchmark, row.method, row.shots)
        cells = (
            _summary([each[name] for each in ours if name in each])
            + (f" ({theirs[name]:.2f})" if name in theirs else "")
            for name in columns
        )
        lines.append([METHODS[row.method].title, str(row.shots or "all"), str(len(ours)), *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _summary(values: Sequence[float]) -> str:
    if len(values) < 2:
        return f"{values[0]:.3f}" if values else "-"
    return f"{fmean(values):.3f} ± {stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.3f}"


def _as_text(name: str) -> str:
    return "".join(c if c.isalnum() or c in " -" else f"&#{ord(c)};" for c in name)
