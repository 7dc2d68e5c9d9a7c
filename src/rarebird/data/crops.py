"""An endless, numbered run of training crops, for recipes that train their backbone's features."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
import shapely
from PIL import Image, ImageDraw

from rarebird.core.arrays import Floats, Indices, Mask, Pixels
from rarebird.core.boxes import to_corners
from rarebird.core.detector import Level
from rarebird.core.tiles import devkit_starts
from rarebird.data.remarks import remarked
from rarebird.data.shots import LabelledImage, Shots
from rarebird.data.views import View, random_turn, render

CELL = 8

_WHOLE_SHARE = 0.7  # with no more inside, the DOTA devkit counts an object as difficult
_NEAR_OBJECT_SHARE = 0.8
_NEAR_REMARK = 0.7, 0.9  # if there are any, a fifth of the crops go to remarks
_MAX_LOG_ZOOM = 0.4
_MAX_SHIFT = 0.4


class Crop(NamedTuple):
    pixels: Pixels
    boxes: Floats
    class_ids: Indices
    known: Mask
    """For each `CELL`: whether it is background if no box is near."""


@dataclass(frozen=True)
class Sampling:
    side: int
    tile_stride: int | None
    """The paper's way: the devkit's tiles, epoch by epoch, only flipped and turned.

    With None, crops go to each class in turn, and are also zoomed and recoloured.
    """


class Crops:
    """Crop N depends only on N and the seed, so any process can make it, at any time."""

    def __init__(self, shots: Shots, level: Level, sampling: Sampling, seed: int) -> None:
        self._shots, self._sampling, self._seed = shots, sampling, seed
        self._places = shots.places()
        self._remarks = [(n, each) for n, its in enumerate(shots.images) for each in its.remarks]
        self._zooms = [level.scale * zoom for zoom in shots.zooms()]

    def __getitem__(self, number: int) -> Crop:
        rng, by_tile = np.random.default_rng([self._seed, number]), self._sampling.tile_stride
        view = self._tile(number, rng) if by_tile else self._near_object(number, rng)
        image = self._shots.images[view.image_id]
        with image.raster.open() as reader:
            pixels = render(view, image, reader, None if by_tile else rng).pixels
        return Crop(pixels, *_targets(view, image, len(self._places)))

    @cached_property
    def tiles(self) -> list[tuple[int, Floats]]:
        """The image and the centre of each tile that holds an object's centre, or a remark."""
        side, stride, tiles = self._sampling.side, self._sampling.tile_stride or 1, []
        for image_id, (image, zoom) in enumerate(zip(self._shots.images, self._zooms, strict=True)):
            size = [round(extent * zoom) for extent in (image.scene.width, image.scene.height)]
            grounds = shapely.STRtree([each.ground for each in image.remarks])
            for corner in product(*(devkit_starts(extent, side, stride) for extent in size)):
                centre = (corner + np.minimum(size, side) / 2) / zoom
                has_object = (abs(image.boxes[:, :2] - centre) * zoom < side / 2).all(axis=1).any()
                tile = shapely.box(*(centre - side / 2 / zoom), *(centre + side / 2 / zoom))
                if has_object or len(grounds.query(tile, "intersects")):
                    tiles.append((image_id, centre))
        return tiles or [(image_id, box[:2]) for each in self._places for image_id, box in each]

    def _tile(self, number: int, rng: np.random.Generator) -> View:
        epoch, position = divmod(number, len(self.tiles))
        image_id, centre = self.tiles[_order(self._seed, epoch, len(self.tiles))[position]]
        return self._view(image_id, centre, self._zooms[image_id], rng)

    def _near_object(self, number: int, rng: np.random.Generator) -> View:
        places = self._places[number % len(self._places)]
        image_id, box = places[rng.integers(len(places))]
        centre, length, choice = box[:2], box[2], rng.random()
        if self._remarks and _NEAR_REMARK[0] < choice < _NEAR_REMARK[1]:
            image_id, remark = self._remarks[rng.integers(len(self._remarks))]
            centre, length = _any_point_of(remark.ground, rng), 0
        elif choice > _NEAR_OBJECT_SHARE:
            image_id = int(rng.integers(len(self._shots.images)))
            centre, length = _any_known_place(self._shots.images[image_id], rng), 0
        zoom = self._zooms[image_id] * math.exp(rng.uniform(-1, 1) * _MAX_LOG_ZOOM)
        # The object stays in sight, and little of the crop is spent beyond the image.
        side, scene = self._sampling.side / zoom, self._shots.images[image_id].scene
        centre = centre + rng.uniform(-1, 1, 2) * _MAX_SHIFT * max(side - length, side / 5)
        size = np.array([scene.width, scene.height])
        margin = np.minimum(_MAX_SHIFT * side, size / 2)
        return self._view(image_id, centre.clip(margin, size - margin), zoom, rng)

    def _view(self, image_id: int, centre: Floats, zoom: float, rng: np.random.Generator) -> View:
        turn = random_turn(self._shots.upright, rng)
        return View(image_id, centre, turn, zoom, self._sampling.side)


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, tiles: int) -> Indices:
    return np.random.default_rng([seed, epoch, 1]).permutation(tiles)


def _any_known_place(image: LabelledImage, rng: np.random.Generator) -> Floats:
    if image.surveyed is not None and len(image.surveyed):
        return rng.choice(image.surveyed)[:2]
    return rng.uniform(0.1, 0.9, 2) * (image.scene.width, image.scene.height)


def _any_point_of(ground: shapely.Geometry, rng: np.random.Generator) -> Floats:
    spread = rng.uniform(ground.bounds[:2], ground.bounds[2:], (16, 2))
    inside = spread[shapely.contains_xy(ground, spread)]
    return inside[0] if len(inside) else shapely.get_coordinates(ground)[0]


def _targets(view: View, image: LabelledImage, classes: int) -> tuple[Floats, Indices, Mask]:
    boxes, class_ids = view.shown(image.boxes), image.class_ids[view.may_show(image.boxes)]
    inside = shapely.clip_by_rect(shapely.polygons(to_corners(boxes)), 0, 0, view.side, view.side)
    whole = shapely.area(inside) > _WHOLE_SHARE * boxes[:, 2] * boxes[:, 3]

    # One mask serves all the classes, and what is not a ship may yet be a barge.
    steps = (np.arange(view.side // CELL) + 0.5) * CELL
    cells = view.points_to_image(np.stack(np.meshgrid(steps, steps), axis=-1))
    is_empty = remarked(image.remarks, cells, classes).all(axis=0)
    known = Image.fromarray(is_empty | (image.surveyed is None)).copy()
    doubtful = np.concatenate([boxes[~whole], view.shown(image.difficult)])
    doubtful[:, 2:4] += CELL  # so that rounding to cells leaves no rim
    layers = [(doubtful, 0), (view.shown(image.others), 1)]
    if image.surveyed is not None:
        layers.insert(0, (view.shown(image.surveyed), 1))
    for each, fill in layers:
        for corners in np.round(to_corners(each) / CELL):
            ImageDraw.Draw(known).polygon(corners.ravel().tolist(), fill=fill)
    return boxes[whole], class_ids[whole], np.array(known)
