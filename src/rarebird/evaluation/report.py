"""`evaluate --report`: one HTML file, with no script and nothing to fetch."""

import logging
from base64 import b64encode
from functools import cache
from io import BytesIO
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

import numpy as np

from rarebird.core.arrays import Floats
from rarebird.core.boxes import from_corners
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Labels
from rarebird.core.progress import each_of
from rarebird.core.reading import Reading
from rarebird.evaluation.matching import Matches
from rarebird.evaluation.mistakes import Mistake, worst_mistakes
from rarebird.evaluation.scores import Evaluation, curve
from rarebird.io.crop import upright_crop
from rarebird.io.output import check_writable, write_text
from rarebird.io.rasters.finding import PICTURE_MARK
from rarebird.io.rasters.raster import Raster, check_image

log = logging.getLogger(__name__)

_PICTURES, _SIDE, _PLOT = 6, 160, 300
_TRUE, _FOUND = "#4df0ff", "#ff8c42"
_STYLE = """
body { max-width: 1440px; margin: 24px auto; padding: 0 16px; background: #14181d; color: #e8ecf1;
  font: 14px/1.4 system-ui, sans-serif }
h1, h2, h3, td { overflow-wrap: anywhere }
h2 { margin: 32px 0 0; padding-top: 16px; border-top: 1px solid #333d49 }
h3 { margin: 8px 0; font-size: 14px }
th, td { padding: 3px 14px 3px 0; text-align: right }
th:first-child, td:first-child { text-align: left }
section, .row { display: flex; flex-wrap: wrap; gap: 8px; align-items: start }
section > div { flex: 1; min-width: 340px }
figure { width: 160px; margin: 0; font-size: 12px }
figure * { display: block }
small { overflow: hidden; color: #9aa7b6; text-overflow: ellipsis; white-space: nowrap }
text { fill: #9aa7b6; font-size: 12px; text-anchor: middle }
"""


def check_report_output(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise RarebirdError(f"Can't write a report to {path}. End it in .html.")
    check_writable(path)
    if path.is_file() and path.stat().st_size and PICTURE_MARK.encode() not in path.read_bytes():
        raise RarebirdError(f"{path} is not a report of rarebird's, so it stays. Change --report.")


def write_report(evaluation: Evaluation, matches: Matches, reading: Reading, path: Path) -> None:
    pictures = _Pictures(matches.truth, matches.found, reading)
    body = _tag(
        "body",
        _tag("h1", f"Mean AP50: {evaluation.map50:.3f}"),
        _table(evaluation),
        _tag(
            "p",
            _tag("b", "True boxes", style=f"color: {_TRUE}"),
            " and ",
            _tag("b", "finds", style=f"color: {_FOUND}"),
            ". A find is right at an IoU over 0.5. The table is of all the finds given.",
        ),
    )
    for name in each_of("Drawing the report", list(evaluation.classes)):
        own = matches.of_class(name)
        misses, false_finds = worst_mistakes(own, name, _PICTURES)
        plot = _plot(*curve(own, evaluation.classes[name].truth, 0.5))
        rows = _tag("div")
        for title, its in (("Worst misses", misses), ("Worst false finds", false_finds)):
            figures = [pictures.figure(each, name) for each in its] or [_tag("p", "None.")]
            rows.extend([_tag("h3", title), _tag("div", *figures, **{"class": "row"})])
        body.extend([_tag("h2", name), _tag("section", plot, rows)])
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", name="generator", content=PICTURE_MARK),
        _tag("title", "rarebird evaluation"),
        _tag("style", _STYLE),
    )
    page = tostring(_tag("html", head, body, lang="en"), encoding="unicode", method="html")
    write_text(path, f"<!doctype html>\n{page}\n")


class _Pictures:
    def __init__(self, truth: Labels, found: Labels, reading: Reading) -> None:
        self._truth, self._found, self._reading = truth, found, reading
        self._rows = truth.rows_by_image(), found.rows_by_image()
        self._raster = cache(self._open)

    def figure(self, mistake: Mistake, name: str) -> Element:
        caption = _tag("figcaption", mistake.reason, _tag("small", mistake.image))
        figure = _tag("figure", caption, title=mistake.image)
        if not (raster := self._raster(mistake.image)):
            return figure
        box = from_corners(mistake.corners[None])[0]
        true = self._truth[self._rows[0][mistake.image]]
        finds = self._found[self._rows[1].get(mistake.image, np.empty(0, dtype=np.intp))]
        finds = finds[finds.class_names == name]
        # Only the find that is nearest, since a low --min-score leaves them everywhere.
        offsets = np.hypot(*(finds.corners.mean(axis=1) - box[:2]).T)
        nearest = finds[np.argsort(offsets)[:1][np.sort(offsets)[:1] < box[2] / 2]]
        near = np.hypot(*(true.corners.mean(axis=1) - box[:2]).T) < 3 * box[2]
        with raster.open() as reader:
            outlines = [(_TRUE, true[near].boxes), (_FOUND, nearest.boxes)]
            picture = upright_crop(reader.read_level, box, _SIDE, outlines)
        picture.save(data := BytesIO(), "JPEG", quality=88, subsampling=0)
        source = f"data:image/jpeg;base64,{b64encode(data.getvalue()).decode()}"
        figure.insert(0, _tag("img", src=source, alt=""))
        return figure

    def _open(self, name: str) -> Raster | None:
        if not (image := self._truth.images.get(name)):
            log.warning("The report has no picture of %s. Give it with --images.", name)
            return None
        return check_image(image, name, self._reading)


def _table(evaluation: Evaluation) -> Element:
    titles = ("Class", "AP50", "AP75", "Precision", "Recall", "Found", "True")
    table = _tag("table", _tag("tr", *(_tag("th", title) for title in titles)))
    for name, each in evaluation.classes.items():
        shares = (f"{value:.3f}" for value in (each.ap50, each.ap75, each.precision, each.recall))
        cells = (name, *shares, f"{each.found:,}", f"{each.truth:,}")
        table.append(_tag("tr", *(_tag("td", cell) for cell in cells)))
    return table


def _plot(precision: Floats, recall: Floats) -> Element:
    plot = _tag("svg", viewBox=f"-46 -14 {_PLOT + 66} {_PLOT + 56}", width="366", role="img")
    for share in (0, 0.25, 0.5, 0.75, 1):
        at = f"{share * _PLOT:g}"
        plot.append(_tag("path", d=f"M0 {at}h{_PLOT}M{at} 0v{_PLOT}", stroke="#333d49"))
        plot.append(_tag("text", f"{share:g}", x=at, y=f"{_PLOT + 16}"))
        plot.append(_tag("text", f"{1 - share:g}", x="-17", y=at, dy="4"))
    plot.append(_tag("text", "Recall", x=f"{_PLOT / 2}", y=f"{_PLOT + 36}"))
    plot.append(_tag("text", "Precision", transform=f"translate(-35 {_PLOT / 2}) rotate(-90)"))
    pixels = (np.column_stack([recall, 1 - precision]) * _PLOT).round().astype(int).tolist()
    points = " ".join(dict.fromkeys(f"{x},{y}" for x, y in pixels))
    style = f"fill: none; stroke: {_FOUND}; stroke-width: 2"
    plot.append(_tag("polyline", points=points, style=style))
    return plot


def _tag(tag: str, /, *parts: Element | str, **attributes: str) -> Element:
    """Text is escaped as the tree is written."""
    element = Element(tag, attributes)
    for part in parts:
        if isinstance(part, Element):
            element.append(part)
        elif len(element):
            element[-1].tail = part
        else:
            element.text = part
    return element
