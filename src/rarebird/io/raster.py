"""Images of any size, read by window as 8-bit RGB."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, JpegImagePlugin
from pyproj.exceptions import ProjError
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from rarebird.core.arrays import Mask, Pixels
from rarebird.core.errors import RarebirdError
from rarebird.core.scene import Location, Scene
from rarebird.io.output import replacing

log = logging.getLogger(__name__)

ImageSource = Path | NDArray[Any]

STRETCH_PERCENTILES = (0.5, 99.5)
_STRETCH_SAMPLE_SIDE = 1024
_GDAL_OPTIONS = {
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,  # or a cut-off JPEG reads as grey
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # that shortcut does not notice a cut-off PNG
    "GDAL_CACHEMAX": 256 * 2**20,  # the default grows with the machine's memory
}


@dataclass(frozen=True, eq=False)
class Patch:
    """A window of a scene. Ground that is nodata or off the scene is black and not `valid`."""

    pixels: Pixels
    """(height, width, 3)."""
    valid: Mask
    """(height, width)."""


class Raster:
    """An open image. Get one from `open_raster`."""

    def __init__(self, dataset: Any, name: str) -> None:
        self._dataset = dataset
        self._bands = _colour_bands(dataset)
        self._has_palette = dataset.colorinterp[0] == ColorInterp.palette
        self._bits = int(dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 8))
        self._has_mask = any(MaskFlags.all_valid not in flags for flags in dataset.mask_flag_enums)
        self.scene = Scene(name, dataset.width, dataset.height, _location(dataset))
        self.is_misplaced = _has_grid(dataset) and not self.scene.location

    def size(self, scale: float) -> tuple[int, int]:
        """Width and height of the scene when it is enlarged by `scale`."""
        width, height = self.scene.width * scale, self.scene.height * scale
        return max(1, math.floor(width)), max(1, math.floor(height))

    def read(self, left: int, top: int, right: int, bottom: int, scale: float = 1.0) -> Patch:
        """A window of the scene enlarged by `scale`, in the enlarged scene's pixels."""
        pixels = np.zeros((bottom - top, right - left, 3), dtype=np.uint8)
        valid = np.zeros(pixels.shape[:2], dtype=bool)
        width, height = self.size(scale)
        x0, y0, x1, y1 = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
        if x0 < x1 and y0 < y1:
            window = Window(x0 / scale, y0 / scale, (x1 - x0) / scale, (y1 - y0) / scale)
            resampling = Resampling.nearest if self._has_palette else Resampling.bilinear
            values, present = self._read_values(window, (y1 - y0, x1 - x0), resampling)
            inside = slice(y0 - top, y1 - top), slice(x0 - left, x1 - left)
            pixels[inside], valid[inside] = self._to_rgb(values) * present[..., None], present
        return Patch(pixels, valid)

    @property
    def is_sequential(self) -> bool:
        """Whether a window can be had only by decoding all the rows above it."""
        return self._dataset.driver in ("PNG", "JPEG", "MEM")

    @property
    def is_stretched(self) -> bool:
        return not self._has_palette and self._dataset.dtypes[0] != "uint8"

    def copy_to(self, path: Path) -> None:
        """Write the same values as a GeoTIFF, from which any window is quick to read."""
        with replacing(path) as scratch:
            options = {"tiled": True, "compress": "zstd", "zstd_level": 1, "bigtiff": "if_safer"}
            rasterio.shutil.copy(self._dataset, scratch, driver="GTiff", **options)

    def _read_values(
        self, window: Window | None, shape: tuple[int, int], resampling: Resampling
    ) -> tuple[NDArray[Any], Mask]:
        """Stored values (height, width, bands), and where there are any."""
        part = {"indexes": self._bands, "window": window, "out_shape": (len(self._bands), *shape)}
        values = self._dataset.read(**part, resampling=resampling)
        if np.iscomplexobj(values):
            values = np.abs(values)
        present = np.isfinite(values).all(axis=0)
        if self._has_mask:
            present &= self._dataset.read_masks(**part).any(axis=0)
        return np.moveaxis(values, 0, -1), present

    def _to_rgb(self, values: NDArray[Any]) -> Pixels:
        if self._has_palette:
            return self._palette.take(values[..., 0], axis=0, mode="clip")
        if values.dtype == np.uint8:
            return values * np.uint8(255 // (2**self._bits - 1))
        black, white = self.stretch
        fraction = (np.nan_to_num(values).clip(black, white) - black) / (white - black)
        return (fraction * 255).round().astype(np.uint8)

    @cached_property
    def _palette(self) -> Pixels:
        colours = self._dataset.colormap(1)
        return np.array([colours[index][:3] for index in range(len(colours))], dtype=np.uint8)

    @cached_property
    def stretch(self) -> tuple[np.float64, np.float64]:
        """The values shown as black and white: one pair a scene, so that its tiles agree."""
        height, width = (min(side, _STRETCH_SAMPLE_SIDE) for side in self._dataset.shape)
        values, present = self._read_values(None, (height, width), Resampling.nearest)
        sample = values[present].astype(np.float64) if present.any() else np.zeros(1)
        black, white = np.percentile(sample, STRETCH_PERCENTILES)
        if white == black:  # a few objects on flat ground
            black, white = sample.min(), sample.max()
        return black, (white if white > black else black + 1)


@contextmanager
def open_raster(source: ImageSource, name: str = "array") -> Iterator[Raster]:
    """Open a file, or an array (height, width) or (height, width, bands), under `name`."""
    try:
        with rasterio.Env(**_GDAL_OPTIONS), _open_dataset(source) as dataset:
            yield Raster(dataset, name)
    except RasterioError as error:
        raise RarebirdError(
            f"Can't read the image {source if isinstance(source, Path) else name}: "
            f"{str(error.__cause__ or error).rstrip('. ')}. "
            "It may be cut off or damaged: copy or export it again."
        ) from error


def check_image(source: ImageSource, name: str) -> Scene:
    """Read the last pixel, so that a cut-off file fails now and not an hour later."""
    with open_raster(source, name) as raster:
        width, height = raster.size(1)
        raster.read(width - 1, height - 1, width, height)
        if raster.is_misplaced:
            log.warning("%s has coordinates that are not on Earth, so only pixels are used.", name)
        return raster.scene


def _open_dataset(source: ImageSource) -> Any:
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        if not isinstance(source, Path):
            return _in_memory(source)
        try:
            dataset = rasterio.open(source)
        except UnicodeEncodeError as error:
            raise RarebirdError(f"The name {str(source)!a} is not UTF-8. Rename it.") from error
        if dataset.driver != "JPEG" or dataset.crs:
            return dataset
        # People box a photo as viewers show it, but GDAL ignores EXIF orientation.
        try:
            with JpegImagePlugin.JpegImageFile(source) as photo:
                if photo.getexif().get(ExifTags.Base.Orientation, 1) in (0, 1):
                    return dataset
                dataset.close()
                shown: Image.Image = ImageOps.exif_transpose(photo)
                return _in_memory(np.asarray(shown.convert("RGB")))
        except (OSError, SyntaxError) as error:
            raise RasterioError(str(error)) from error


def _in_memory(array: NDArray[Any]) -> Any:
    if array.ndim not in (2, 3) or not array.size or np.atleast_3d(array).shape[2] > 4:
        raise RarebirdError(
            f"Can't use an array of shape {array.shape} as an image. "
            "Give (height, width), or (height, width, bands) with up to 4 bands."
        )
    bands = np.moveaxis(np.atleast_3d(array), -1, 0)
    if bands.dtype != np.uint8:
        bands = np.abs(bands) if np.iscomplexobj(bands) else bands.astype(np.float32)
    count, height, width = bands.shape
    dataset = rasterio.open(
        "", "w+", driver="MEM", width=width, height=height, count=count, dtype=bands.dtype
    )
    dataset.write(bands)
    return dataset


def _colour_bands(dataset: Any) -> list[int]:
    """The bands marked red, green and blue; or else the first three; or the first, as grey."""
    colours = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]
    if set(colours) <= set(dataset.colorinterp):
        return [dataset.colorinterp.index(colour) + 1 for colour in colours]
    if not dataset.count:
        raise RasterioError("it has no bands")
    return [1, 2, 3] if dataset.count >= 3 else [1]


def _has_grid(dataset: Any) -> bool:
    return bool(dataset.crs) and not dataset.transform.is_identity


def _location(dataset: Any) -> Location | None:
    if not _has_grid(dataset):
        return None
    location = Location(dataset.transform[:6], dataset.crs.to_wkt())
    return location if _is_on_earth(location, dataset.width, dataset.height) else None


@lru_cache(maxsize=4096)
def _is_on_earth(location: Location, width: int, height: int) -> bool:
    """A local survey grid, another planet, or metres labelled as degrees, is not."""
    try:
        return 0 < (Scene("", width, height, location).resolution or 0) < math.inf
    except ProjError:
        return False
