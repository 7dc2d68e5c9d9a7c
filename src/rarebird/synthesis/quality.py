"""How like the real chips the synthetic ones are, and whether they are too like."""

from itertools import product

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from rarebird.core.arrays import Floats, Indices, Pixels

_THUMBNAIL, _MOST_SHIFT, _BLUR, _MOST_PROBES = 64, 4, 1.4, 500
COPY_BELOW = 0.5


def frechet_distance(first: Floats, second: Floats) -> float:
    """FID, of two sets of features (N, width). Singular covariances do it no harm."""
    a, b = ((each - each.mean(axis=0)) / np.sqrt(len(each) - 1) for each in (first, second))
    a, b = (np.asarray(np.linalg.qr(each, "r")) for each in (a, b))  # as before, in fewer rows
    means = np.square(first.mean(axis=0) - second.mean(axis=0)).sum()
    # tr √(AᵀA BᵀB) is the sum of the singular values of ABᵀ.
    return float(means + (a * a).sum() + (b * b).sum() - 2 * np.linalg.norm(a @ b.T, "nuc"))


def kernel_distance(first: Floats, second: Floats) -> float:
    """KID (Bińkowski and others, 2018). Few chips do not bias it, so it may be below zero."""

    def kernel(a: Floats, b: Floats) -> Floats:
        return (a @ b.T / a.shape[1] + 1) ** 3

    def within(a: Floats) -> float:
        values = kernel(a, a)
        return float(values.sum() - values.trace()) / (len(a) * (len(a) - 1))

    return float(within(first) + within(second) - 2 * kernel(first, second).mean())


def nearest_real(real: Pixels, made: Pixels) -> tuple[Indices, Floats]:
    """Each made chip's nearest real one, and how far that is, where 1 is usual between real ones.

    A change of brightness, a mirror or a shift of a few pixels does not hide a copy.
    """
    small = _thumbnails(real)
    targets = _unit(small)
    rows, distances = _nearest(_thumbnails(made), targets, np.full(len(made), -1))
    probes = np.random.default_rng(0).permutation(len(real))[:_MOST_PROBES]
    usual = np.median(_nearest(small[probes], targets, probes)[1])
    return rows, distances / max(usual, 0.01)


def _nearest(chips: Floats, targets: Floats, itself: Indices) -> tuple[Indices, Floats]:
    best = np.full((len(chips), len(targets)), -1, dtype=np.float32)
    shifts = range(-_MOST_SHIFT, _MOST_SHIFT + 1)
    for mirror, down, right in product((1, -1), shifts, shifts):
        moved = np.roll(chips[:, :, ::mirror], (down, right), axis=(1, 2))
        np.maximum(best, _unit(moved) @ targets.T, out=best)
    best[itself[:, None] == np.arange(len(targets))] = -1
    return best.argmax(axis=1), np.sqrt((2 - 2 * best.max(axis=1)).clip(0), dtype=np.float64)


def _thumbnails(chips: Pixels) -> Floats:
    size, greys = (_THUMBNAIL, _THUMBNAIL), (Image.fromarray(chip).convert("F") for chip in chips)
    sharp = np.stack([np.asarray(grey.resize(size, Image.Resampling.BOX)) for grey in greys])
    return gaussian_filter(sharp, _BLUR, axes=(1, 2))  # or part of a pixel's shift would hide one


def _unit(chips: Floats) -> Floats:
    """Without the rim, which a shift wraps round."""
    inner = slice(_MOST_SHIFT, -_MOST_SHIFT, 2)
    rows = chips[:, inner, inner].reshape(len(chips), -1)
    rows = rows - rows.mean(axis=1, keepdims=True)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-6)
