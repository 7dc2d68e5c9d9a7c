"""Views with boxed objects pasted in, so that each is seen on other ground than its own."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from PIL import Image

from rarebird.core.arrays import Floats, Mask
from rarebird.core.boxes import to_local
from rarebird.data.shots import Shots
from rarebird.data.views import SIDE, View, cut_view, in_reading_order, random_turn, recolour
from rarebird.io.rasters.raster import Patch
from rarebird.recipes.quick.places import zoom_on

_TRIES, _CHANCE = 2, 0.7
_BLANK_SHARE = 0.3  # pasted with no object, or the seam would give the objects away
_MARGIN, _FEATHER, _BORDER = 12, 10, 35  # view pixels
_APART = 0.55  # of the sum of two lengths
_BLURRED_SHARE, _BLURS = 0.5, (1.7, 2.4, 3.3)

BLANK = -1
Source = tuple[str, int, tuple[float, ...]]
"""An object that was boxed: its image's fingerprint, its class and its box."""


class Paste(NamedTuple):
    cut: View
    corner: tuple[int, int]
    """Where the cut's top left goes."""
    box: Floats
    """In the pixels of the view that it is pasted into."""
    class_id: int
    source: Source | None


class Collage(NamedTuple):
    view: View
    pastes: tuple[Paste, ...] = ()

    def renumbered(self, image_ids: Mapping[int, int]) -> Collage | None:
        """None if it shows an image that is gone."""
        views = [self.view, *(paste.cut for paste in self.pastes)]
        if any(view.image_id not in image_ids for view in views):
            return None
        view, *cuts = (replace(each, image_id=image_ids[each.image_id]) for each in views)
        pairs = zip(self.pastes, cuts, strict=True)
        return Collage(view, tuple(paste._replace(cut=cut) for paste, cut in pairs))

    def covers(self, points: Floats) -> Mask:
        """Whether a paste hides each of the view's points (N, 2)."""
        boxes = np.reshape([paste.box for paste in self.pastes], (-1, 1, 5))
        return np.logical_or.reduce(_outside(points, boxes) < _MARGIN / 2)


def sources(shots: Shots) -> list[list[Source]]:
    """In the order of `Shots.places`."""
    return [
        [(shots.images[n].raster.fingerprint, class_id, tuple(box.round(1))) for n, box in places]
        for class_id, places in enumerate(shots.places())
    ]


def plan_collages(views: Sequence[View], shots: Shots, rng: np.random.Generator) -> list[Collage]:
    places, names, zooms = shots.places(), sources(shots), shots.zooms()

    def any_paste() -> Paste:
        class_id = int(rng.integers(len(places)))
        image_id, box = places[class_id][row := rng.integers(len(places[class_id]))]
        zoom = zoom_on(box, zooms[image_id], rng)
        side = 2 * math.ceil(math.hypot(*box[2:4]) * zoom / 2 + 1.5 * _MARGIN)
        cut = View(image_id, box[:2], random_turn(shots.upright, rng), zoom, side)
        left, top = (rng.integers(_BORDER, SIDE - _BORDER, 2) - side // 2).tolist()
        placed = cut.boxes_to_view(box[None])[0] + (left, top, 0, 0, 0)
        if rng.random() > _BLANK_SHARE:
            return Paste(cut, (left, top), placed, class_id, names[class_id][row])
        # From ground that a view shows, so that it is searched for unboxed objects.
        ground = views[int(rng.integers(len(views)))]
        return Paste(replace(ground, turn=cut.turn, side=side), (left, top), placed, BLANK, None)

    collages = []
    for view in views:
        taken, pastes = view.shown(shots.images[view.image_id].boxes), list[Paste]()
        for paste in (any_paste() for _ in range(rng.binomial(_TRIES, _CHANCE))):
            gaps = np.hypot(*(taken[:, :2] - paste.box[:2]).T)
            if (gaps > _APART * (taken[:, 2] + paste.box[2])).all():
                taken, pastes = np.vstack([taken, paste.box]), [*pastes, paste]
        collages.append(Collage(view, tuple(pastes)))
    return collages


def render_collages(
    collages: Sequence[Collage], shots: Shots, rng: np.random.Generator
) -> Iterator[Patch]:
    cuts = in_reading_order(paste.cut for each in collages for paste in each.pastes)
    patches = dict(zip(cuts, _render(cuts, shots), strict=True))
    grounds = _render([each.view for each in collages], shots)
    for (_, pastes), patch in zip(collages, grounds, strict=True):
        picture, valid = Image.fromarray(patch.pixels), Image.fromarray(patch.valid)
        for paste in pastes:
            cut, steps = patches.pop(paste.cut), np.arange(paste.cut.side) + 0.5
            points = np.stack(np.meshgrid(steps, steps), axis=-1) + paste.corner
            share = ((_MARGIN - _outside(points, paste.box)) / _FEATHER).clip(0, 1) * cut.valid
            mask = Image.fromarray(np.uint8(255 * share))
            picture.paste(Image.fromarray(cut.pixels), paste.corner, mask)
            valid.paste(1, paste.corner, Image.fromarray(share > 0))
        shown = np.asarray(valid.convert("L")) > 0
        yield Patch(recolour(_blurred(picture, rng), shown, rng), shown)


def _render(views: Sequence[View], shots: Shots) -> Iterator[Patch]:
    for image_id, its_views in groupby(views, key=lambda view: view.image_id):
        # Undrawn objects are left out of the loss. Blurred, they would teach that an object is
        # whatever is sharp, and a row of them would be found as one.
        with shots.images[image_id].raster.open() as reader:
            for view in its_views:
                picture, valid = cut_view(reader, view)
                yield Patch(np.array(picture), valid)


def _outside(points: Floats, boxes: Floats) -> Floats:
    along, across = to_local(points, boxes)
    return np.maximum(abs(along) - boxes[..., 2] / 2, abs(across) - boxes[..., 3] / 2)


def _blurred(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Often as a smaller object would look, once it is enlarged."""
    if rng.random() > _BLURRED_SHARE:
        return picture
    side, how = round(SIDE / rng.choice(_BLURS)), Image.Resampling.BILINEAR
    return picture.resize((side, side), how).resize(picture.size, how)
