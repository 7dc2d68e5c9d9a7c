"""`distill` and `export`."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rarebird.api.learning import Effort, check_learning
from rarebird.api.models import loaded
from rarebird.core.address import AnyPath, optional_path
from rarebird.core.errors import RarebirdError, require
from rarebird.core.extras import require_extra
from rarebird.core.reading import Reading, Values, reading_for

if TYPE_CHECKING:
    from rarebird.inference.images import Images
    from rarebird.model import Model

log = logging.getLogger(__name__)


def distill(
    model: Model | AnyPath,
    images: Images,
    output: AnyPath | None = None,
    *,
    bands: str | Sequence[str | int] | None = None,
    values: Values | None = None,
    effort: Effort = "normal",
    seed: int = 0,
    device: str | None = None,
) -> Model:
    """Make a much faster model, by teaching a small network what `model` finds in `images`.

    The images need no labels, and should be like those to be searched. With an `output`, a stopped
    run resumes. The other arguments are those of `detect` and `learn`.
    """
    from rarebird.inference.images import named_sources, prepare

    require_extra("onnx", "distill")
    check_learning(output, effort, seed)
    teacher = loaded(model)
    if teacher.is_stored_in(output):
        raise RarebirdError("This would replace the model that teaches the student. Change -o.")
    if teacher.card.recipe == "student":
        raise RarebirdError("This model is already a student. Give the one that taught it.")
    reading = reading_for(teacher.card.reading, Reading.asked(bands, values))
    usable, failures = prepare(named_sources(images), reading, teacher.card.resolution_m)
    for reason in failures.values():
        raise RarebirdError(reason)

    from rarebird.distilling import distill_model
    from rarebird.models.device import choose_device
    from rarebird.recipes.job import Job, scratch_for
    from rarebird.training.team import Team

    if (team := Team(choose_device(device))).size > 1:
        raise RarebirdError("`distill` runs in one process. Start it without a launcher.")
    with scratch_for(optional_path(output), team) as scratch:
        student = distill_model(teacher, usable, reading, Job(effort, seed, team, None, scratch))
        if output is not None:
            student.save(output)
    return student


def export(model: Model | AnyPath, output: AnyPath) -> None:
    """Write a model's search of one tile as an ONNX file, with all that its user must know."""
    from rarebird.io.output import check_writable, replacing

    require_extra("onnx", "export")
    require(Path(output).suffix.lower() == ".onnx", "-o", str(output), "a .onnx file")
    check_writable(Path(output))
    source = loaded(model)
    card = source.card.model_dump(mode="json")
    about = {
        "classes": source.classes,
        "thresholds": [each.threshold for each in source.card.classes],
        **{
            k: card[k] for k in ("levels", "resolution_m", "reading", "upright", "rarebird_version")
        },
    }

    log.info("Exporting...")
    from rarebird.recipes.export import export_graph

    graph = export_graph(source.detector("cpu"), about)
    with replacing(Path(output)) as scratch:
        scratch.write_bytes(graph)
