"""Writing that fails early, and never leaves half a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from rarebird.core.errors import RarebirdError


def check_writable(path: Path, *, folder: bool = False) -> None:
    """Fail now if a file, or a folder of files, can't be written at `path` later."""
    with _explained(path):
        if path.exists() and path.is_dir() != folder:
            is_now, wanted = ("file", "folder") if folder else ("folder", "file")
            raise RarebirdError(f"Can't write a {wanted} at {path}: it is a {is_now}. Change -o.")
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError("it is read-only")
        target = path.resolve()
        nearest = next(filter(Path.exists, [target, *target.parents][0 if folder else 1 :]))
        _scratch_in(nearest).cleanup()


@contextmanager
def staging(folder: Path, last: str = "") -> Iterator[Path]:
    """Yield a scratch folder. If all goes well, its files then replace those in `folder`.

    Each is moved in one step, and the one named `last` after all the others.
    """
    with _explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with _scratch_in(folder) as scratch:
            yield Path(scratch)
            files = sorted(Path(scratch).iterdir(), key=lambda file: file.name == last)
            for file in files:
                with file.open("rb+") as written:
                    os.fsync(written.fileno())
            for file in files:
                file.replace(folder / file.name)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file. If all goes well, it then replaces `path`."""
    target = path.resolve()
    with staging(target.parent) as scratch:
        yield scratch / target.name


def _scratch_in(folder: Path) -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix=".rarebird-", dir=folder)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RarebirdError(
            f"Can't write to {path}: {error.strerror or error}. Choose another place with -o."
        ) from error
