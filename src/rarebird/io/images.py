"""Finding image files, and naming them."""

from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from rarebird.core.errors import RarebirdError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")


def visible_files(folder: Path) -> Iterator[Path]:
    """A folder's files, in depth and in order, less hidden ones such as macOS's `._` twins."""
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise RarebirdError(f"Can't list the folder {folder}: {error.strerror}.") from error
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if not entry.is_dir():
            yield entry
        elif not folder.resolve().is_relative_to(entry.resolve()):  # a link back up would loop
            yield from visible_files(entry)


def images_in(path: Path) -> dict[str, Path]:
    """A file under its name, or a folder's images under their paths within it."""
    if not path.exists():
        raise RarebirdError(f"There is no image or folder at {path}. Check the path.")
    if not path.is_dir():
        return {path.name: path}
    return {
        file.relative_to(path).as_posix(): file
        for file in visible_files(path)
        if file.suffix.lower() in IMAGE_SUFFIXES
    }


def find_images(paths: Iterable[Path]) -> dict[str, Path]:
    """The images in several files and folders, each under a name of its own."""
    found: dict[str, Path] = {}
    seen: set[Path] = set()
    for path in paths:
        images = images_in(path)
        if not images:
            raise RarebirdError(f"No image in {path}. Looked for {', '.join(IMAGE_SUFFIXES)}.")
        for name, file in images.items():
            if file.resolve() in seen:
                continue
            if name in found:
                raise RarebirdError(
                    f"{found[name]} and {file} would both be reported as {name!r}. "
                    "Give a folder that holds both, or rename one."
                )
            found[name] = file
            seen.add(file.resolve())
    return found


def without_suffix(image_name: str) -> str:
    """`port.v2.TIF` to `port.v2`, and `port.v2` to itself: the name that label files go by."""
    suffix = PurePosixPath(image_name).suffix
    return image_name.removesuffix(suffix) if suffix.lower() in IMAGE_SUFFIXES else image_name
