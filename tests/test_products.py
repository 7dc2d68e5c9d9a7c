"""Images that are not one plain file: control points, band files, mosaics, products and links."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio.shutil
import shapely
from helpers import (
    HALF_METRE,
    BlobModel,
    assert_same_objects,
    paint,
    read_all,
    write_dota,
    write_image,
    write_text,
)
from pyproj import Geod
from rasterio import Affine
from rasterio.control import GroundControlPoint

from rarebird import RarebirdError
from rarebird.core.address import Url
from rarebird.core.reading import Stretch
from rarebird.data.shots import draw_shots
from rarebird.io.labels import read_labels
from rarebird.io.rasters.finding import find_images
from rarebird.io.rasters.raster import check_image

SHIP = (300, 200, 20, 6, 0)
PIXELS = paint((600, 400), [SHIP])
EARTH = Geod(ellps="WGS84")


def swath(column, row, longitude, latitude):
    """A radar's ground at 10 m a pixel: rows run along 190°, and columns to the right of that."""
    *start, back = EARTH.fwd(longitude, latitude, 190, 10 * (row - 200))
    return EARTH.fwd(*start, back - 90, 10 * (column - 300))[:2]


def control_points(longitude=3, latitude=45):
    spots = [(x, y) for y in range(0, 401, 100) for x in range(0, 601, 100)]
    return [GroundControlPoint(y, x, *swath(x, y, longitude, latitude)) for x, y in spots]


@pytest.mark.parametrize("place", [(3, 45), (180, 60), (-179.99, -16), (40, 89.9)])
def test_control_points_locate_and_measure_a_ship(tmp_path, place):
    image = write_image(tmp_path / "a.tif", PIXELS, "EPSG:4326", None, gcps=control_points(*place))
    for suffix in (".gpkg", ".geojson"):
        found = BlobModel().detect(image, output := tmp_path / f"found{suffix}")
        about, _, geometry, columns = pyogrio.raw.read(output, layer="detections")
        row = {name: values[0] for name, values in zip(about["fields"], columns, strict=True)}
        assert EARTH.inv(row["lon"], row["lat"], *swath(*found.boxes[0, :2], *place))[2] < 0.1
        assert (
            row["length_m"]
            == pytest.approx(10 * found.boxes[0, 2], rel=1e-3)
            == pytest.approx(200, abs=10)
        )
        assert row["axis_deg"] == pytest.approx(100, abs=1)
        assert (
            max(np.ptp(p.bounds[::2]) for p in shapely.get_parts(shapely.from_wkb(geometry))) < 20
        )
        assert_same_objects(read_labels(output).boxes, found.boxes, 0.99)
    layer = json.loads(output.read_text())
    assert (
        abs(shapely.get_coordinates(shapely.geometry.shape(layer["features"][0]["geometry"]))).max()
        <= 180
    )


