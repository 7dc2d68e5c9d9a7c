"""How much GDAL decodes at once, and how much of that it keeps."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from rasterio.env import get_gdal_config, set_gdal_config

from rarebird.core import limits

_LEAST_CACHE = 64 * 2**20  # GDAL's own default grows with the machine's memory

_lock = threading.Lock()
_sizes: list[int] = []
"""That which the program had set, and then that which each open image needs."""


@contextmanager
def cache_for(dataset: Any, rows: int) -> Iterator[None]:
    """A process has one cache for all its threads, and `rasterio.Env` does not put it back."""
    size = _cache_bytes(dataset, rows)
    with _lock:
        _sizes[:] = [*(_sizes or [get_gdal_config("GDAL_CACHEMAX")]), size]
        set_gdal_config("GDAL_CACHEMAX", max(_sizes[1:]))
    try:
        yield
    finally:
        with _lock:
            del _sizes[_sizes.index(size, 1)]
            set_gdal_config("GDAL_CACHEMAX", max(_sizes[1:]) if _sizes[1:] else _sizes.pop())


def pixel_bytes(dataset: Any) -> int:
    return sum(numpy_type(name).itemsize for name in dataset.dtypes)


def numpy_type(name: str) -> np.dtype[Any]:
    return np.dtype("complex64" if name == "complex_int16" else name)


def _cache_bytes(dataset: Any, rows: int) -> int:
    """Windows side by side share their strips, which must not be decoded again for each."""
    is_striped = dataset.block_shapes[0][1] == dataset.width
    strips = is_striped * dataset.width * min(rows, dataset.height) * pixel_bytes(dataset)
    return min(max(_LEAST_CACHE, strips * 5 // 4), limits.BLOCK_BYTES)
