"""Looking for the image that a label file speaks of."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Self

from rarebird.core.address import Address, BandFiles, Url, as_path
from rarebird.core.errors import RarebirdError
from rarebird.io.folders import visible_entries, visible_files
from rarebird.io.rasters.finding import images_among, images_in, is_folder, is_image, without_suffix

LABEL_FOLDER = re.compile(r"label|annotation|ground.?truth", re.I)
_IMAGE_FOLDER = re.compile(r"(all|jpeg|png)?(images?|imgs?)([-_].*)?|positive image set", re.I)
_LEVELS_UP = 3


class Album:
    """The images in one place, by every name that labels may call them."""

    def __init__(self, images: Iterable[Address], mosaics: Iterable[Path] = ()) -> None:
        self.images, self._mosaics = list(images), list(mosaics)

    @classmethod
    def of_files(cls, files: Iterable[Path]) -> Self:
        files = list(filter(is_image, files))
        images = images_among(files)
        return cls(images, {file for file in files if file.suffix.lower() == ".vrt"} - set(images))

    def called(self, name: str) -> list[Address]:
        return self._by_name.get(name) or self._by_name.get(_loosely(name), [])

    @cached_property
    def _by_name(self) -> dict[str, list[Address]]:
        """Tools name the labels of `a.png` either `a.txt` or `a.png.txt`."""
        found = defaultdict(list)
        for image in (*self.images, *self._mosaics):
            bands = [file.name for _, file in image.bands] if isinstance(image, BandFiles) else []
            names = {form for name in (image.name, *bands) for form in (name, without_suffix(name))}
            for name in names | set(map(_loosely, names)):
                found[name].append(image)
        return dict(found)


class ImageFinder:
    """Looks in `given`; or else ever farther from each label file, and in `also`."""

    def __init__(self, given: Album | None = None, also: Path | None = None) -> None:
        self.given, self._also = given, also
        self._albums: dict[tuple[Path, bool], Album] = {}
        self._places: dict[tuple[Path, bool], list[tuple[Path, bool]]] = {}

    @classmethod
    def within(cls, images: Path | Url | None, also: Path | None = None) -> Self:
        if isinstance(images, Path) and is_folder(images):
            return cls(Album.of_files(visible_files(images)))
        return cls(Album(images_in(images).values())) if images else cls(also=also)

    def find(self, label_file: Path, references: Sequence[str]) -> Address | None:
        """Last of all by stem alone, since people label a PNG copy of their GeoTIFF."""
        for reference in dict.fromkeys([*references, *map(without_suffix, references)]):
            path = PurePosixPath(reference)
            for album in self.albums(label_file, widely=reference != without_suffix(reference)):
                if candidates := album.called(path.name):
                    return _nearest(label_file, path, candidates)
        return None

    def albums(self, label_file: Path, widely: bool) -> Iterator[Album]:
        """Nearest first. A bare stem is not looked for `widely`, where it could match a mask."""
        if self.given:
            yield self.given
            return
        key = label_file.parent, widely
        if key not in self._places:
            folders = [label_file.absolute().parent, *filter(None, [self._also])]
            self._places[key] = [each for folder in folders for each in _places(folder, widely)]
        for folder, in_depth in self._places[key]:
            yield self.album(folder, in_depth)

    def album(self, folder: Path, in_depth: bool = False) -> Album:
        if (folder, in_depth) not in self._albums:
            files: list[Path] = []
            with suppress(RarebirdError):  # a folder nearby may be somebody else's
                files = list(visible_files(folder)) if in_depth else visible_entries(folder)
            self._albums[folder, in_depth] = Album.of_files(files)
        return self._albums[folder, in_depth]


def _places(folder: Path, widely: bool) -> Iterator[tuple[Path, bool]]:
    """Folders, and whether to search them in depth."""
    yield folder, False
    inside = _subfolders(folder)
    yield from ((each, True) for each in inside if _IMAGE_FOLDER.fullmatch(each.name))
    above = [folder, *folder.parents][:_LEVELS_UP]
    tops = [each for each in above if LABEL_FOLDER.search(each.name)]
    for top in dict.fromkeys([folder, *tops]):
        for images in (f for f in _subfolders(top.parent) if _IMAGE_FOLDER.fullmatch(f.name)):
            mirror = images / folder.relative_to(top)  # labels/train and images/train
            yield mirror if mirror.is_dir() else images, widely and top in tops
    yield folder.parent, False
    if widely:
        beside = _subfolders(folder.parent) if folder in tops else []
        yield from ((each, False) for each in inside + beside)


def _subfolders(folder: Path) -> list[Path]:
    with suppress(RarebirdError, OSError):
        return [each for each in visible_entries(folder) if not is_image(each) and each.is_dir()]
    return []


def _nearest(label_file: Path, reference: PurePosixPath, candidates: list[Address]) -> Address:
    """Of namesakes, the image whose path ends as the reference does, or is like the file's."""
    if len(candidates) == 1:
        return candidates[0]
    words = {*label_file.absolute().parent.parts, *label_file.stem.split("_")}

    def likeness(image: Address) -> tuple[int, int]:
        folders = as_path(image).parent.parts
        pairs = zip(reversed(folders), reversed(reference.parent.parts), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs))), len(
            words & set(folders)
        )

    best, second, *_ = sorted(candidates, key=likeness, reverse=True)
    if likeness(best) == likeness(second):
        raise RarebirdError(
            f"{label_file} could belong to {best} or to {second}. Name the right one with "
            "--images, or move the other away."
        )
    return best


def _loosely(name: str) -> str:
    """What is left of a name after Windows, macOS or an upload has had it."""
    name = unicodedata.normalize("NFC", name).casefold().replace(" ", "_")
    return "~" + re.sub(r"[^-\w.]", "", name)
