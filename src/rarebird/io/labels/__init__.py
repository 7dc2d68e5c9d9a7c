"""Reading labels. To add a format, write a module like `nwpu.py` and list it in `_formats`."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from rarebird.core.address import Address, Url, as_path
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label, Labels
from rarebird.io.folders import visible_entries, visible_files
from rarebird.io.labels import coco, cvat, dota, hrsc, label_studio, labelme, nwpu, voc
from rarebird.io.labels.archive import unpacked
from rarebird.io.labels.choosing import read_best
from rarebird.io.labels.map_layer import MapLayers
from rarebird.io.labels.nearby import ImageFinder, ImageIndex
from rarebird.io.labels.pairing import join_sheets
from rarebird.io.labels.recognising import sort_by_format
from rarebird.io.labels.yolo import YAML_SUFFIXES, Yolo, label_files
from rarebird.io.layers import table, task1
from rarebird.io.layers.columns import REVIEW_ENDING
from rarebird.io.layers.features import read_features
from rarebird.io.sheet import Format, Sheet
from rarebird.io.text import check_box_count

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class LabelSet:
    labels: Labels
    format: str
    files: tuple[Path, ...]
    unlabelled: tuple[Address, ...]
    """Images beside the labelled ones, or in `images`, that the labels do not speak of."""

    @property
    def empty(self) -> list[str]:
        """The images that are labelled as holding nothing."""
        return [name for name, rows in self.labels.rows_by_image().items() if not len(rows)]


def read_labels(path: Path, images: Path | Url | None = None, *, in_depth: bool = True) -> Labels:
    return read_label_set(path, images, in_depth=in_depth).labels


def read_label_set(
    path: Path,
    images: Path | Url | None = None,
    layer: str | None = None,
    class_field: str | None = None,
    *,
    in_depth: bool = True,
    prefer_detections: bool = False,
) -> LabelSet:
    """Read a label file, a folder or a zip, and find the images beside it or in `images`."""
    if not path.exists():
        raise RarebirdError(f"There are no labels at {path}. Check the path.")
    is_zip = path.suffix.lower() == ".zip" and path.is_file()
    finder = ImageFinder.within(images, also=path.absolute().parent if is_zip else None)
    with unpacked(path) if is_zip else nullcontext(path) as root:
        folder = root if root.is_dir() else None
        layers = MapLayers(
            finder, layer, class_field, folder=folder, as_detections=prefer_detections
        )
        found = _read(root, finder, layers, in_depth)
    if (layer or class_field) and found.format != layers.NAME:
        raise RarebirdError(f"--layer and --class-field are for map layers, not {found.format}.")
    return found


def read_detections(path: Path, images: Mapping[str, Address | None] = {}) -> Labels:
    """What `detect` wrote, under its names. Shapes that lie in `images` may have been edited."""
    if not path.exists():
        raise RarebirdError(f"There are no detections at {path}. Check the path.")
    layers = MapLayers(ImageFinder(ImageIndex(filter(None, images.values()))), as_detections=True)
    formats: tuple[Format, ...] = (table, layers, task1)
    kind = next((each for each in formats if path.suffix.lower() in each.SUFFIXES), None)
    files = [path]
    if path.is_dir():
        kind, files = task1, [file for file in visible_entries(path) if task1.recognises(file)]
    if not (kind and files) or (kind is task1 and not task1.recognises(files[0])):
        raise RarebirdError(
            f"Can't read detections from {path}. Give a .gpkg, .geojson or .csv file, or a folder "
            f"of {task1.PREFIX}*.txt files, as `rarebird detect` writes them."
        )
    check_box_count(files, kind.MARKS, path)
    rows_of: dict[str, list[Label]] = {}
    for sheet in (sheet for file in files for sheet in kind.read(file)):
        rows_of.setdefault(sheet.references[0], []).extend(sheet.rows)
    return Labels.from_rows(rows_of)


def _read(path: Path, finder: ImageFinder, layers: MapLayers, in_depth: bool) -> LabelSet:
    root, files, formats = path, [path], _formats(layers)
    if path.suffix.lower() in YAML_SUFFIXES:
        root, formats = path.parent, (Yolo(path),)
        files = label_files(path)
    elif root.is_dir():
        files = list(visible_files(root)) if in_depth else visible_entries(root)
        files = _without_reviewed(files)
    chosen, sheets = read_best(root, sort_by_format(root, files, formats))

    if chosen is not layers:
        _check_none_reviewed(files, chosen.NAME)
    if skipped := sum(sheet.skipped for sheet in sheets):
        log.warning("Left out %d points, lines or masks, which have no box.", skipped)
    if chosen is layers and finder.given:  # a layer speaks of all the ground that it is given
        blank = Sheet(path, (), [], is_partial=True)
        sheets += [blank._replace(references=(i.name,), image=i) for i in finder.given.images]
    labels = join_sheets(sheets, finder)
    is_for_one = root.is_file() and len(labels.images) == 1
    unlabelled = () if is_for_one else _unlabelled(labels, finder)
    return LabelSet(labels, chosen.NAME, tuple(dict.fromkeys(s.file for s in sheets)), unlabelled)


def _without_reviewed(files: list[Path]) -> list[Path]:
    """A file gives way to its corrected copy, or the boxes that were deleted would come back."""
    copies = [file for file in files if file.name.endswith(REVIEW_ENDING)]
    sources = {file.with_name(file.name.removesuffix(REVIEW_ENDING)) for file in copies}
    for file in sources.intersection(files):
        log.info("Passed over %s, for its copy that ends in %s.", file, REVIEW_ENDING)
    return [file for file in files if file not in sources]


def _check_none_reviewed(files: list[Path], other: str) -> None:
    for file in files:
        if file.name.endswith(REVIEW_ENDING) and len(read_features(file)):
            raise RarebirdError(
                f"{file} holds labels from `rarebird review`, beside {other} labels. Give that "
                "file to use them, or move it away to use the others."
            )


def _formats(layers: MapLayers) -> tuple[Format, ...]:
    """Of two sets in a folder that are equally good, the first is used."""
    return task1, dota, hrsc, voc, cvat, labelme, label_studio, coco, Yolo(), nwpu, layers, table


def _unlabelled(labels: Labels, finder: ImageFinder) -> tuple[Address, ...]:
    known = {as_path(image) for image in labels.images.values() if image}
    folders = sorted({path.parent for path in known})
    indexes = [finder.given] if finder.given else [finder.index(each, False) for each in folders]
    return tuple(
        image for index in indexes for image in index.images if as_path(image) not in known
    )
