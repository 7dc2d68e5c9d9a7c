"""The views' features, computed once, and what the head is taught about them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rarebird.core.arrays import Floats, Indices, Mask
from rarebird.core.progress import progress
from rarebird.data.remarks import remarked
from rarebird.data.shots import LabelledImage, Shots
from rarebird.data.views import SIDE, View
from rarebird.models import centre_coding
from rarebird.models.centre_coding import STRIDE, Targets, cell_centres, cells_inside
from rarebird.models.dinov2 import PATCH, Dinov2
from rarebird.models.finds import Finds, Peaks
from rarebird.recipes.quick.collage import BLANK, Collage, Paste, plan_collages, render_collages
from rarebird.recipes.quick.levels import best_zooms

_CELLS = cell_centres(SIDE // STRIDE, SIDE // STRIDE)
_VIEWS_AT_ONCE, _SEARCHED_AT_ONCE = 4, 16
_MAX_LOG_RATIO = 1.4  # an object further than this from its best zoom is left to another level
INNER_REACH = 0.42 * SIDE  # from the middle; nearer the border, objects are cut


class Objects(NamedTuple):
    """Those that a view shows, in its pixels."""

    boxes: Floats
    class_ids: Indices
    are_guessed: Mask
    are_pasted: Mask
    origins: Floats
    """(N, 3): which object each is, as its image and its centre there."""
    doubtful: Floats
    """Boxes that are taught neither as objects nor as background."""
    rejected: Floats
    rejected_class_ids: Indices


class Closeups(NamedTuple):
    """Some boxes in a view, and the features of their crops."""

    boxes: Tensor
    features: Tensor


@dataclass(eq=False)
class Bank:
    shots: Shots
    collages: Sequence[Collage]
    pixels: Sequence[Tensor]
    features: Sequence[Tensor]
    """(H, W, channels) for each view, in bfloat16. Apart, so that later rounds copy none."""
    valid: Tensor
    """(views, H, W): the patches that show the image, and not padding or nodata."""
    closeups: Sequence[Closeups] = ()
    """For each view, once the head can say where to look."""

    def __len__(self) -> int:
        return len(self.collages)

    def __getitem__(self, rows: list[int]) -> Bank:
        return Bank(
            self.shots,
            [self.collages[n] for n in rows],
            [self.pixels[n] for n in rows],
            [self.features[n] for n in rows],
            self.valid[rows],
            [self.closeups[n] for n in rows if n < len(self.closeups)],
        )

    @property
    def device(self) -> torch.device:
        return self.features[0].device

    def joined(self, other: Bank) -> Bank:
        return Bank(
            self.shots,
            [*self.collages, *other.collages],
            [*self.pixels, *other.pixels],
            [*self.features, *other.features],
            torch.cat([self.valid, other.valid]),
            [*self.closeups, *other.closeups],
        )

    def ground(self, most: int = 30_000) -> Tensor:
        """An even sample (N, channels) of the features of valid patches, in float32."""
        valid = self.valid | (self.valid.sum() < 2)
        count = int(valid.sum())
        chosen = valid.masked_scatter(valid, torch.arange(count) % (count // most + 1) == 0)
        parts = [features[its] for features, its in zip(self.features, chosen, strict=True)]
        return torch.cat(parts).float()

    def searched(self, find: Callable[[Tensor], Finds]) -> Iterator[Peaks]:
        """For each view, what `find` makes of its features."""
        for start in range(0, len(self), _SEARCHED_AT_ONCE):
            features = torch.stack([*self.features[start : start + _SEARCHED_AT_ONCE]])
            peaks = find(features).numpy()
            yield from (peaks.where(peaks.tile_ids == n) for n in range(len(features)))

    @cached_property
    def objects(self) -> list[Objects]:
        images, zooms = self.shots.images, self.shots.zooms()
        return [_objects(each, images, zooms[each.view.image_id]) for each in self.collages]

    def targets(self, unknown: Tensor | None = None) -> Targets:
        """`unknown` (views, classes, H, W) marks more doubtful cells; boxed ones never are."""
        classes = len(self.shots.classes)
        rows = []
        for number, (view, _) in enumerate(self.collages):
            image = self.shots.images[view.image_id]
            boxes, class_ids, *_ = objects = self.objects[number]
            heat, codes, weights = centre_coding.encode(_CELLS, boxes, class_ids, classes)
            doubtful = cells_inside(_CELLS, objects.doubtful)
            if unknown is not None:
                doubtful = doubtful | unknown[number].numpy()
            known = ~doubtful | cells_inside(_CELLS, np.vstack([boxes, view.shown(image.others)]))
            known = known | remarked(image.remarks, view.points_to_image(_CELLS), classes)
            rows.append((np.float32(heat), known, np.float32(codes), np.float32(weights)))
        columns = (torch.from_numpy(np.stack(column)) for column in zip(*rows, strict=True))
        return Targets(*(column.to(self.device) for column in columns))


def fill_bank(
    shots: Shots, views: Sequence[View], backbone: Dinov2, rng: np.random.Generator
) -> Bank:
    device, side = backbone.positions.device, SIDE // PATCH
    collages, features, pixels = plan_collages(views, shots, rng), list[Tensor](), list[Tensor]()
    valid = np.empty((len(views), side, side), dtype=bool)
    patches = render_collages(collages, shots, rng)
    with progress("Looking at the examples", len(views)) as advance:
        while batch := list(islice(patches, _VIEWS_AT_ONCE)):
            rows = slice(len(pixels), len(pixels) + len(batch))
            pixels += [torch.from_numpy(patch.pixels) for patch in batch]
            seen = backbone(torch.stack(pixels[rows]).to(device))
            features += [each.to(torch.bfloat16, copy=True) for each in seen]
            valid[rows] = [patch.valid[PATCH // 2 :: PATCH, PATCH // 2 :: PATCH] for patch in batch]
            advance(len(batch))
    return Bank(shots, collages, pixels, features, torch.from_numpy(valid))


def stacked(column: Tensor | Sequence[Tensor], rows: Iterable[int]) -> Tensor:
    return torch.stack([column[n] for n in rows])


def are_inner(points: Floats) -> np.ndarray:
    """Whether view points (N, 2) are far enough from the border to judge an object there."""
    return abs(points - SIDE / 2).max(axis=1) < INNER_REACH


def _objects(collage: Collage, images: Sequence[LabelledImage], image_zoom: float) -> Objects:
    view, pasted = collage.view, [each for each in collage.pastes if each.class_id != BLANK]
    image = images[view.image_id]
    log_ratios = np.log(view.zoom / best_zooms(image.boxes, image_zoom))
    rows = np.flatnonzero(view.may_show(image.boxes) & (abs(log_ratios) < _MAX_LOG_RATIO))
    boxes, are_guessed = view.boxes_to_view(image.boxes[rows]), rows >= image.drawn_count
    clear = ~collage.covers(boxes[:, :2])
    spoiled = [each.box for each in collage.pastes if _is_spoiled(each, images)]
    rejected = view.boxes_to_view(image.rejected)
    in_sight = view.may_show(image.rejected) & ~collage.covers(rejected[:, :2])
    masked = view.shown(image.hidden)
    own = np.insert(image.boxes[rows[clear], :2], 0, view.image_id, axis=1)
    return Objects(
        np.vstack([boxes[clear], *(each.box for each in pasted)]),
        np.append(image.class_ids[rows[clear]], np.array([e.class_id for e in pasted], np.intp)),
        np.append(are_guessed[clear], np.zeros(len(pasted), dtype=bool)),
        np.repeat([False, True], [len(own), len(pasted)]),
        np.vstack([own, *((each.cut.image_id, *each.cut.centre) for each in pasted)]),
        np.vstack([boxes[~clear], view.shown(image.difficult), masked, *spoiled]),
        rejected[in_sight],
        image.rejected_class_ids[in_sight],
    )


def _is_spoiled(paste: Paste, images: Sequence[LabelledImage]) -> bool:
    """Whether it was meant to be blank, and may show an object."""
    image, cut = images[paste.cut.image_id], paste.cut
    if paste.class_id != BLANK:
        return False
    centres = cut.points_to_view(np.vstack([image.boxes, image.difficult, image.hidden])[:, :2])
    return bool((np.hypot(*(centres - cut.side / 2).T) < cut.side / 2).any())