def write_product(folder, kind="GRD"):
    """The parts of a Sentinel-1 product that GDAL reads, with VH first as in the real ones."""
    units, metadata, objects = "", "", ""
    grid = "".join(
        f"<geolocationGridPoint><line>{p.row}</line><pixel>{p.col}</pixel><latitude>{p.y}</latitude>"
        f"<longitude>{p.x}</longitude></geolocationGridPoint>"
        for p in control_points()
    )
    for name, gain in (("VH", 3), ("VV", 9)):
        numbers = PIXELS[..., 0].astype(np.uint16) * gain
        numbers[:, :40] = 0
        write_image(folder / f"measurement/{name}.tiff", numbers)
        write_text(folder / f"annotation/c{name}.xml", "<calibration/>")
        write_text(
            folder / f"annotation/{name}.xml",
            f"<product><adsHeader><productType>{kind}</productType><mode>IW</mode><swath>IW</swath>"
            f"<polarisation>{name}</polarisation></adsHeader><imageAnnotation><imageInformation>"
            "<numberOfSamples>600</numberOfSamples><numberOfLines>400</numberOfLines>"
            "<outputPixels>16 bit Unsigned Integer</outputPixels></imageInformation>"
            "<processingInformation><ellipsoidName>WGS84</ellipsoidName>"
            "<ellipsoidSemiMajorAxis>6378137</ellipsoidSemiMajorAxis>"
            "<ellipsoidSemiMinorAxis>6356752</ellipsoidSemiMinorAxis></processingInformation>"
            "</imageAnnotation><geolocationGrid><geolocationGridPointList>"
            f"{grid}</geolocationGridPointList></geolocationGrid></product>",
        )
        units += (
            f'<xfdu:contentUnit unitType="Measurement Data Unit" dmdID="m{name}1 m{name}2">'
            f'<dataObjectPointer dataObjectID="{name}0"/></xfdu:contentUnit>'
        )
        parts = {
            "Measurement": f"measurement/{name}.tiff",
            "Product": f"annotation/{name}.xml",
            "Calibration": f"annotation/c{name}.xml",
        }
        for n, (schema, file) in enumerate(parts.items()):
            metadata += (
                f'<metadataObject ID="m{name}{n}">'
                f'<dataObjectPointer dataObjectID="{name}{n}"/></metadataObject>'
            )
            objects += (
                f'<dataObject ID="{name}{n}" repID="s1Level1{schema}Schema">'
                f'<byteStream><fileLocation href="./{file}"/></byteStream></dataObject>'
            )
    write_image(folder / "preview/quick-look.png", PIXELS)
    write_text(
        folder / "manifest.safe",
        f"<xfdu:XFDU><informationPackageMap><xfdu:contentUnit>{units}</xfdu:contentUnit>"
        f"</informationPackageMap><metadataSection>{metadata}</metadataSection>"
        f"<dataObjectSection>{objects}</dataObjectSection></xfdu:XFDU>",
    )
    return folder


@pytest.mark.parametrize("zipped", [False, True])
def test_a_sentinel_1_product(tmp_path, zipped):
    product = write_product(tmp_path / "S1A_IW_GRDH.SAFE")
    if zipped:
        archive = shutil.make_archive(tmp_path / product.stem, "zip", tmp_path, product.name)
        shutil.rmtree(product)
        product = Path(archive)
    for given in (product, tmp_path):
        found = BlobModel().detect(given)
        assert_same_objects(found.boxes, [SHIP], 0.8)
        assert [scene.name for scene in found.scenes] == [product.name]
    assert found.scenes[0].resolution == pytest.approx(10, rel=1e-3)
    assert read_all(product).valid.mean() == 560 / 600
    assert draw_shots(
        read_labels(write_dota(tmp_path / "S1A_IW_GRDH.txt", [SHIP]))
    ).reading.bands == ("vv", "vh")


def test_an_slc_product_is_not_searched_in_part(tmp_path):
    with pytest.raises(RarebirdError, match="GRD"):
        check_image(write_product(tmp_path / "S1A_IW_SLC.SAFE", "SLC"))


@pytest.mark.parametrize("tag", ["BOA_ADD_OFFSET", "RADIO_ADD_OFFSET"])
def test_sentinel_2_looks_the_same_with_and_without_its_offset(tmp_path, tag):
    def product(name, offset):
        for band, values in zip("432", np.moveaxis(PIXELS * np.uint16(7), -1, 0), strict=True):
            file = tmp_path / name / f"GRANULE/a/IMG_DATA/T31_B0{band}.jp2"
            exactly = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}
            write_image(file, values + offset, "EPSG:32631", **exactly)
        stated = f'<{tag} band_id="0">-{offset}</{tag}>' * bool(offset)
        write_text(tmp_path / name / "MTD_MSIL2A.xml", f"<product><list>{stated}</list></product>")
        return find_images([tmp_path / name])[name].address

    old, new = product("S2A_2021.SAFE", 0), product("S2A_2023.SAFE", 1000)
    learned = (Stretch(0, 400, 3000),) * 3
    expected = (PIXELS.astype(int) * 7 * 255 / 3000).round()
    for each in (old, new):
        np.testing.assert_allclose(read_all(each, stretches=learned).pixels, expected, atol=1)


