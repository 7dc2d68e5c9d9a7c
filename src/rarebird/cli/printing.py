"""Results, as plain text on standard output."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len

if TYPE_CHECKING:
    from rarebird.api import Demo
    from rarebird.core.detections import Detections
    from rarebird.data.checkup import Checkup
    from rarebird.evaluation.confusion import ChipEvaluation
    from rarebird.evaluation.scores import Evaluation
    from rarebird.experiments.reproduce import Reproduction
    from rarebird.io.model_folder import Card, ChipCard

_LISTED = 5


def as_json(result: Mapping[str, object]) -> None:
    print(json.dumps(result, indent=2))


def counts(found: Detections) -> None:
    table(("class", "count"), found.counts().items())
    if by_area := found.counts_by_area():
        print()
        table(("area", *found.classes), [(name, *each.values()) for name, each in by_area.items()])


def boxes(counts: Mapping[str, int]) -> None:
    table(("class", "boxes"), counts.items())


def chips(counts: Mapping[str, int]) -> None:
    table(("class", "chips"), counts.items())


def classifier(card: ChipCard) -> None:
    draws = "plain" if card.plain else "long-tail"
    print(f"Recipe:      {draws}, at {card.effort} effort, with seed {card.seed}")
    print(f"Network:     {card.network}, at {card.framing.side} px, with {card.voters} voter(s)")
    print(f"Bands:       {', '.join(card.framing.reading.bands)}")
    print(f"Learned by:  rarebird {card.rarebird_version}\n")
    rows = [(name, count, card.synthetic.get(name, 0)) for name, count in card.chips.items()]
    table(("class", "chips", "synthetic"), rows)


def chip_evaluation(result: ChipEvaluation) -> None:
    rows = [
        [name, *(f"{value:.3f}" for value in (s.f1, s.precision, s.recall)), str(s.chips)]
        for name, s in result.classes.items()
    ]
    mean = ["mean", f"{result.macro_f1:.3f}", "", "", ""]
    table(("class", "F1", "precision", "recall", "chips"), [*rows, mean])


def checkup(result: Checkup) -> None:
    kind = "upright" if result.upright else "oriented"
    print(f"Format:  {result.format}, with {kind} boxes, in {result.files} file(s)")
    print(f"Images:  {result.images} labelled, {result.located} of them georeferenced\n")
    rows = [
        (
            *(name, each.boxes, each.difficult, each.images),
            *(
                f"{median:.0f} ({least:.0f} to {most:.0f})"
                for least, median, most in (each.length_px, each.width_px)
            ),
            "-" if each.length_m is None else each.length_m,
        )
        for name, each in result.classes.items()
    ]
    table(("class", "boxes", "difficult", "images", "length px", "width px", "length m"), rows)
    print()
    suspects = [
        f"{each.image}: {each.class_name} at {each.centre}: {each.reason}"
        for each in result.suspects
    ]
    for title, items in {
        "Images with a missing label file": result.unlabelled,
        "Images with an empty label file": result.empty,
        "Labels whose image was not found": result.missing_images,
        "Suspect boxes": suspects,
        "Other problems": result.problems,
    }.items():
        print(f"{title}: {len(items)}", *items[:_LISTED], sep="\n  ")
        if len(items) > _LISTED:
            print(f"  and {len(items) - _LISTED} more, which --json lists")


def classes(card: Card) -> None:
    def scales(class_id: int) -> str:
        return ", ".join(f"{each.scale:g}" for each in card.levels if class_id in each.class_ids)

    rows = [
        (each.name, each.shots, f"{each.threshold:.3f}", scales(class_id))
        for class_id, each in enumerate(card.classes)
    ]
    table(("class", "boxes", "threshold", "scales"), rows)


def model(card: Card) -> None:
    resolution = f"{card.resolution_m:.3g} m a pixel" if card.resolution_m else "not known"
    print(f"Recipe:      {card.recipe}, at {card.effort} effort, with seed {card.seed}")
    if options := [f"{k} {v}" for k, v in card.training.items() if v not in (None, "")]:
        print(f"Options:     {', '.join(options)}")
    print(f"Labels:      {'complete' if card.complete else 'partial'}")
    print(f"Boxes:       {'upright' if card.upright else 'oriented'}")
    print(f"Resolution:  {resolution}")
    ranges = ", ".join(f"{each.black:.4g} to {each.white:.4g}" for each in card.reading.stretches)
    print(f"Bands:       {', '.join(card.reading.bands) or 'not recorded'}")
    print(f"Scaling:     {ranges or '8-bit values, as they are'}")
    print(f"Learned by:  rarebird {card.rarebird_version}\n")
    classes(card)
    if card.recipe == "student":
        print()
        agreement(card)


def agreement(card: Card) -> None:
    print("Agreement with the teacher, on ground that the student did not learn from:\n")
    rows: list[Sequence[object]]
    rows = [(n, f"{a.ap50:.3f}", a.teacher, a.student) for n, a in card.agreement.items()]
    rows += [
        (each.name, "not measured", 0, "-")
        for each in card.classes
        if each.name not in card.agreement
    ]
    table(("class", "AP50", "teacher's count", "student's count"), rows)


def evaluation(result: Evaluation) -> None:
    header = (
        "class",
        "AP50",
        "all-point",
        "AP75",
        "precision",
        "recall",
        "found",
        "truth",
        "error",
    )
    rows = [
        [
            name,
            *(f"{v:.3f}" for v in (s.ap50, s.ap50_all_points, s.ap75, s.precision, s.recall)),
            *(str(s.found), str(s.truth), f"{s.count_error:+.0%}"),
        ]
        for name, s in result.classes.items()
    ]
    means = (f"{value:.3f}" for value in (result.map50, result.map50_all_points, result.map75))
    table(header, [*rows, ["mean", *means, *[""] * 5]])


def demo(result: Demo) -> None:
    print("\nThis scene is generated, and easier than real imagery.")
    print("Scores on the objects that were not boxed:\n")
    evaluation(result.evaluation)
    print(f"\nMap layer:  {result.layer}")
    print(f"Picture:    {result.picture}")
    print(
        f"\nOn your own image.tif, box a few objects in image.txt, as in {result.labels}. Then:\n"
    )
    print("  rarebird learn image.txt -o model")
    print("  rarebird detect model image.tif -o found.gpkg")


def reproduction(result: Reproduction) -> None:
    if result.report:
        rows = [(name, *(_ap(each) for each in means)) for name, means in result.means.items()]
        table(("run", "novel AP50", "base AP50"), rows)
        print(f"\nReport: {result.report}")
        return
    costs = result.costs
    minutes = ["-" if cost.seconds is None else f"{cost.seconds / 60:.0f}" for cost in costs]
    plan = [(c.name, c.steps, "done" if c.done else m) for c, m in zip(costs, minutes, strict=True)]
    table(("run", "steps", "minutes"), plan)
    left = [cost.seconds or 0 for cost in costs if not cost.done]
    print(f"\nRuns to do: {len(left)}. The networks need about {sum(left) / 3600:.1f} hours here.")


def _ap(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Never wrapped or cut, so that scripts can read it. The first column is set left."""
    lines = [list(map(str, row)) for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for name, *values in lines:
        cells = (value.rjust(width) for value, width in zip(values, widths[1:], strict=True))
        print("  ".join([name + " " * (widths[0] - cell_len(name)), *cells]).rstrip())
