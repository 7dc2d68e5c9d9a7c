"""Looking for the image that a label file speaks of."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from typing import Self

from rarebird.core.address import Address, BandFiles, Url, as_path
from rarebird.core.errors import RarebirdError
from rarebird.io.folders import visible_entries, visible_files
from rarebird.io.rasters.finding import images_among, images_in, is_folder, is_image, without_suffix

LABEL_FOLDER = re.compile(r"label|annotation|ground.?truth", re.I)
_IMAGE_FOLDER = re.compile(r"(all|jpeg|png)?(images?|imgs?)([-_].*)?|positive image set", re.I)
_UPLOAD_PREFIX = re.compile(r"(?<![^/])[0-9a-f]{8}(-|__)(?=[^/]+$)")  # Label Studio's
_LEVELS_UP, _FOLDERS_COMPARED = 4, 4


class ImageIndex:
    """The images in one place, by every name that labels may call them."""

    def __init__(self, images: Iterable[Address], mosaics: Iterable[Path] = ()) -> None:
        self.images, self._mosaics = list(images), list(mosaics)

    @classmethod
    def of_files(cls, files: Iterable[Path]) -> Self:
        files = list(filter(is_image, files))
        images = images_among(files)
        return cls(images, {file for file in files if file.suffix.lower() == ".vrt"} - set(images))

    def called(self, name: str, folders: Sequence[str]) -> tuple[int, list[Address]]:
        """How many of the last folders can agree, and the images of that name for which they do."""
        for form in (name, _loosely(name)):
            for depth in range(min(len(folders), _FOLDERS_COMPARED), -1, -1):
                if images := self._index.get((*folders[len(folders) - depth :], form)):
                    return depth, images
        return -1, []

    @cached_property
    def _index(self) -> dict[tuple[str, ...], list[Address]]:
        """Tools name the labels of `a.png` either `a.txt` or `a.png.txt`."""
        index = defaultdict(list)
        for image in (*self.images, *self._mosaics):
            bands = [file.name for _, file in image.bands] if isinstance(image, BandFiles) else []
            names = {form for name in (image.name, *bands) for form in (name, without_suffix(name))}
            folders = as_path(image).parts[:-1][-_FOLDERS_COMPARED:]
            for name in names | set(map(_loosely, names)):
                for start in range(len(folders) + 1):
                    index[(*folders[start:], name)].append(image)
        return dict(index)


class ImageFinder:
    """Looks in `given`; or else ever farther from each label file, and from the folder `also`."""

    def __init__(
        self, given: ImageIndex | None = None, also: Path | None = None, only: Address | None = None
    ) -> None:
        """`only` is an image that was named by itself, and so needs no like name."""
        self.given, self.only, self._also = given, only, also
        self.index = cache(_index)
        self._subfolders = cache(_subfolders)
        self._steps = cache(lambda folder, widely: list(self._plan(folder, widely)))

    @classmethod
    def within(cls, images: Path | Url | None, also: Path | None = None) -> Self:
        if isinstance(images, Path) and is_folder(images):
            return cls(ImageIndex.of_files(visible_files(images)))
        return (
            cls(ImageIndex(images_in(images).values()), only=images) if images else cls(also=also)
        )

    def find(self, label_file: Path, references: Sequence[str]) -> Address | None:
        """Last of all by stem alone, since people label a PNG copy of their GeoTIFF."""
        names = [*references, *(_UPLOAD_PREFIX.sub("", each) for each in references)]
        for name in dict.fromkeys([*names, *map(without_suffix, names)]):
            path, folder = PurePosixPath(name), label_file.absolute().parent
            if image := self._at_its_path(folder, path):
                return image
            best: tuple[int, list[Address]] = -1, []
            for indexes in self.steps(label_file, widely=name != without_suffix(name)):
                found = [
                    each.called(path.name, path.parts[:-1] or folder.parts) for each in indexes
                ]
                if (depth := max((depth for depth, _ in found), default=-1)) > best[0]:
                    best = depth, [image for d, images in found if d == depth for image in images]
                if best[0] >= (len(path.parts) > 1):  # a farther one may be in the named folder
                    break
            if best[1]:
                return _likeliest(label_file, list(dict.fromkeys(best[1])))
        return None

    def steps(self, label_file: Path, widely: bool) -> Iterator[list[ImageIndex]]:
        """Nearest first. A bare stem is not looked for `widely`, where it could match a mask."""
        if self.given:
            yield [self.given]
            return
        for folder in filter(None, [label_file.absolute().parent, self._also]):
            for places, in_depth in self._steps(folder, widely):
                yield [self.index(place, in_depth) for place in places]

    def _at_its_path(self, folder: Path, path: PurePosixPath) -> Address | None:
        if self.given or len(path.parts) < 2 or path.is_absolute():
            return None
        for base in (folder, folder.parent):
            file = Path(os.path.normpath(base / path))
            for image in self.index(file.parent, False).called(file.name, ())[1]:
                return image
        return None

    def _plan(self, folder: Path, widely: bool) -> Iterator[tuple[list[Path], bool]]:
        """Folders that are equally near, and whether to search them in depth."""
        yield [folder], False
        yield self._subfolders(folder, _IMAGE_FOLDER), True
        tops = [f for f in [folder, *folder.parents][:_LEVELS_UP] if LABEL_FOLDER.search(f.name)]
        for top in dict.fromkeys([folder, *tops]):
            beside = self._subfolders(top.parent, _IMAGE_FOLDER)
            mirrors = [each / folder.relative_to(top) for each in beside]  # images/val, labels/val
            yield list(filter(Path.is_dir, mirrors)) or beside, top in tops
        yield [folder.parent], False
        if widely:
            yield self._subfolders(folder, None), False
            yield (
                self._subfolders(folder.parent, None) if folder.name == "annotations" else [],
                False,
            )  # COCO's


def _index(folder: Path, in_depth: bool) -> ImageIndex:
    with suppress(RarebirdError):  # a folder nearby may be somebody else's
        return ImageIndex.of_files(visible_files(folder) if in_depth else visible_entries(folder))
    return ImageIndex([])


def _subfolders(folder: Path, pattern: re.Pattern[str] | None) -> list[Path]:
    with suppress(RarebirdError, OSError):
        named = (f for f in visible_entries(folder) if not pattern or pattern.fullmatch(f.name))
        return [each for each in named if not is_image(each) and each.is_dir()]
    return []


def _likeliest(label_file: Path, namesakes: list[Address]) -> Address:
    """The one whose folders have most of the label file's words, such as `val`, and few others."""
    if len(namesakes) == 1:
        return namesakes[0]
    top = os.path.commonpath([as_path(image).parent for image in namesakes])
    words = _words(Path(os.path.relpath(label_file, top)))
    theirs = {image: _words(as_path(image).parent.relative_to(top)) for image in namesakes}
    likeness = {image: (len(each & words), -len(each - words)) for image, each in theirs.items()}
    best, second, *_ = sorted(namesakes, key=lambda image: likeness[image], reverse=True)
    if likeness[best] == likeness[second]:
        raise RarebirdError(
            f"{label_file} could belong to {best} or to {second}. Name the right one with "
            "--images, or move the other away."
        )
    return best


def _words(path: Path) -> set[str]:
    return {*path.parts, *re.findall(r"[^\W_]+", str(path).casefold())}


def _loosely(name: str) -> str:
    """What is left of a name after Windows, macOS or an upload has had it."""
    name = unicodedata.normalize("NFC", name).casefold().replace(" ", "_")
    return "~" + re.sub(r"[^-\w.]", "", name)