def test_band_files_keep_their_unit_and_their_masks(tmp_path):
    shown = np.tri(*PIXELS.shape[:2], dtype=bool)
    for name in ("VV", "VH"):
        path = write_image(tmp_path / f"a_{name}.tif", PIXELS[..., 0] / 7, "EPSG:32631")
        with rasterio.open(path, "r+") as file:
            file.units = ["dB"]
            file.write_mask(shown)
    image = find_images([tmp_path])["a.tif"].address
    assert check_image(image).survey.rendering.values == "decibels"
    assert np.array_equal(read_all(image).valid, shown)


def test_jpeg_2000(tmp_path):
    image = write_image(
        tmp_path / "a.jp2", PIXELS, "EPSG:32631", driver="JP2OpenJPEG", reversible=True, quality=100
    )
    assert np.array_equal(read_all(image).pixels, PIXELS)
    assert BlobModel().detect(tmp_path).scenes[0].resolution == pytest.approx(0.5, rel=1e-3)


@pytest.mark.parametrize(
    ("names", "joined"),
    [
        (
            [
                "LC08_SR_B4.TIF",
                "LC08_SR_B3.TIF",
                "LC08_SR_B2.TIF",
                "LC08_ST_B10.TIF",
                "LC08_QA_PIXEL.TIF",
            ],
            "LC08.TIF",
        ),
        (
            [
                "T31_B04_10m.tif",
                "T31_B03_10m.tif",
                "T31_B02_10m.tif",
                "T31_B8A_20m.tif",
                "T31_TCI_10m.tif",
            ],
            "T31.tif",
        ),
        (["red.tif", "green.tif", "blue.tif", "red edge.tif", "scl.tif"], "port.tif"),
    ],
)
def test_a_file_for_each_band(tmp_path, names, joined):
    folder = tmp_path / "port"
    for name, band in zip(names[:3], np.moveaxis(PIXELS, -1, 0), strict=True):
        write_image(folder / name, band, "EPSG:32631")
    for name in names[3:]:
        write_image(folder / name, PIXELS[::2, ::2, 0], "EPSG:32631", HALF_METRE @ Affine.scale(2))
    for given in ([folder], [folder / name for name in names[:4]]):
        ((name, (image, _)),) = find_images(given).items()
        assert name == joined
        assert np.array_equal(read_all(image).pixels, PIXELS)
    assert_same_objects(BlobModel().detect(folder, tmp_path / "a.gpkg").boxes, [SHIP], 0.8)
    shots = draw_shots(read_labels(write_dota((folder / joined).with_suffix(".txt"), [SHIP])))
    assert shots.resolution == pytest.approx(0.5, rel=1e-3)


def test_joining_bands_drops_no_other_image(tmp_path):
    for name in ("farm_red", "farm_nir", "port_B2", "port_B3", "port_2024"):
        write_image(tmp_path / f"{name}.tif", PIXELS[..., 0], "EPSG:32631")
    whole = write_image(tmp_path / "farm.tif", PIXELS, "EPSG:32631")
    for given in ([tmp_path], [*sorted(tmp_path.iterdir()), tmp_path / "port_B2.tif"]):
        found = find_images(given)
        assert (list(found), found["farm.tif"].address) == (
            ["farm.tif", "port_2024.tif", "port.tif"],
            whole,
        )


def test_a_vrt_that_stacks_bands_of_any_type_stands_for_its_files(tmp_path):
    bands = ""
    for n, kind in enumerate(("UInt16", "Byte", "Byte")):
        write_image(tmp_path / f"{n}.tif", PIXELS[..., n])
        source = f'<SourceFilename relativeToVRT="1">{n}.tif</SourceFilename>'
        bands += f'<VRTRasterBand dataType="{kind}"><SimpleSource>{source}</SimpleSource>'
        bands += "</VRTRasterBand>"
    stack = write_text(
        tmp_path / "a.vrt", f'<VRTDataset rasterXSize="600" rasterYSize="400">{bands}</VRTDataset>'
    )
    assert list(find_images([tmp_path])) == ["a.vrt"]
    assert np.array_equal(read_all(stack).pixels, PIXELS)


