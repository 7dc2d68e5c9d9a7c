"""YOLO: a class's index, then a box or a polygon in shares of the image, a file for each image."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from statistics import fmean

import numpy as np
import yaml
from pydantic import TypeAdapter

from rarebird.core import limits
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label, Labels
from rarebird.io.folders import visible_files
from rarebird.io.markup import Record, checked
from rarebird.io.rasters.finding import without_suffix
from rarebird.io.sheet import Sheet, class_name, forward_slashes, polygon, turned
from rarebird.io.text import head, numbered_lines, numbers, parse_rows, read_text

log = logging.getLogger(__name__)

NAMES_FILE = "data.yaml"
YAML_SUFFIXES = (".yaml", ".yml")

_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_LEVELS_UP = 5  # from labels/train/harbour/, and more
_MOST_YAML_BYTES = 2**18
_MOST_SHARE = 3  # a corner may be past the border


class _Settings(Record):
    names: dict[int, str] | None = None
    kpt_shape: list[str] = []
    path: str = ""
    train: str | list[str] = []
    val: str | list[str] = []
    test: str | list[str] = []

    @property
    def splits(self) -> list[str]:
        lists = ([e] if isinstance(e, str) else e for e in (self.train, self.val, self.test))
        return [entry for entries in lists for entry in entries if entry]


_SETTINGS = TypeAdapter(_Settings)


class Yolo:
    """The format, which finds each folder's class names once."""

    NAME = "YOLO"
    SUFFIXES = (".txt",)
    MARKS = (b"\n", b"\r")

    def __init__(self, names_file: Path | None = None) -> None:
        self._names_file_of = cache(lambda folder: names_file or _nearest_names(folder))
        self._settings_in = cache(_settings)

    def recognises(self, file: Path) -> bool:
        return recognises(file)

    def read(self, file: Path) -> Iterator[Sheet]:
        names_file = self._names_file_of(file.absolute().parent)
        parse = partial(_parse, self._settings_in(names_file), names_file)
        rows = list(parse_rows(file, numbered_lines(file), parse))
        is_detected = any(row.score < 1 for row in rows)
        yield Sheet(file, (file.stem,), rows, in_fractions=True, is_detected=is_detected)


def label_files(file: Path) -> list[Path]:
    """Those of the splits that a YAML file lists; if none is there, all in its own folder."""
    settings = _settings(file)
    # Roboflow writes `../train/images` for a folder that lies beside the file.
    splits = [*settings.splits, *(each.removeprefix("../") for each in settings.splits)]
    root = next(filter(Path.is_dir, [file.parent / settings.path, file.parent]))
    found = {label for split in splits for label in _labels_of(root, split)}
    return sorted(found or visible_files(root))


def recognises(file: Path) -> bool:
    """By its first row, so that a stray one among DOTA's is reported."""
    row = head(file).lstrip().partition("\n")[0].partition("#")[0].split()
    with suppress(ValueError):
        _parse(_Settings(), None, " ".join(row[:5]))
        return max(numbers(row[1:9])) <= _MOST_SHARE
    return False


def to_text(labels: Labels, classes: Sequence[str], size: tuple[int, int]) -> str:
    """The file of one image: oriented boxes, unless the labels hold only upright ones."""
    shares, index_of = labels.corners / size, {name: n for n, name in enumerate(classes)}
    values = shares.reshape(-1, 8)
    if labels.upright:
        low, high = shares.min(axis=1), shares.max(axis=1)
        values = np.concatenate([(low + high) / 2, high - low], axis=1)
    return "".join(
        f"{index_of[name]} {' '.join(f'{value:.8f}' for value in row)}\n"
        for name, row in zip(labels.class_names, values.tolist(), strict=True)
    )


def names_text(classes: Sequence[str]) -> str:
    return yaml.safe_dump({"names": dict(enumerate(classes))}, allow_unicode=True)


def _labels_of(root: Path, split: str) -> Iterable[Path]:
    """A split is a folder of images, or a file that lists them."""
    if (listing := root / split).is_file():
        images = (line for _, line in numbered_lines(listing))
        files = (listing.parent / f"{without_suffix(_in_labels(image))}.txt" for image in images)
        return (file.resolve() for file in files if file.is_file())
    folder = root / _in_labels(split)
    return visible_files(folder.resolve()) if folder.is_dir() else ()


def _in_labels(path: str) -> str:
    """Only the last folder `images` has its twin in `labels`."""
    return re.sub(r"^(.*/)?images(?=/|$)", r"\1labels", forward_slashes(path))


def _parse(settings: _Settings, names_file: Path | None, line: str) -> Label:
    names, fields = settings.names, line.partition("#")[0].split()
    if settings.kpt_shape:  # in a set of poses, key points follow the box
        fields = fields[:5]
    if len(fields) < 5:
        raise ValueError("expected a class's index, then a box or a polygon")
    index, *values = numbers(fields)
    if index < 0 or index % 1:
        raise ValueError(f"expected a class's index such as 0, not {fields[0][:40]!r}")
    if names is not None and not names.get(int(index)):
        raise ValueError(f"the class {index:.0f} has no name in {names_file}")
    score = values.pop() if len(values) % 2 else 1.0
    is_box = len(values) == 4
    points = turned(values[0], values[1], values[2], values[3], 0) if is_box else polygon(values)
    if not (0 <= score <= 1 and all(-1 < fmean(points[axis::2]) < 2 for axis in (0, 1))):
        raise ValueError("expected shares of the image's width and height, from about 0 to 1")
    name = f"{index:.0f}" if names is None else class_name(names[int(index)])
    return Label(name, points, score=score, upright=is_box)


def _nearest_names(folder: Path) -> Path | None:
    for place in [folder, *folder.parents][:_LEVELS_UP]:
        yamls = [file for suffix in YAML_SUFFIXES for file in sorted(place.glob(f"[!.]*{suffix}"))]
        yamls = [file for file in yamls if file.is_file() and "\nnames:" in f"\n{head(file)}"]
        if len(yamls) > 1 and place / NAMES_FILE not in yamls:
            raise RarebirdError(f"{yamls[0]} and {yamls[1]} both name classes. Give one as LABELS.")
        for file in (place / NAMES_FILE, *yamls, *(place / name for name in _NAME_LISTS)):
            if file.is_file():
                return file
    log.warning("There is no %s for %s, so its classes are numbers.", NAMES_FILE, folder)
    return None


def _settings(file: Path | None) -> _Settings:
    if file is None:
        return _Settings()
    if file.suffix.lower() not in YAML_SUFFIXES:
        return _Settings(names=dict(enumerate(line for _, line in numbered_lines(file))))
    limits.refuse_past(_MOST_YAML_BYTES, file.stat().st_size, "bytes", file, "Keep only its names.")
    text, depth = read_text(file), 0
    try:
        for event in yaml.parse(text):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            limits.refuse_past(limits.NESTING, depth, "nested values", file, "Keep only its names.")
        settings = yaml.load(text, yaml.BaseLoader)  # under which `no` and `007` stay text
    except yaml.YAMLError as error:
        raise RarebirdError(f"{file} is not YAML: {' '.join(str(error).split())}") from error
    if isinstance(settings, dict) and isinstance(settings.get("names"), list):
        settings["names"] = dict(enumerate(settings["names"]))
    return checked(settings, _SETTINGS, file)
