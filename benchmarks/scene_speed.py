"""`detect` on one `nwpu` image and on a mosaic of them, from the shell and from Python."""

import argparse
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
from measure import DATA, machine, rarebird
from PIL import Image

from rarebird import Model

PIECE = 512


def write_mosaic(images: list[Path], side: int, path: Path, extent: int = 0) -> Path:
    """With a larger `extent`, in the middle of a scene of that side that is otherwise nodata."""
    extent = extent or side
    options = {"nodata": 0, "compress": "deflate"} if extent > side else {}
    grid = {"crs": "EPSG:32631", "transform": rasterio.Affine(0.5, 0, 5e5, 0, -0.5, 5e6)}
    with rasterio.open(
        path, "w", "GTiff", extent, extent, 3, dtype="uint8", tiled=True, **grid, **options
    ) as tiff:
        for number, corner in enumerate(product(range(0, side, PIECE), repeat=2)):
            piece = Image.open(images[number % len(images)]).crop((0, 0, PIECE, PIECE))
            window = rasterio.windows.Window(*np.add(corner, (extent - side) // 2), PIECE, PIECE)
            tiff.write(np.moveaxis(np.asarray(piece), -1, 0), window=window)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="such as few_shot.py --keep leaves")
    parser.add_argument("--pieces", type=int, default=8, help=f"of {PIECE} px, along each side")
    options = parser.parse_args()
    images = sorted((DATA / "nwpu/test/images").iterdir())
    with TemporaryDirectory() as scratch:
        output, model = Path(scratch) / "found.gpkg", Model.load(options.model)
        scenes = images[0], write_mosaic(images, options.pieces * PIECE, Path(scratch) / "a.tif")
        shell = [rarebird("detect", options.model, scene, "-o", output) for scene in scenes]
        model.detect(images[1])
        for path, run in zip(scenes, shell, strict=True):
            start = time.perf_counter()
            (scene,) = model.detect(path, output).scenes
            print(
                f"{scene.width} × {scene.height} px: shell {run.seconds:.1f} s and "
                f"{run.peak_gb:.2f} GB; Python, once warm, {time.perf_counter() - start:.1f} s"
            )
    print(machine())


if __name__ == "__main__":
    main()
