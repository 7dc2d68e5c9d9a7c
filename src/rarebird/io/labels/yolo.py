"""YOLO: a class's index, then a box or a polygon in shares of the image, a file for each image."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import yaml
from pydantic import ConfigDict, TypeAdapter

from rarebird.core import limits
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label, Labels
from rarebird.io.markup import checked
from rarebird.io.sheet import Sheet, polygon, turned
from rarebird.io.text import head, numbered_lines, numbers, parse_rows, read_text

log = logging.getLogger(__name__)

NAMES_FILE = "data.yaml"
YAML_SUFFIXES = (".yaml", ".yml")

_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_NAMES = TypeAdapter(dict[int, str], config=ConfigDict(str_strip_whitespace=True))
_LEVELS_UP = 3  # from train/labels/, or labels/train/
_MOST_YAML_BYTES = 2**18


class Yolo:
    """The format, which finds each folder's class names once."""

    NAME = "YOLO"
    SUFFIXES = (".txt",)
    MARKS = (b"\n", b"\r")

    def __init__(self, names_file: Path | None = None) -> None:
        self._names_file = names_file
        self._names_in: dict[Path, dict[int, str] | None] = {}

    def recognises(self, file: Path) -> bool:
        return recognises(file)

    def read(self, file: Path) -> Iterator[Sheet]:
        if file.parent not in self._names_in:
            source = self._names_file or _nearest_names_file(file.absolute().parent)
            self._names_in[file.parent] = _names(source) if source else None
        parse = partial(_parse, self._names_in[file.parent])
        rows = list(parse_rows(file, numbered_lines(file), parse))
        yield Sheet(file, (file.stem,), rows, in_fractions=True)


def recognises(file: Path) -> bool:
    """By its first row, so that a stray one among DOTA's is reported."""
    with suppress(ValueError):
        return bool(_parse(None, head(file).lstrip().partition("\n")[0]))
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


def _parse(names: Mapping[int, str] | None, line: str) -> Label:
    fields = line.partition("#")[0].split()
    if len(fields) < 5:
        raise ValueError("expected a class's index, then a box or a polygon")
    index, *values = numbers(fields)
    if index < 0 or index % 1:
        raise ValueError(f"expected a class's index such as 0, not {fields[0][:40]!r}")
    if names is not None and index not in names:
        raise ValueError(f"the class {index:.0f} is not among the {len(names)} that have names")
    score = values.pop() if len(values) % 2 else 1.0
    is_box = len(values) == 4
    points = turned(values[0], values[1], values[2], values[3], 0) if is_box else polygon(values)
    if not (0 <= score <= 1 and all(-1 < fmean(points[axis::2]) < 2 for axis in (0, 1))):
        raise ValueError("expected shares of the image's width and height, from about 0 to 1")
    name = f"{index:.0f}" if names is None else names[int(index)]
    return Label(name, points, score=score, upright=is_box)


def _nearest_names_file(folder: Path) -> Path | None:
    for place in [folder, *folder.parents][:_LEVELS_UP]:
        yamls = [file for suffix in YAML_SUFFIXES for file in sorted(place.glob(f"[!.]*{suffix}"))]
        yamls = [file for file in yamls if file.name == NAMES_FILE or "names:" in head(file)]
        if len(yamls) > 1 and place / NAMES_FILE not in yamls:
            raise RarebirdError(f"{yamls[0]} and {yamls[1]} both name classes. Give one as LABELS.")
        for file in (place / NAMES_FILE, *yamls, *(place / name for name in _NAME_LISTS)):
            if file.is_file():
                return file
    log.warning("There is no %s for %s, so its classes are numbers.", NAMES_FILE, folder)
    return None


def _names(file: Path) -> dict[int, str]:
    if file.suffix.lower() not in YAML_SUFFIXES:
        return dict(enumerate(line for _, line in numbered_lines(file)))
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
    names = settings.get("names") if isinstance(settings, dict) else None
    return checked(
        dict(enumerate(names)) if isinstance(names, list) else names, _NAMES, f"{file}, names"
    )
