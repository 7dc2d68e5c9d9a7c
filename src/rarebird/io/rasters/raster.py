"""Images of any size, read by window as 8-bit RGB."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import PIL.Image
import rasterio.shutil
from rasterio.windows import Window

from rarebird.core.address import BandFiles
from rarebird.core.arrays import Floats, Indices, Mask, Pixels
from rarebird.core.reading import Reading
from rarebird.core.scene import Scene
from rarebird.io.output import replacing
from rarebird.io.rasters.dataset import Source, files_of, fingerprint, open_dataset
from rarebird.io.rasters.placing import scene_of
from rarebird.io.rasters.rendering import Rendering
from rarebird.io.rasters.survey import Survey, survey

_SLOW_TO_CROP = (".png", ".jpg", ".jpeg", ".jp2", ".zip")


@dataclass(frozen=True, eq=False)
class Patch:
    """A window of a scene. Ground that is nodata or off the scene is black and not `valid`."""

    pixels: Pixels
    """(height, width, 3)."""
    valid: Mask
    """(height, width)."""


@dataclass(frozen=True, eq=False)
class Raster:
    """An image that was checked, and how to render it. Get one from `check_image`.

    It holds nothing open, so it can go to another process.
    """

    source: Source
    scene: Scene
    survey: Survey
    fingerprint: str
    """Changes if the image is written again, or moved."""
    stored_bytes: int
    is_slow_to_crop: bool
    """Whether a small window costs the decoding of much more."""
    has_overviews: bool

    def size(self, scale: float) -> tuple[int, int]:
        """Width and height of the scene when it is enlarged by `scale`."""
        width, height = self.scene.width * scale, self.scene.height * scale
        return max(1, math.floor(width)), max(1, math.floor(height))

    @contextmanager
    def open(self, rows: int = 2048) -> Iterator[Reader]:
        """`rows` is the most of the image's own that one window will span."""
        with open_dataset(self.source, rows) as dataset:
            yield Reader(self, dataset)

    def anywhere(self) -> Self:
        """The same for a process in another folder."""
        source = self.source
        if isinstance(source, BandFiles):
            bands = tuple((name, file.absolute()) for name, file in source.bands)
            return replace(self, source=replace(source, bands=bands))
        return replace(self, source=source.absolute()) if isinstance(source, Path) else self

    def copied_to(self, path: Path) -> Self:
        """The same values in a GeoTIFF, from which any window is quick to read."""
        if not path.exists():
            with open_dataset(self.source) as dataset, replacing(path) as scratch:
                options = {"compress": "zstd", "zstd_level": 1, "bigtiff": "if_safer"}
                rasterio.shutil.copy(dataset, scratch, driver="GTiff", tiled=True, **options)
        return replace(self, source=path, is_slow_to_crop=False)


class Reader:
    """An open `Raster`."""

    def __init__(self, raster: Raster, dataset: Any) -> None:
        self._raster, self._dataset = raster, dataset
        self._rendering: Rendering = raster.survey.rendering

    def read(self, left: int, top: int, right: int, bottom: int, scale: float = 1.0) -> Patch:
        """A window of the scene enlarged by `scale`, in the enlarged scene's pixels."""
        pixels = np.zeros((bottom - top, right - left, 3), dtype=np.uint8)
        valid = np.zeros(pixels.shape[:2], dtype=bool)
        width, height = self._raster.size(scale)
        x0, y0, x1, y1 = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
        if x0 < x1 and y0 < y1:
            inside = slice(y0 - top, y1 - top), slice(x0 - left, x1 - left)
            pixels[inside], valid[inside] = self._enlarged(np.array([[x0, y0], [x1, y1]]), scale)
        return Patch(pixels, valid)

    def read_level(self, left: int, top: int, right: int, bottom: int, level: int) -> Pixels:
        """The pixels of a window of the scene, once that is halved `level` times."""
        return self.read(left, top, right, bottom, 2.0**-level).pixels

    def amplitudes(self, envelope: Floats, most: int = 256) -> Floats:
        """(channels, N): a deep image's values in a window, shrunk if large; NaN for none."""
        extent = self._dataset.shape[::-1]
        low = np.floor(envelope[:2]).clip(0, np.subtract(extent, 1))
        size = np.ceil(envelope[2:]).clip(low + 1, extent) - low
        width, height = np.minimum(size, most).astype(int).tolist()
        values = self._rendering.amplitudes(self._dataset, Window(*low, *size), (height, width))
        return values.reshape(len(values), -1)

    def _enlarged(self, corners: Indices, scale: float) -> tuple[Pixels, Mask]:
        """Rendered first and resampled after, so that the type of the numbers makes no odds."""
        extent = np.array(self._dataset.shape[::-1])
        wanted = (corners / scale).clip(0, extent)
        step = max(1, round(0.5 / scale))  # GDAL shrinks it most of the way, through overviews
        reach = 0 if scale == 1 else 1 + 1 / min(scale, 1)
        low = (np.floor((wanted[0] - reach) / step) * step).clip(0)
        size = np.minimum(np.ceil((wanted[1] + reach) / step) * step, extent) - low
        shape = np.ceil(size / step).astype(int)
        rgb, present = self._rendering.read(self._dataset, Window(*low, *size), (*shape[::-1],))
        if scale == 1:
            return rgb, present
        if not present.any():
            return rgb[:1, :1], present[:1, :1]
        box = tuple(((wanted - low) * shape / size).clip(0, shape).ravel().tolist())
        width, height = np.diff(corners, axis=0)[0].tolist()
        picture = PIL.Image.fromarray(rgb).resize(
            (width, height), PIL.Image.Resampling.BILINEAR, box
        )
        if present.all():
            return np.asarray(picture), present[:1, :1]
        valid = np.asarray(PIL.Image.fromarray(present).resize((width, height), box=box))
        return np.asarray(picture) * valid[..., None], valid


def check_image(source: Source, name: str = "array", reading: Reading | None = None) -> Raster:
    """Survey an image, and read its last pixel, so that a cut-off file fails at once."""
    with open_dataset(source) as dataset:
        files = files_of(source, dataset)
        raster = Raster(
            source=source,
            scene=scene_of(dataset, name),
            survey=survey(dataset, reading or Reading(), name),
            fingerprint=fingerprint(source, dataset, files),
            stored_bytes=sum(file.stat().st_size for file in set(files)),
            is_slow_to_crop=any(file.suffix.lower() in _SLOW_TO_CROP for file in files),
            has_overviews=bool(dataset.overviews(1)),
        )
        width, height = raster.size(1)
        Reader(raster, dataset).read(width - 1, height - 1, width, height)
    return raster


def read_scene(source: Source, name: str) -> Scene:
    """From the header alone."""
    with open_dataset(source, rows=0) as dataset:
        return scene_of(dataset, name)
