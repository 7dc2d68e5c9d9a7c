"""A picture of a scene with its boxes."""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from rarebird.core.detections import Detections
from rarebird.core.labels import Labels
from rarebird.io.output import replacing
from rarebird.io.raster import open_raster

_MAX_SIDE = 2048
_COLOURS = ("#ffd60a", "#4df0ff", "#9dff57", "#c39bff", "#ff8c42", "#ff6ec7")
_GIVEN_COLOUR = "#ff2d2d"
_LINE = 28


def draw_detections(image: Path, found: Detections, given: Labels, path: Path) -> None:
    """Draw what was `found` in one image, and the boxes that were `given`, with a legend."""
    with open_raster(image) as raster:
        scale = min(1, _MAX_SIDE / max(raster.size(1)))
        picture = Image.fromarray(raster.read(0, 0, *raster.size(scale), scale).pixels)
    layers = [
        (f"{name} found: {count}", found.corners[found.class_ids == i], _COLOURS[i % len(_COLOURS)])
        for i, (name, count) in enumerate(found.counts().items())
    ]
    layers.append((f"boxes given: {len(given)}", given.corners, _GIVEN_COLOUR))

    font = ImageFont.load_default(size=20)
    framed = Image.new("RGB", (picture.width, picture.height + _LINE + 12), "#14181d")
    framed.paste(picture)
    draw, left = ImageDraw.Draw(framed), 14.0
    for caption, outlines, colour in layers:
        for corners in outlines * scale:
            draw.line([*corners.ravel(), *corners[0]], fill=colour, width=3, joint="curve")
        draw.text((left, picture.height + 8), caption, fill=colour, font=font)
        left += draw.textlength(caption, font=font) + 2 * _LINE
    with replacing(path) as scratch:
        framed.save(scratch, format="PNG")
