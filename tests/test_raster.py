import numpy as np
import pytest
import rasterio
from helpers import paint, read_all, write_image
from PIL import Image
from rasterio.enums import ColorInterp
from rasterio.env import get_gdal_config

from rarebird import RarebirdError
from rarebird.io.rasters.finding import find_images
from rarebird.io.rasters.raster import check_image

PIXELS = np.random.default_rng(0).integers(1, 256, (300, 400, 3), dtype=np.uint8)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg"])
def test_any_window_matches_pillow(tmp_path, name):
    Image.fromarray(PIXELS).save(tmp_path / name, subsampling=0)
    padded = np.pad(np.asarray(Image.open(tmp_path / name)), ((200, 200), (200, 200), (0, 0)))
    inside = np.pad(np.ones(PIXELS.shape[:2], dtype=bool), 200)
    with check_image(tmp_path / name).open() as raster:
        for left, top in np.random.default_rng(1).integers(-150, 400, (30, 2)).tolist():
            patch = raster.read(left, top, left + 90, top + 70)
            window = np.s_[top + 200 : top + 270, left + 200 : left + 290]
            np.testing.assert_allclose(patch.pixels, padded[window], atol=2 * name.endswith("jpg"))
            assert (patch.valid == inside[window]).all()


@pytest.mark.parametrize("scale", [0.13, 0.5, 0.77, 1, 1.6, 4])
def test_scaling_keeps_things_in_place(scale):
    pixels = np.zeros((301, 403), dtype=np.uint8)
    pixels[140:180, 250:290] = 255
    left, top = int(200 * scale), int(100 * scale)
    with check_image(pixels).open() as raster:
        patch = raster.read(left, top, int(340 * scale), int(220 * scale), scale).pixels[..., 0]
    rows, columns = np.indices(patch.shape) + 0.5
    centre = np.average(columns, weights=patch) + left, np.average(rows, weights=patch) + top
    assert centre == pytest.approx((270 * scale, 160 * scale), abs=0.1)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "1"])
def test_png_modes(tmp_path, mode):
    picture = Image.fromarray(PIXELS).convert(mode)
    picture.save(tmp_path / "a.png")
    assert (read_all(tmp_path / "a.png").pixels == np.asarray(picture.convert("RGB"))).all()


def test_bands_follow_their_marked_colours(tmp_path):
    path = write_image(tmp_path / "a.tif", PIXELS[..., [2, 1, 0, 0]], crs="EPSG:32631")
    with rasterio.open(path, "r+") as file:
        file.colorinterp = [ColorInterp[name] for name in ("blue", "green", "red", "undefined")]
    assert (read_all(path).pixels == PIXELS).all()


@pytest.mark.parametrize(("dtype", "nodata"), [("uint8", 0), ("int16", -9999), ("float32", np.nan)])
def test_nodata_is_black_and_not_valid(tmp_path, dtype, nodata):
    collar = np.tri(*PIXELS.shape[:2], dtype=bool)
    values = np.where(collar[..., None], nodata, PIXELS.astype(dtype)).astype(dtype)
    patch = read_all(write_image(tmp_path / "a.tif", values, nodata=nodata))
    assert (patch.valid == ~collar).all()
    np.testing.assert_allclose(patch.pixels.astype(int), PIXELS * ~collar[..., None], atol=3)


@pytest.mark.parametrize(
    ("dtype", "count", "nodata"), [("uint8", 4, None), ("float32", 3, None), ("uint16", 3, 9999)]
)
def test_an_alpha_band_that_gdal_makes_no_mask_of(tmp_path, dtype, count, nodata):
    shown = np.tri(*PIXELS.shape[:2], dtype=bool)
    values = np.dstack([np.tile(PIXELS, 2)[..., :count], shown * 255]).astype(dtype)
    path = write_image(tmp_path / "a.tif", values, "EPSG:32631", nodata=nodata)
    with rasterio.open(path, "r+") as file:
        marks = ("red", "green", "blue", *["undefined"] * (count - 3), "alpha")
        file.colorinterp = [ColorInterp[name] for name in marks]
    assert np.array_equal(read_all(path).valid, shown)