@pytest.mark.parametrize("crs", ["EPSG:32631", None])
def test_the_squares_of_a_grid_are_not_bands(tmp_path, crs):
    for n in (1, 2):
        write_image(
            tmp_path / f"tile_B{n}.tif",
            PIXELS[..., 0],
            crs,
            HALF_METRE @ Affine.translation(600 * n, 0),
        )
    assert list(find_images([tmp_path])) == ["tile_B1.tif", "tile_B2.tif"]


def test_a_mosaic_joins_an_object_across_its_pieces(tmp_path):
    sources = ""
    for left in (0, 300):
        write_image(tmp_path / f"{left}.tif", PIXELS[:, left : left + 300, 0])
        sources += (
            f'<SimpleSource><SourceFilename relativeToVRT="1">{left}.tif</SourceFilename>'
            '<SrcRect xOff="0" yOff="0" xSize="300" ySize="400"/>'
            f'<DstRect xOff="{left}" yOff="0" xSize="300" ySize="400"/></SimpleSource>'
        )
    band = f'<VRTRasterBand dataType="Byte">{sources}</VRTRasterBand>'
    mosaic = write_text(
        tmp_path / "all.vrt", f'<VRTDataset rasterXSize="600" rasterYSize="400">{band}</VRTDataset>'
    )
    assert_same_objects(BlobModel().detect(mosaic).boxes, [SHIP], 0.8)
    assert list(find_images([tmp_path])) == ["0.tif", "300.tif"]
    assert read_labels(write_dota(tmp_path / "all.txt", [SHIP])).images == {"all.vrt": mosaic}
    (tmp_path / "0.tif").unlink()
    with pytest.raises(RarebirdError, match=r"0\.tif"):
        BlobModel().detect(mosaic)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The address at which `tmp_path` is served on loopback, also as S3."""
    command = [sys.executable, Path(__file__).with_name("range_server.py"), tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        host = f"127.0.0.1:{process.stdout.readline().strip()}"
        settings = {"AWS_S3_ENDPOINT": host, "AWS_HTTPS": "NO", "AWS_VIRTUAL_HOSTING": "FALSE"}
        settings |= {
            "AWS_ACCESS_KEY_ID": "a",
            "AWS_SECRET_ACCESS_KEY": "b",
            "no_proxy": "127.0.0.1",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        yield f"http://{host}"
        process.kill()


@pytest.mark.parametrize("scheme", ["http", "s3"])
def test_a_cloud_optimised_geotiff_is_read_by_ranges(server, tmp_path, scheme):
    plain = write_image(tmp_path / "bucket/plain.tif", np.tile(PIXELS, (5, 4, 1)), "EPSG:32631")
    rasterio.shutil.copy(plain, cog := tmp_path / "bucket/scene.tif", driver="COG", blocksize=256)
    link = "s3://bucket/scene.tif" if scheme == "s3" else f"{server}/bucket/scene.tif?token=secret"
    shots = draw_shots(read_labels(write_dota(tmp_path / "a.txt", [SHIP]), Url(link)))
    with shots.images[0].raster.open() as reader:
        assert np.array_equal(reader.read(0, 0, 600, 400).pixels, PIXELS)
    assert sum(map(int, (tmp_path / "sent").read_text().split())) < cog.stat().st_size / 3

    found = BlobModel().detect(link, tmp_path / "found.csv")
    assert np.array_equal(found.boxes, BlobModel().detect(plain).boxes)
    assert set(found.image_names) == {"scene.tif"}


def test_a_bad_link_is_named_without_its_secrets(server):
    with pytest.raises(RarebirdError, match=r"missing\.tif.*404") as caught:
        BlobModel().detect(f"{server.replace('//', '//me:secret@')}/missing.tif?token=secret")
    assert "secret" not in str(caught.value)
