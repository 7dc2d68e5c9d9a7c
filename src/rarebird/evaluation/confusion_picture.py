"""`classify evaluate --confusion`: the matrix, as a picture."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rarebird.evaluation.confusion import ChipEvaluation
from rarebird.io.picture import save_picture

_CELL, _GAP = 48, 12
_PAPER, _INK, _FULL = np.array([255, 255, 255]), "#14181d", np.array([20, 80, 160])


def draw_confusion(result: ChipEvaluation, path: Path) -> None:
    """A row for each true class, shaded by its own shares, so that a rare one shows as well."""
    font, given = ImageFont.load_default(size=16), list(next(iter(result.confusion.values())))
    margin = int(max(map(font.getlength, [*given, "true \\ given"]))) + 2 * _GAP
    size = (margin + _CELL * count + _GAP for count in (len(given), len(result.confusion)))
    picture = Image.new("RGB", (next(size), next(size)), "white")
    headings = Image.new("RGB", (margin, _CELL * len(given)), "white")
    for column, name in enumerate(given):
        ImageDraw.Draw(headings).text((_GAP, (column + 0.5) * _CELL), name, _INK, font, "lm")
    picture.paste(headings.transpose(Image.Transpose.ROTATE_90), (margin, 0))

    draw = ImageDraw.Draw(picture)
    draw.text((margin - _GAP, margin - _GAP), "true \\ given", "grey", font, "rs")
    for row, (name, counts) in enumerate(result.confusion.items()):
        top = margin + row * _CELL
        draw.text((margin - _GAP, top + _CELL / 2), name, _INK, font, "rm")
        for column, count in enumerate(counts.values()):
            left, share = margin + column * _CELL, count / result.classes[name].chips
            shade = (_PAPER + (_FULL - _PAPER) * share).astype(int).tolist()
            draw.rectangle((left, top, left + _CELL, top + _CELL), tuple(shade), "#dde2e8")
            middle, ink = (left + _CELL / 2, top + _CELL / 2), "white" if share > 0.5 else _INK
            draw.text(middle, str(count or ""), ink, font, "mm")
    save_picture(picture, path)
