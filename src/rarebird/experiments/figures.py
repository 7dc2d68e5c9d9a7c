"""The paper's figures, drawn from our runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import matplotlib
import numpy as np
import torch
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from sklearn.manifold import TSNE

from rarebird.core.arrays import Floats, Indices
from rarebird.core.boxes import to_corners
from rarebird.data.crops import Crops, Sampling
from rarebird.data.views import View, render
from rarebird.experiments.bench import Bench
from rarebird.experiments.printed import NOVEL
from rarebird.experiments.report import measured
from rarebird.experiments.tables import Run, Table
from rarebird.io.output import replacing
from rarebird.model import Model
from rarebird.models.anchor_coding import assign
from rarebird.recipes.fomc.detector import FomcDetector
from rarebird.recipes.fomc.learn import collate

_COLUMNS = 3
_SIDE = 640
_CROPS_A_CLASS, _MOST_POINTS_A_CLASS = 12, 120


def draw_figures(bench: Bench, tables: Mapping[str, Table], runs: Sequence[Run]) -> dict[str, str]:
    """Those that the runs allow. Returns each one's file and caption."""
    captions = {}

    def save(figure: Figure, file: str, caption: str) -> None:
        with replacing(bench.folder / file) as scratch:
            figure.savefig(scratch, dpi=110)
        captions[file] = caption

    with matplotlib.rc_context({"text.parse_math": False}):
        few_shot = max(runs, key=lambda run: (run.method == "fomc", run.shots))
        save(
            _masking(bench, few_shot), "masking.png", "Shots, before and after masking (Figure 4)."
        )
        if "curve" in tables:
            caption = (
                "Novel AP50 by shots. Dashed lines have all training labels (Figures 8 and 9)."
            )
            save(_curve(bench, tables["curve"]), "curve.png", caption)
        if pairs := [
            r for r in runs if r.method == "fomc" and r._replace(method="stronger") in runs
        ]:
            run = max(pairs, key=lambda run: run.shots)
            models = {
                title: Model.load(bench.place(run._replace(method=method)) / "model")
                for title, method in (("Without the memory", "stronger"), ("With it", "fomc"))
            }
            caption = f"Finds in test images at {run.shots} shots (Figure 6)."
            save(_detections(bench, models), "detections.png", caption)
            caption = "t-SNE of the class features of proposals on test objects (Figure 10)."
            save(_embeddings(bench, models), "tsne.png", caption)
    return captions


def _masking(bench: Bench, run: Run) -> Figure:
    shots = bench.shots(run)
    crowded = sorted(shots.images, key=lambda image: -len(image.hidden))[:_COLUMNS]
    figure, panels = _panels(2, len(crowded))
    for image, column in zip(crowded, panels.T, strict=True):
        view = View(0, image.boxes[0, :2], np.eye(2), 1, _SIDE)
        with image.raster.open() as reader:
            for shown, panel in zip(
                (replace(image, hidden=image.hidden[:0]), image), column, strict=True
            ):
                panel.imshow(render(view, shown, reader, None).pixels)
                _outline(panel, view.boxes_to_view(image.boxes), image.class_ids)
    _legend(figure, shots.classes)
    return figure


def _curve(bench: Bench, table: Table) -> Figure:
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    *few, full = ([measured(bench, run) for run in row.runs] for row in table.rows)
    counts = [row.shots for row in table.rows[:-1]]
    for name in (name for name in (*bench.protocol.novel, NOVEL) if name in full[0]):
        means = [fmean(scores[name] for scores in row) for row in few]
        (line,) = axes.plot(counts, means, marker="o", label=name)
        axes.axhline(full[0][name], color=line.get_color(), linestyle="--", linewidth=1)
    axes.set(xscale="log", xlabel="shots", ylabel="AP50", ylim=(0, 1.02))
    axes.set_xticks(counts, list(map(str, counts)))
    axes.minorticks_off()
    axes.legend()
    return figure


def _detections(bench: Bench, models: Mapping[str, Model]) -> Figure:
    """For each of a few novel classes, the first test image that has one."""
    test = bench.test
    places = dict(zip(test.classes, test.places(), strict=True))
    chosen = [places[name][0] for name in bench.protocol.novel if name in places][:_COLUMNS]
    figure, panels = _panels(len(models), max(len(chosen), 1))
    for (title, model), row in zip(models.items(), panels, strict=True):
        row[0].set_ylabel(title)
        for (image_id, box), panel in zip(chosen, row, strict=False):
            image, view = test.images[image_id], View(0, box[:2], np.eye(2), 1, _SIDE)
            with image.raster.open() as reader:
                panel.imshow(render(view, image, reader, None).pixels)
            found = model.detect(str(image.raster.source), device=str(bench.team.device))
            _outline(panel, view.boxes_to_view(found.boxes), found.class_ids)
    _legend(figure, model.classes)
    return figure


def _embeddings(bench: Bench, models: Mapping[str, Model]) -> Figure:
    figure, panels = _panels(1, len(models))
    for (title, model), panel in zip(models.items(), panels[0], strict=True):
        features, class_ids = _proposal_features(bench, model)
        if len(features) > 2:
            perplexity = min(30, len(features) - 1)
            points = TSNE(perplexity=perplexity, random_state=0).fit_transform(features)
            panel.scatter(*points.T, c=_colours(class_ids), s=7)
        panel.set_title(title)
    _legend(figure, bench.test.classes)
    return figure


@torch.no_grad()
def _proposal_features(bench: Bench, model: Model) -> tuple[Floats, Indices]:
    detector, test = model.detector("cpu"), bench.test
    assert isinstance(detector, FomcDetector)
    crops, parts = Crops(test, detector.levels[0], Sampling(384, None), seed=0), []
    for number in range(_CROPS_A_CLASS * len(test.classes)):
        pixels, truth = collate([crops[number]])
        out = detector.network(pixels)
        proposals = assign(out.refined, truth)
        parts.append((out.class_features[0, proposals.positives], proposals.class_ids))
    features, class_ids = (torch.cat(column) for column in zip(*parts, strict=True))
    shuffled = np.random.default_rng(0).permutation(len(class_ids))
    each_class = (shuffled[class_ids.numpy()[shuffled] == n] for n in range(len(test.classes)))
    rows = np.concatenate([each[:_MOST_POINTS_A_CLASS] for each in each_class])
    return torch.nn.functional.normalize(features[rows]).numpy(), class_ids[rows].numpy()


def _panels(rows: int, columns: int) -> tuple[Figure, Any]:
    figure = Figure(figsize=(max(4.2 * columns, 8), 4.2 * rows + 0.8), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False)
    for panel in panels.flat:
        panel.set(xticks=[], yticks=[])
    return figure, panels


def _outline(panel: Any, boxes: Floats, class_ids: Indices) -> None:
    outlines = PolyCollection(
        list(to_corners(boxes)), facecolors="none", edgecolors=_colours(class_ids), linewidths=2
    )
    outlines.set_path_effects([withStroke(linewidth=4, foreground="white")])
    panel.add_collection(outlines, autolim=False)


def _legend(figure: Figure, classes: Sequence[str]) -> None:
    marks = [Line2D([], [], color=each, linewidth=4) for each in _colours(np.arange(len(classes)))]
    figure.legend(marks, classes, loc="outside lower center", ncols=5, frameon=False)


def _colours(class_ids: Indices) -> Any:
    """The ten strong colours first, then the ten pale ones."""
    return matplotlib.colormaps["tab20"]((2 * class_ids + class_ids // 10 % 2) % 20)
