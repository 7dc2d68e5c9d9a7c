"""Which image a label file speaks of."""

from collections import defaultdict
from os.path import commonpath
from pathlib import Path

from rarebird.core.errors import RarebirdError
from rarebird.io.images import IMAGE_SUFFIXES, images_in, without_suffix

_IMAGE_FOLDERS = ("images", "positive image set", "AllImages")  # DOTA's, NWPU's, HRSC's


def pair_with_images(
    label_files: list[Path], root: Path, images: Path | None
) -> dict[Path, tuple[str, Path | None]]:
    """For each label file under `root`, a name for its image, and the image's file if found.

    An image has the stem of its label file. It is looked for in `images`, or else beside the label
    file or its folder, and in an `images` folder next to either.
    """
    if images and images.is_file() and len(label_files) == 1:
        return {label_files[0]: (images.name, images)}
    given = _by_stem(list(images_in(images).values())) if images else None
    nearby: dict[Path, dict[str, list[Path]]] = {}
    found: dict[Path, Path | None] = {}
    for file in label_files:
        if given is None and file.parent not in nearby:
            nearby[file.parent] = _images_near(file.absolute().parent)
        candidates = (nearby[file.parent] if given is None else given).get(file.stem, [])
        found[file] = _nearest(file, candidates)

    names = {file: image.name if image else file.stem for file, image in found.items()}
    if len({without_suffix(name) for name in names.values()}) < len(names):
        names = _names_with_folders(found, root)
    return {file: (names[file], found[file]) for file in label_files}


def _images_near(folder: Path) -> dict[str, list[Path]]:
    places = [parent / name for parent in (folder.parent, folder) for name in _IMAGE_FOLDERS]
    found: dict[str, list[Path]] = {}
    # Later places are nearer, and win.
    for place in filter(Path.is_dir, [folder.parent, *places, folder]):
        files = sorted(file for file in place.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES)
        found |= _by_stem(files)
    return found


def _by_stem(images: list[Path]) -> dict[str, list[Path]]:
    """Tools name the labels of `a.png` either `a.txt` or `a.png.txt`."""
    found = defaultdict(list)
    for image in images:
        found[image.stem].append(image)
        found[image.name].append(image)
    return dict(found)


def _nearest(label_file: Path, candidates: list[Path]) -> Path | None:
    """Of images with one stem, the one that shares most folder names with the label file."""
    folders = set(label_file.absolute().parent.parts)
    shared = [len(folders & set(image.absolute().parent.parts)) for image in candidates]
    best = [image for image, count in zip(candidates, shared, strict=True) if count == max(shared)]
    if len(best) > 1:
        raise RarebirdError(
            f"{label_file} could belong to {best[0]} or to {best[1]}. Name the right one with "
            "--images, or move the other away."
        )
    return best[0] if best else None


def _names_with_folders(found: dict[Path, Path | None], root: Path) -> dict[Path, str]:
    """Names for sets such as `train/` and `val/`, whose images have equal stems."""
    owners: dict[Path, Path] = {}
    for file, image in found.items():
        if image and owners.setdefault(image, file) != file:
            raise RarebirdError(
                f"{owners[image]} and {file} both label {image}. "
                "Give the folder of the labels that you mean."
            )
    top = commonpath([root.absolute(), *(image.absolute() for image in owners)])
    return {
        file: (image or file.with_suffix("")).absolute().relative_to(top).as_posix()
        for file, image in found.items()
    }
