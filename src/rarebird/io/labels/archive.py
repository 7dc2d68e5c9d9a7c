"""A zip of labels, as CVAT and Roboflow export them."""

import atexit
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from rarebird.core import limits
from rarebird.core.errors import RarebirdError


@contextmanager
def unpacked(archive: Path) -> Iterator[Path]:
    """A folder of its files. Errors name them by their place in the zip."""
    folder = _unpack(archive)
    try:
        yield folder
    except RarebirdError as error:
        raise RarebirdError(str(error).replace(str(folder), str(archive))) from error


def _unpack(archive: Path) -> Path:
    """The folder lasts as long as the process, because images may be among its files."""
    try:
        with zipfile.ZipFile(archive) as opened:
            size = sum(each.file_size for each in opened.infolist())
            limits.refuse_past(
                limits.FILE_BYTES, size, "unpacked bytes", archive, "Unzip it first."
            )
            scratch = Path(mkdtemp(prefix="rarebird-"))
            atexit.register(shutil.rmtree, scratch, ignore_errors=True)
            folder = scratch / archive.stem
            folder.mkdir()
            opened.extractall(folder)
    except (OSError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise RarebirdError(f"Can't unzip {archive}: {error}. Download it again.") from error
    return folder
