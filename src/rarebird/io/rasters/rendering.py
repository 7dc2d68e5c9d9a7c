"""From an image's stored numbers to 8-bit RGB, the same way in every window."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.windows import Window

from rarebird.core.arrays import Mask, Pixels
from rarebird.core.reading import Stretch, Values

_FILLS = (-9999, -32767, -32768)  # as nodata, these often go undeclared
_MOST_SAMPLES, _ROWS_AT_ONCE = 4, 64
_SPECK = 7  # pixels


@dataclass(frozen=True)
class Rendering:
    indexes: tuple[int, ...]
    """GDAL's bands, from 1: one for each channel, or for `iq` two."""
    values: Values = "linear"
    stretches: tuple[Stretch, ...] = ()
    """For each channel; none if the image has 8 bits or a palette."""
    fill: int | None = None
    """A number that is nodata if all the bands have it, though the file does not say so."""
    alpha: int | None = None
    """The band that is zero where there is no data."""

    def read(self, dataset: Any, window: Window, shape: tuple[int, int]) -> tuple[Pixels, Mask]:
        """RGB (height, width, 3), which is black where it has no data; and where it has."""
        if is_deep(dataset):
            amplitudes = self.amplitudes(dataset, window, shape)
            channels, present = self._stretched(amplitudes), ~np.isnan(amplitudes).all(axis=0)
        else:
            stored, valid = self.stored(dataset, window, shape)
            channels, present = _full_range(dataset, stored), np.logical_or.reduce(valid)
            if dataset.nodata and not (has_palette(dataset) or present.all()):
                present = _with_specks(present)
        if len(channels) == 2:
            channels = np.stack([*channels, channels.mean(axis=0).astype(np.uint8)])
        if not present.all():
            channels = channels * present
        return np.stack(list(channels) * (3 // len(channels)), axis=-1), present

    def stored(
        self, dataset: Any, window: Window, shape: tuple[int, int]
    ) -> tuple[NDArray[Any], Mask]:
        """The numbers (bands, height, width), and which of them are data."""
        part = {"window": window, "out_shape": (len(self.indexes), *shape)}
        # A palette's numbers are not amounts, and deep ones are averaged once they are amplitudes.
        how = Resampling.nearest if is_deep(dataset) or has_palette(dataset) else Resampling.average
        if len(set(dataset.dtypes)) > 1:  # which rasterio can't read together
            stored = np.stack(
                [dataset.read(n, window=window, out_shape=shape) for n in self.indexes]
            )
        else:
            stored = dataset.read(self.indexes, **part, resampling=how)
        if _has_mask(dataset, self.indexes):
            valid = dataset.read_masks(self.indexes, **part) > 0
        else:
            valid = np.ones(stored.shape, dtype=bool)
        if self.alpha:
            valid &= dataset.read(self.alpha, window=window, out_shape=shape) > 0
        if self.fill is not None:
            valid &= (stored != self.fill).any(axis=0)
        if stored.dtype.kind in "fc":
            valid &= abs(stored) < 1e30
        if stored.dtype.kind in "if" and self.values != "iq":
            valid &= ~np.isin(stored, _FILLS)
        return stored, valid

    def amplitudes(self, dataset: Any, window: Window, shape: tuple[int, int]) -> NDArray[Any]:
        """(channels, height, width) of brightness or radar amplitude; NaN where there is none."""
        height, width = shape
        samples = min(round(window.width / width), round(window.height / height), _MOST_SAMPLES)
        if samples <= 1:
            return self._decoded(dataset, window, shape)
        means, pace = [], window.height / height
        for top in range(0, height, _ROWS_AT_ONCE):
            rows = min(_ROWS_AT_ONCE, height - top)
            part = Window(window.col_off, window.row_off + top * pace, window.width, rows * pace)
            fine = self._decoded(dataset, part, (rows * samples, width * samples))
            cells = [fine[:, y::samples, x::samples] for y, x in np.ndindex(samples, samples)]
            with np.errstate(invalid="ignore"):
                total = sum(np.where(np.isnan(cell), 0, cell) for cell in cells)
                means.append(
                    total / np.sum([~np.isnan(cell) for cell in cells], 0, dtype=np.float32)
                )
        return np.concatenate(means, axis=1)

    def _decoded(self, dataset: Any, window: Window, shape: tuple[int, int]) -> NDArray[Any]:
        stored, valid = self.stored(dataset, window, shape)
        scales, offsets = (
            np.array(each, dtype=np.float32)[np.subtract(self.indexes, 1), None, None]
            for each in (dataset.scales, dataset.offsets)
        )
        with np.errstate(over="ignore"):
            real = (abs(stored) if np.iscomplexobj(stored) else stored).astype(np.float32)
            numbers = np.where(valid, real * scales + offsets, np.float32(np.nan))
            return as_amplitudes(numbers, self.values)

    def _stretched(self, amplitudes: NDArray[Any]) -> Pixels:
        black, _, white = np.array(self.stretches, dtype=np.float32).T[..., None, None]
        levels = np.nan_to_num((amplitudes.clip(black, white) - black) / (white - black) * 255)
        return levels.round().astype(np.uint8)


def as_amplitudes(numbers: NDArray[Any], values: Values) -> NDArray[Any]:
    if values == "iq":
        return np.hypot(numbers[::2], numbers[1::2])
    if values == "decibels":
        return 10 ** (numbers.clip(max=300) / 20)
    return np.sqrt(numbers.clip(0)) if values == "power" else numbers


def has_palette(dataset: Any) -> bool:
    return dataset.colorinterp[0] == ColorInterp.palette


def is_complex(dataset: Any) -> bool:
    return dataset.dtypes[0].startswith("complex")


def is_deep(dataset: Any) -> bool:
    return set(dataset.dtypes) != {"uint8"} and not has_palette(dataset)


def _has_mask(dataset: Any, indexes: tuple[int, ...]) -> bool:
    """One that is not made from an alpha band, which GDAL heeds in only some images."""
    flags = {flag for index in indexes for flag in dataset.mask_flag_enums[index - 1]}
    return MaskFlags.alpha not in flags and flags != {MaskFlags.all_valid}


def _with_specks(present: Mask) -> Mask:
    """With 255 as nodata, every glint is; but true nodata comes in solid blocks."""
    result = np.pad(present, _SPECK - 1)
    for combine in (np.logical_or, np.logical_and):  # a closing, one axis at a time
        for axis in (0, 1):
            result = reduce(combine, np.moveaxis(sliding_window_view(result, _SPECK, axis), -1, 0))
    return result


def _full_range(dataset: Any, stored: NDArray[Any]) -> Pixels:
    if has_palette(dataset):
        colours = dataset.colormap(1)
        table = np.array([colours[index][:3] for index in range(len(colours))], dtype=np.uint8)
        return table.T.take(stored[0], axis=1, mode="clip")
    if dataset.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") == "YES":
        return ~stored
    bits = int(dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 8))
    return stored if bits == 8 else stored * np.uint8(255 // (2**bits - 1))
