"""Training views: square crops, turned, flipped, zoomed and recoloured."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from rarebird.core.arrays import Floats, Mask, Pixels
from rarebird.core.boxes import canonical, to_corners
from rarebird.data.shots import LabelledImage
from rarebird.io.rasters.raster import Patch, Reader

SIDE = 252

_MASK_BLUR = 15.0  # image pixels, as in the FOMC authors' setup


@dataclass(frozen=True, eq=False)
class View:
    image_id: int
    centre: Floats
    """(2,), in image pixels."""
    turn: Floats
    """(2, 2): a rotation, and perhaps a flip."""
    zoom: float
    side: int = SIDE

    def points_to_view(self, points: Floats) -> Floats:
        return (points - self.centre) @ self.turn.T * self.zoom + self.side / 2

    def boxes_to_view(self, boxes: Floats) -> Floats:
        return _carried(boxes, self.points_to_view(boxes[:, :2]), self.turn, self.zoom)

    def points_to_image(self, points: Floats) -> Floats:
        return (points - self.side / 2) / self.zoom @ self.turn + self.centre

    def boxes_to_image(self, boxes: Floats) -> Floats:
        return _carried(boxes, self.points_to_image(boxes[:, :2]), self.turn.T, 1 / self.zoom)

    def footprint(self, reach: float) -> Floats:
        """(5,): the image box of all that is within `reach` of the view's middle."""
        square = [self.side / 2, self.side / 2, 2 * reach, 2 * reach, 0]
        return self.boxes_to_image(np.array([square]))[0]

    def shown(self, boxes: Floats) -> Floats:
        """Those of the image boxes that may be in view, in the view's pixels."""
        return self.boxes_to_view(boxes[self.may_show(boxes)])

    def may_show(self, boxes: Floats) -> Mask:
        """False for image boxes that are surely out of view."""
        reach = self.side / 2 + boxes[:, 2] * self.zoom / math.sqrt(2)
        return abs(self.points_to_view(boxes[:, :2]) - self.side / 2).max(axis=1) < reach


def _carried(boxes: Floats, centres: Floats, turn: Floats, zoom: float) -> Floats:
    xs, ys = turn @ [np.cos(boxes[:, 4]), np.sin(boxes[:, 4])]
    return canonical(np.column_stack([centres, boxes[:, 2:4] * zoom, np.arctan2(ys, xs)]))


def in_reading_order(views: Iterable[View]) -> list[View]:
    """A PNG or JPEG can only be decoded downwards."""
    return sorted(views, key=lambda view: (view.image_id, view.centre[1]))


def render(
    view: View, image: LabelledImage, reader: Reader, colours: np.random.Generator | None
) -> Patch:
    """A view's pixels, with undrawn objects masked. `colours`, if given, changes them at random."""
    picture, valid = cut_view(reader, view)
    picture = _mask_hidden(picture, image, view)
    return Patch(recolour(picture, valid, colours) if colours else np.array(picture), valid)


def random_turn(upright: bool, rng: np.random.Generator) -> Floats:
    # An envelope does not say how its object would fill it at any other angle.
    angle = rng.integers(4) * math.pi / 2 if upright else rng.uniform(0, 2 * math.pi)
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin], [sin, cos]]) * (int(rng.choice([-1, 1])), 1)


def cut_view(reader: Reader, view: View) -> tuple[Image.Image, Mask]:
    side = view.side
    reach = math.ceil(side / 2 * abs(view.turn[0]).sum()) + 3
    centre = view.centre * view.zoom
    left, top = (math.floor(value) - reach for value in centre)
    patch = reader.read(left, top, left + 2 * reach, top + 2 * reach, view.zoom)
    how = centre - (left, top), view.turn, side
    picture = turned(Image.fromarray(patch.pixels), *how, Image.Resampling.BICUBIC)
    return picture, np.asarray(turned(Image.fromarray(patch.valid), *how, Image.Resampling.NEAREST))


def turned(
    picture: Image.Image, centre: Floats, turn: Floats, side: int, how: Image.Resampling
) -> Image.Image:
    """A square round `centre`. The rows of `turn` are its steps across and down."""
    shift = centre - turn.T @ (side / 2, side / 2)
    matrix = np.c_[turn.T, shift].ravel().tolist()
    return picture.transform((side, side), Image.Transform.AFFINE, matrix, how)


def _mask_hidden(picture: Image.Image, image: LabelledImage, view: View) -> Image.Image:
    """Blur the objects that were not drawn as shots, but no part of a shot (FOMC, III-D)."""
    if not view.may_show(image.hidden).any():
        return picture
    mask = Image.new("L", picture.size)
    for boxes, fill in ((image.hidden, 255), (image.boxes, 0)):
        for corners in view.points_to_view(to_corners(boxes[view.may_show(boxes)])):
            ImageDraw.Draw(mask).polygon(corners.ravel().tolist(), fill=fill)
    blurred = picture.filter(ImageFilter.GaussianBlur(_MASK_BLUR * view.zoom))
    return Image.composite(blurred, picture, mask)


def recolour(picture: Image.Image, valid: Mask, rng: np.random.Generator) -> Pixels:
    """Strong changes, so that the shape is learned and not the paint of three examples."""
    picture = ImageEnhance.Sharpness(picture).enhance(rng.uniform(-0.5, 2))
    picture = ImageEnhance.Color(picture).enhance(rng.uniform(0, 1.6))
    values = np.asarray(picture, dtype=np.float32)
    if rng.random() < 0.3:
        values = values[..., rng.permutation(3)]
    middle = values[valid].mean() if valid.any() else 0
    contrast, brightness = np.exp(rng.uniform(-1, 1, 2) * (0.35, 0.3)).tolist()
    gains = brightness * np.exp(rng.uniform(-0.08, 0.08, 3), dtype=np.float32)
    values = ((values - middle) * contrast + middle) * gains
    return values.clip(0, 255).astype(np.uint8) * valid[..., None]
