"""Where AP50 is lost: what it would gain if one kind of error were mended, and the others left.

The kinds follow TIDE (Bolya and others, 2020). The gains do not add up to all that is lost.
"""

from dataclasses import replace

import numpy as np

from rarebird.core.labels import Labels
from rarebird.evaluation.matching import best_overlaps
from rarebird.evaluation.scores import score

NEAR = 0.1  # IoU


def lost_ap(truth: Labels, found: Labels, classes: list[str]) -> dict[str, float]:
    """In all-point AP, since 11 points would hide small gains."""
    targets, overlaps = best_overlaps(found, truth)
    on_any = best_overlaps(as_one_class(found), as_one_class(truth))[1] > NEAR
    is_near = overlaps > NEAR
    is_missed = best_overlaps(truth, found)[1] <= NEAR

    # Of the finds on an object, the best scored takes its box and the rest go.
    order = np.flatnonzero(is_near)[np.argsort(-found.scores[is_near], kind="stable")]
    kept = ~is_near
    kept[order[np.unique(targets[order], return_index=True)[1]]] = True
    tightened = np.where(is_near[:, None, None], truth.corners[targets], found.corners)

    mended = {
        "misses": (replace(truth, difficult=truth.difficult | is_missed), found),
        "false finds": (truth, found[is_near | on_any]),
        "confusion": (truth, found[is_near | ~on_any]),
        "loose boxes": (truth, replace(found, corners=tightened)[kept]),
    }
    before = score(truth, found, classes).map50_all_points
    return {
        f"lost to {kind}": score(*pair, classes).map50_all_points - before
        for kind, pair in mended.items()
    }


def as_one_class(labels: Labels) -> Labels:
    return replace(labels, class_names=np.full(len(labels), "any", dtype=object))
