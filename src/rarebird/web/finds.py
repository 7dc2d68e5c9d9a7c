"""What the model has found, less what the person has already judged."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely

from rarebird.core.arrays import Floats, Indices, Mask
from rarebird.core.boxes import bounds, from_corners
from rarebird.core.detections import Detections
from rarebird.core.iou import iou
from rarebird.web.marks import ImageMarks, Marks

_SAME_IOU, _RENAMED_IOU = 0.3, 0.6
_OPEN, _SETTLED, _REJECTED, _ACCEPTED = range(4)
# In logs of scores: how quickly finds go from wrong to right, and how far a threshold may be off.
_SOFTNESS, _THRESHOLD_ERROR = 0.15, 0.35
_REPEAT = 0.15  # likewise: each answer in an image makes the next one there teach less
_SHIFTS = np.linspace(-1, 1, 41)


@dataclass(eq=False)
class ImageFinds:
    found: Detections
    is_whole: bool
    """Whether all of the image was searched."""
    _judged: tuple[ImageMarks, Indices] | None = None

    @cached_property
    def envelopes(self) -> Floats:
        return bounds(self.found.corners)

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(shapely.box(*self.envelopes.T))

    def verdicts(self, marks: ImageMarks) -> Indices:
        """Whether each find is open, accepted, rejected, or settled by some other mark."""
        if not (self._judged and self._judged[0] is marks):
            self._judged = marks, self._verdicts(marks)
        return self._judged[1]

    def _verdicts(self, marks: ImageMarks) -> Indices:
        verdicts = np.full(len(self.found), _OPEN)
        if not (len(marks.rows) and len(self.found)):
            return verdicts
        mine, theirs = self._tree.query(marks.shapes)
        boxes, kinds = self.found.boxes[theirs], marks.kinds[mine]
        same_class = marks.names[mine] == self.found.class_names[theirs]
        overlaps = iou(from_corners(marks.corners[mine]), boxes)
        in_region = same_class & shapely.intersects_xy(marks.shapes[mine], boxes[:, :2])
        cases = {
            _ACCEPTED: (kinds == "labels") & same_class & (overlaps > _SAME_IOU),
            _REJECTED: (kinds == "rejected") & same_class & (overlaps > 0.5),
            _SETTLED: np.where(
                kinds == "labels", overlaps > _RENAMED_IOU, (kinds == "complete") & in_region
            ),
        }
        np.maximum.at(verdicts, theirs, np.select(list(cases.values()), list(cases), _OPEN))
        return verdicts


class Finds:
    def __init__(self, marks: Marks, thresholds: Mapping[str, float]) -> None:
        """Every `Detections` that is put here must have the classes of `thresholds`, in order."""
        self._marks, self.thresholds = marks, dict(thresholds)
        self.by_image: dict[int, ImageFinds] = {}

    def open(self, image: int, *, counted: bool) -> Mask:
        """Those still to be judged; if `counted`, only those that reach their thresholds."""
        its = self.by_image[image]
        rows = its.verdicts(self._marks.of(image)) == _OPEN
        return rows & (its.found.scores >= self._thresholds_of(its.found)) if counted else rows

    def each(self, *, counted: bool) -> Iterator[Detections]:
        """Image by image, with the image's number as the scene's."""
        for image, its in self.by_image.items():
            if (rows := self.open(image, counted=counted)).any():
                yield replace(its.found[rows], scene_ids=np.full(rows.sum(), image))

    def counts(self) -> dict[str, int]:
        totals = np.zeros(len(self.thresholds), dtype=int)
        for image, its in self.by_image.items():
            class_ids = its.found.class_ids[self.open(image, counted=True)]
            totals += np.bincount(class_ids, minlength=len(totals))
        return dict(zip(self.thresholds, totals.tolist(), strict=True))

    def least_certain(self, count: int) -> Detections:
        """Nearest to where the answers change first, with classes and images taking turns."""
        found = Detections.join(
            [Detections.empty(tuple(self.thresholds)), *self.each(counted=False)]
        )
        borders = self._borders()[found.class_ids]
        gaps: Floats = abs(np.log(found.scores + 1e-3) - np.log(borders + 1e-3))
        answered = np.zeros(max(self.by_image, default=0) + 1)
        for image, its in self.by_image.items():
            answered[image] = (its.verdicts(self._marks.of(image)) >= _REJECTED).sum()
        groups = found.scene_ids * len(found.classes) + found.class_ids
        gaps += _REPEAT * (answered[found.scene_ids] + _ranks(gaps, groups))
        return found[np.lexsort((gaps, _ranks(gaps, found.class_ids)))[:count]]

    def _borders(self) -> Floats:
        """For each class, the score at which a find is as likely right as wrong.

        It starts at the threshold. Each rejection raises it and each acceptance lowers it, by a
        logistic fit, so that nobody is asked about thirty finds that are all plainly wrong.
        """
        thresholds = np.array(list(self.thresholds.values()))
        costs = np.tile((_SHIFTS / _THRESHOLD_ERROR) ** 2 / 2, (len(thresholds), 1))
        for image, its in self.by_image.items():
            verdicts = its.verdicts(self._marks.of(image))
            if (rows := verdicts >= _REJECTED).any():
                class_ids, signs = its.found.class_ids[rows], 2 * (verdicts[rows] - _REJECTED) - 1
                leads = np.log((its.found.scores[rows] + 1e-3) / (thresholds[class_ids] + 1e-3))
                surprises = signs[:, None] * (_SHIFTS - leads[:, None]) / _SOFTNESS
                np.add.at(costs, class_ids, np.logaddexp(0, surprises))
        return thresholds * np.exp(_SHIFTS[costs.argmin(axis=1)])

    def _thresholds_of(self, found: Detections) -> Floats:
        return np.array(list(self.thresholds.values()))[found.class_ids]


def _ranks(values: Floats, groups: Indices) -> Indices:
    """How many of its group come before each."""
    order = np.lexsort((values, groups))
    places = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return places[np.argsort(order)]


def with_boxes(finds: Finds, marks: Marks) -> Detections:
    """The answer so far: the person's boxes, at a score of 1, and the finds that count."""
    classes = tuple(dict.fromkeys([*finds.thresholds, *filter(None, marks.classes)]))
    parts = [Detections.empty(classes), *finds.each(counted=True)]
    for image, its in marks.by_image.items():
        its = its.where((its.kinds == "labels") & (its.names != ""))
        class_ids = np.array(list(map(classes.index, its.names)), dtype=np.intp)
        scores, scene_ids = np.ones(len(class_ids)), np.full(len(class_ids), image)
        parts.append(Detections(from_corners(its.corners), scores, class_ids, scene_ids, classes))
    return Detections.join(parts)
