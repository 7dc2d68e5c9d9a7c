"""Writing labels in another format."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path

from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Labels
from rarebird.core.scene import Scene
from rarebird.io.folders import visible_files
from rarebird.io.labels import LabelSet, coco, dota, yolo
from rarebird.io.layers import vector
from rarebird.io.layers.columns import BOX_COLUMNS, OPTIONAL_COLUMNS, SURENESS_COLUMNS, Layer
from rarebird.io.layers.earlier import check_columns
from rarebird.io.output import check_writable, staging, write_text
from rarebird.io.rasters.finding import without_suffix
from rarebird.io.rasters.raster import read_scene
from rarebird.io.text import read_text

log = logging.getLogger(__name__)

_SUFFIXES = {"coco": (".json",), "geojson": (".geojson", ".json"), "gpkg": (".gpkg",)}
_OWN_LINE = re.compile(r"(-?\d+\.\d\d ){8}.+ [01]|\d+( -?\d+\.\d{8})+|names:|  \d+: .+")


def write_labels(source: LabelSet, output: Path, to: str) -> None:
    labels = source.labels
    check_writable(output, folder=to not in _SUFFIXES)
    if to in _SUFFIXES and output.suffix.lower() not in _SUFFIXES[to]:
        raise RarebirdError(f"--to {to} writes one file. End -o in {_SUFFIXES[to][0]}.")
    if to in _SUFFIXES:
        _check_apart(source, [output])
    if to == "geojson":
        check_columns(output, BOX_COLUMNS, (*SURENESS_COLUMNS, *OPTIONAL_COLUMNS))

    if to == "dota":
        _write_folder(source, output, {n: dota.to_text(each) for n, each in _each(labels).items()})
    elif to == "yolo":
        if labels.difficult.any():
            log.warning(
                "YOLO has no mark for difficult boxes, so %d lose it.", labels.difficult.sum()
            )
        sizes, classes = _sizes(labels, set(labels.image_names)), labels.classes
        texts = {
            n: yolo.to_text(e, classes, sizes[n]) if len(e) else ""
            for n, e in _each(labels).items()
        }
        _write_folder(source, output, texts, {yolo.NAMES_FILE: yolo.names_text(classes)})
    elif to == "coco":
        write_text(output, coco.to_text(labels, _sizes(labels, set(labels.images))))
    else:
        scenes = {name: _scene(labels, name) for name in dict.fromkeys(labels.image_names)}
        write = vector.write_geopackage if to == "gpkg" else vector.write_geojson
        write(Layer.of_labels(labels, scenes), output)


def _each(labels: Labels) -> dict[str, Labels]:
    return {name: labels[rows] for name, rows in labels.rows_by_image().items()}


def _scene(labels: Labels, name: str) -> Scene:
    if not (image := labels.images[name]):
        raise RarebirdError(
            f"That format needs the size or the place of {name!r}, which was not found. "
            "Give the images with --images."
        )
    scene = read_scene(image, name)
    if problem := labels.size_mismatch(scene):
        log.warning("%s", problem)
    return scene


def _sizes(labels: Labels, names: set[str]) -> dict[str, tuple[int, int]]:
    sizes = {name: size for name, size in labels.sizes.items() if not labels.images[name]}
    scenes = (_scene(labels, name) for name in labels.images if name in names and name not in sizes)
    return sizes | {scene.name: (scene.width, scene.height) for scene in scenes}


def _write_folder(
    source: LabelSet, folder: Path, texts: Mapping[str, str], others: Mapping[str, str] = {}
) -> None:
    files = {f"{without_suffix(name)}.txt": text for name, text in texts.items()}
    if len(files) < len(texts):
        raise RarebirdError(
            "Two images differ only in their ending, so their files would be one. Rename one."
        )
    _check_apart(source, [folder / name for name in files])
    earlier = (
        (file for file in visible_files(folder) if file.suffix == ".txt") if folder.exists() else ()
    )
    for file in earlier:
        if file.relative_to(folder).as_posix() not in files:
            raise RarebirdError(
                f"{file} would be mixed in with the new labels. Give -o a new folder."
            )
    for name, text in {**files, **others}.items():
        if (folder / name).is_file() and not _is_converted(read_text(folder / name), text):
            raise RarebirdError(
                f"{folder / name} was not written by convert. Give -o a new folder."
            )
    with staging(folder) as scratch:
        for name, text in {**files, **others}.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).write_text(text, encoding="utf-8")


def _is_converted(earlier: str, new: str) -> bool:
    """Only then is nothing lost by replacing it. It shows in the count of decimals."""
    return earlier == new or all(map(_OWN_LINE.fullmatch, earlier.splitlines()))


def _check_apart(source: LabelSet, outputs: list[Path]) -> None:
    for file in {file.resolve() for file in source.files} & {file.resolve() for file in outputs}:
        raise RarebirdError(f"This would replace {file}, which is being converted. Change -o.")
