"""The demo's folder."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio

from rarebird.core.detections import Detections
from rarebird.core.labels import rows_by_name
from rarebird.data.demo_scene import HEIGHT, WIDTH, generate_scene
from rarebird.io.colours import ALERT, class_colour
from rarebird.io.labels import dota, read_labels
from rarebird.io.layers import check_output
from rarebird.io.model_folder import check_model_output
from rarebird.io.output import check_writable, replacing, write_text
from rarebird.io.picture import Outlines, draw_window, save_sheet
from rarebird.io.rasters.raster import check_image

SHOTS = 3

# Half a metre a pixel, in the open Atlantic, where nobody will take it for a real place.
_CRS, _TRANSFORM = "EPSG:32626", rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 3_500_000)


class DemoFiles(NamedTuple):
    scene: Path
    labels: Path
    truth: Path
    model: Path
    layer: Path
    picture: Path


def write_demo_files(folder: Path, seed: int) -> DemoFiles:
    """Write the scene, its shots and its truth, and say where the results are to go."""
    # No file of the user's is likely to have these names.
    files = DemoFiles(
        scene=folder / "demo-scene.tif",
        labels=folder / "demo-scene.txt",
        truth=folder / "demo-truth" / "demo-scene.txt",
        model=folder / "demo-model",
        layer=folder / "demo-found.gpkg",
        picture=folder / "demo-found.png",
    )
    check_writable(folder, folder=True)
    check_model_output(files.model)
    check_output(files.layer, classes=(), images=(), dota=False)

    pixels, truth = generate_scene(files.scene.name, seed)
    grid = {"width": WIDTH, "height": HEIGHT, "crs": _CRS, "transform": _TRANSFORM}
    with (
        replacing(files.scene) as scratch,
        rasterio.open(scratch, "w", "GTiff", count=3, dtype="uint8", tiled=True, **grid) as tiff,
    ):
        tiff.write(np.moveaxis(pixels, -1, 0))

    is_shot = np.zeros(len(truth), dtype=bool)
    for rows in rows_by_name(truth.class_names).values():
        is_shot[rows[:SHOTS]] = True
    write_text(files.labels, dota.to_text(truth[is_shot]))
    # Marked difficult, the shots count neither way: finding them again proves nothing.
    write_text(files.truth, dota.to_text(replace(truth, difficult=is_shot)))
    return files


def draw_demo(files: DemoFiles, found: Detections) -> None:
    layers = [
        Outlines(f"{name} found: {count}", class_colour(n), found.corners[found.class_ids == n])
        for n, (name, count) in enumerate(found.counts().items())
    ]
    given = read_labels(files.labels)
    layers.append(Outlines(f"boxes given: {len(given)}", ALERT, given.corners))
    window = np.array([0, 0, WIDTH, HEIGHT], dtype=float)
    whole = draw_window(check_image(files.scene), window, WIDTH, layers)
    save_sheet([whole], 1, layers, files.picture)