def test_water_is_kept_where_infrared_is_marked_as_alpha(tmp_path):
    infrared = PIXELS[..., 0] * np.tri(*PIXELS.shape[:2], dtype=np.uint8)
    path = write_image(tmp_path / "a.tif", np.dstack([PIXELS, infrared]))
    assert np.array_equal(read_all(path).pixels, PIXELS)


def test_the_programs_own_gdal_cache_is_put_back(tmp_path):
    raster = check_image(write_image(tmp_path / "a.tif", PIXELS))
    before = get_gdal_config("GDAL_CACHEMAX")
    with raster.open():
        read_all(raster.source)
        assert get_gdal_config("GDAL_CACHEMAX") == 64 * 2**20
    assert get_gdal_config("GDAL_CACHEMAX") == before != 64 * 2**20


def test_a_jpeg_with_a_damaged_header_is_named(tmp_path):
    Image.fromarray(PIXELS).save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes().replace(b"\xff\xdb", b"\0\0\xff\xdb", 1))
    with pytest.raises(RarebirdError, match=r"a\.jpg.*extraneous bytes"):
        check_image(path)


def test_glints_are_kept_where_255_is_nodata(tmp_path):
    pixels, collar = PIXELS.copy(), np.tri(*PIXELS.shape[:2], -100, dtype=bool)
    pixels[collar] = pixels[20:24, 200:230] = pixels[50, 300] = 255
    patch = read_all(write_image(tmp_path / "a.tif", pixels, nodata=255))
    assert (patch.valid == ~collar).all()
    assert (patch.pixels == pixels * ~collar[..., None]).all()


def test_a_photo_is_read_as_viewers_show_it(tmp_path):
    shown = paint((300, 200), [(60, 40, 50, 30, 0)])
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(shown)).save(tmp_path / "a.jpg", exif=exif, quality=95)
    assert abs(read_all(tmp_path / "a.jpg").pixels.astype(int) - shown).mean() < 8


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.97])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.png", {}),
        ("a.jpg", {}),
        ("a.tif", {}),
        ("a.tif", {"interleave": "band"}),
        ("a.tif", {"tiled": True, "compress": "deflate"}),
    ],
)
def test_a_cut_off_file_is_refused_at_once(tmp_path, name, options, share):
    path = write_image(tmp_path / name, PIXELS, **options)
    assert check_image(path, name).scene.width == 400
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * share)])
    with pytest.raises(RarebirdError, match=name):
        check_image(path, name)


@pytest.mark.parametrize("shape", [(5,), (3, 50, 50), (0, 9, 3), (1, 9, 9, 3)])
def test_an_array_of_the_wrong_shape_is_refused(shape):
    with pytest.raises(RarebirdError, match="height, width"):
        read_all(np.zeros(shape, dtype=np.uint8))


def test_images_are_named_by_their_path_in_a_folder(tmp_path):
    for name in ("x/a.PNG", "x/deep/a.png", "x/.hidden.png", "y/a.PNG"):
        write_image(tmp_path / name, PIXELS[:9, :9], driver="PNG")
    (tmp_path / "x/deep/loop").symlink_to(tmp_path / "x")
    assert list(find_images([tmp_path / "x", tmp_path / "x/a.PNG"])) == ["a.PNG", "deep/a.png"]
    with pytest.raises(RarebirdError, match="both be reported"):
        find_images([tmp_path / "x", tmp_path / "y"])


@pytest.mark.parametrize("crs", ["EPSG:4326", "ESRI:104971"])  # metres as degrees; Mars
def test_coordinates_that_are_not_on_earth_are_not_used(tmp_path, caplog, crs):
    path = write_image(tmp_path / "a!b;c.tif", np.zeros((9, 9, 3), dtype=np.uint8), crs)
    assert check_image(path, "a").scene.location is None
    assert "not on Earth" in caplog.text
