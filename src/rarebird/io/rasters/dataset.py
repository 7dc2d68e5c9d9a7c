"""From an address or an array to an open GDAL dataset."""

import hashlib
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, JpegImagePlugin
from rasterio._err import CPLE_BaseError
from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning, RasterioError

from rarebird.core import limits
from rarebird.core.address import Address, BandFiles, Url, without_secrets
from rarebird.core.errors import RarebirdError
from rarebird.io.rasters.band_stack import stack_of
from rarebird.io.rasters.blocks import cache_for, pixel_bytes

Source = Address | NDArray[Any]

_MOST_ARRAY_BANDS = 16
_OPTIONS = {
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,  # or a damaged JPEG reads as grey
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # that shortcut does not notice a cut-off PNG
    "GDAL_HTTP_CONNECTTIMEOUT": 30,
    "GDAL_HTTP_LOW_SPEED_TIME": 60,
    "GDAL_HTTP_LOW_SPEED_LIMIT": 1,
    "GDAL_HTTP_MAX_RETRY": 4,
    "GDAL_HTTP_RETRY_DELAY": 1,
}
_REMOTE_OPTIONS = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}  # spares a request for each sidecar


@contextmanager
def open_dataset(source: Source, rows: int = 2048) -> Iterator[Any]:
    """`rows` is the most that one window will span. Faults while it is open name the image."""
    where = "the array" if isinstance(source, np.ndarray) else str(source)
    options = _OPTIONS | (_REMOTE_OPTIONS if isinstance(source, Url) else {})
    # It says that an alpha band goes unheeded, but `Rendering` reads that itself.
    warnings.filterwarnings("ignore", category=NodataShadowWarning, module=r"rarebird\.")
    try:
        with rasterio.Env(**options), _open(source) as dataset:
            _check_usable(dataset, where)
            with cache_for(dataset, rows) if rows else nullcontext():
                yield dataset
    except (RasterioError, CPLE_BaseError) as error:  # rasterio lets some of GDAL's own through
        cause = str(error.__cause__ or error).rstrip(". ")
        remedy = "It may be cut off or damaged: copy or export it again."
        if isinstance(source, Url):
            cause, remedy = without_secrets(cause), "Check the link, and your access to it."
        raise RarebirdError(f"Can't read the image {where}: {cause}. {remedy}") from error


def files_of(source: Source, dataset: Any) -> list[Path]:
    """The local files that hold its pixels."""
    named = [source] if isinstance(source, Path) else []
    listed = [Path(file) for file in dataset.files if not file.startswith("<")]
    for mosaic in [file for file in listed[1:] if file.suffix.lower() == ".vrt" and file.is_file()]:
        with open_dataset(mosaic) as inner:
            listed += files_of(mosaic, inner)
    # A GIS writes statistics into sidecars whenever it shows an image.
    return [file for file in (*named, *listed) if file.suffix != ".xml" and file.is_file()]


def fingerprint(source: Source, dataset: Any, files: list[Path]) -> str:
    """Changes if the image does."""
    about = dataset.shape, dataset.nodatavals, dataset.scales, dataset.offsets
    total = hashlib.sha256(repr(about).encode())
    if isinstance(source, np.ndarray):
        total.update(np.ascontiguousarray(source).data)
    elif isinstance(source, Url):
        total.update(dataset.read(1, out_shape=(4, 4)).tobytes() + str(source).encode())
    for file in files:
        total.update(repr((file.resolve(), file.stat().st_size, file.stat().st_mtime_ns)).encode())
    return total.hexdigest()


def turn_of_photo(file: Path) -> int:
    """The EXIF orientation by which viewers turn a JPEG; 1 for none."""
    try:
        with JpegImagePlugin.JpegImageFile(file) as photo:
            turn = photo.getexif().get(ExifTags.Base.Orientation)
    except OSError, SyntaxError:
        return 1
    return int(turn) if turn and turn in range(1, 9) else 1


def _open(source: Source) -> Any:
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        if isinstance(source, np.ndarray):
            return _in_memory(source)
        try:
            dataset = rasterio.open(_gdal_name(source))
        except UnicodeEncodeError as error:
            raise RarebirdError(f"The name {str(source)!a} is not UTF-8. Rename it.") from error
        # People box a photo as viewers show it, but GDAL ignores EXIF orientation.
        if not isinstance(source, Path) or dataset.driver != "JPEG" or dataset.crs:
            return dataset
        if turn_of_photo(source) == 1:
            return dataset
        with dataset:
            _check_block(dataset.width * dataset.height * 4, str(source))
        try:
            with JpegImagePlugin.JpegImageFile(source) as photo:
                shown: Image.Image = ImageOps.exif_transpose(photo)
                return _in_memory(np.asarray(shown.convert("RGB")))
        except OSError as error:
            raise RasterioError(str(error)) from error


def _gdal_name(address: Address) -> str | Path:
    if isinstance(address, BandFiles):
        return stack_of(address)
    if isinstance(address, Url):
        scheme, _, rest = address.text.partition("://")
        return f"/vsis3/{rest}" if scheme.lower() == "s3" else f"/vsicurl/{address.text}"
    if address.suffix.lower() != ".zip":
        return address.absolute()  # or `zip:a.tif` would be taken for a link
    try:
        with zipfile.ZipFile(address) as archive:
            manifests = [name for name in archive.namelist() if name.endswith("/manifest.safe")]
    except (OSError, zipfile.BadZipFile) as error:
        raise RasterioError(str(error)) from error
    if len(manifests) != 1 or Path(manifests[0]).parent.name.startswith("S2"):
        raise RarebirdError(f"{address} is not one Sentinel-1 product. Unzip it.")
    return f"/vsizip/{address.absolute()}/{manifests[0]}"


def _in_memory(array: NDArray[Any]) -> Any:
    depth = array.shape[2] if array.ndim == 3 else 1
    if array.ndim not in (2, 3) or not array.size or depth > _MOST_ARRAY_BANDS:
        raise RarebirdError(
            f"Can't use an array of shape {array.shape} as an image. Give (height, width), or "
            f"(height, width, bands) with up to {_MOST_ARRAY_BANDS} bands."
        )
    bands = np.moveaxis(np.atleast_3d(array), -1, 0)
    if bands.dtype != np.uint8:
        bands = bands.astype(np.complex64 if np.iscomplexobj(bands) else np.float32)
    count, height, width = bands.shape
    dataset = rasterio.open(
        "", "w+", driver="MEM", width=width, height=height, count=count, dtype=bands.dtype
    )
    dataset.write(bands)
    return dataset


def _check_usable(dataset: Any, where: str) -> None:
    if not dataset.count:
        raise RasterioError("it has no bands")
    remedy = "Cut it into smaller images."
    limits.refuse_past(limits.IMAGE_SIDE, max(dataset.shape), "pixels a side", where, remedy)
    if dataset.driver != "MEM":
        _check_block(np.prod(dataset.block_shapes[0]) * pixel_bytes(dataset), where)
    # GDAL would silently give the first swath alone, whose bursts show some ground twice.
    if dataset.driver == "SAFE" and dataset.tags().get("PRODUCT_TYPE") == "SLC":
        raise RarebirdError(
            f"{where} is an SLC product, which is not one image. Give the GRD product, or one "
            "file from its `measurement` folder."
        )


def _check_block(size: int, where: str) -> None:
    remedy = "Save it as a tiled GeoTIFF."
    limits.refuse_past(limits.BLOCK_BYTES, size, "bytes in one block", where, remedy)
