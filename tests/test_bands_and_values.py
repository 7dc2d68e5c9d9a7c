"""Which bands are seen, and how their numbers become brightness."""

import numpy as np
import pytest
import rasterio
from helpers import BlobModel, paint, read_all, squares_scene, write_dota, write_image
from scipy.ndimage import zoom

import rarebird
from rarebird import RarebirdError
from rarebird.core.reading import Reading, Stretch
from rarebird.data.shots import draw_shots
from rarebird.io.labels import read_labels
from rarebird.io.rasters.raster import check_image

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(1, 120, (300, 400, 3), dtype=np.uint8)  # dim, so that a stretch would show
SHIP = (200, 150, 30, 10, 0)
SEA = (RNG.normal(size=(300, 400, 2)) + 1j * RNG.normal(size=(300, 400, 2))) * (0.05, 0.02)
SEA[145:155, 185:215] *= 40


def described(path, *descriptions):
    with rasterio.open(path, "r+") as file:
        file.descriptions = descriptions
    return path


def tiff(tmp_path, values, name="a.tif", **options):
    return write_image(tmp_path / name, values, "EPSG:32631", **options)


@pytest.mark.parametrize("scale", [1, 0.6, 2.5])
@pytest.mark.parametrize(
    ("dtype", "white"),
    [
        ("uint16", 4095),
        ("uint16", 4080),
        ("uint16", 65535),
        ("int16", 10_000),
        ("float32", 1),
        ("float64", 255),
    ],
)
def test_8_bit_pixels_in_a_wider_type_are_the_same_pixels(tmp_path, dtype, white, scale):
    deep = PIXELS / 255 * white
    images = PIXELS, tiff(tmp_path, (deep if "float" in dtype else deep.round()).astype(dtype))
    patches = []
    for image in images:
        with check_image(image).open() as reader:
            patches.append(reader.read(10, 20, 150, 130, scale).pixels)
    assert np.array_equal(*patches)


def test_a_colour_image_that_fills_its_12_bits_looks_like_its_top_8(tmp_path):
    deep = zoom(RNG.uniform(500, 3900, (15, 20, 3)), (20, 20, 1), order=1).astype(np.uint16)
    np.testing.assert_allclose(read_all(tiff(tmp_path, deep)).pixels, deep >> 4, atol=1)


def test_a_deep_image_is_stretched_once_for_all_its_windows(tmp_path):
    ground = zoom(RNG.uniform(7000, 12_000, (15, 20, 3)), (20, 20, 1), order=1).astype(np.uint16)
    path = tiff(tmp_path, ground)
    whole = read_all(path).pixels
    low, high = np.percentile(ground, (0.5, 99.5), axis=(0, 1))
    np.testing.assert_allclose(whole, ((ground - low) / (high - low)).clip(0, 1) * 255, atol=5)
    with check_image(path).open() as reader:
        assert (reader.read(10, 20, 13, 22).pixels == whole[20:22, 10:13]).all()


@pytest.mark.parametrize(("count", "scale"), [(1, 0.5), (2, 0.5), (1, 0.125)])
@pytest.mark.parametrize("kind", ["complex", "pairs", "decibels", "scaled decibels", "power"])
def test_radar_looks_the_same_however_it_is_stored(tmp_path, kind, count, scale):
    waves = SEA[..., :count]
    stored = {
        "complex": waves.astype(np.complex64),
        "pairs": np.stack([waves.real, waves.imag], axis=-1).reshape(300, 400, -1),
        "decibels": 20 * np.log10(abs(waves)),
        "scaled decibels": (2000 * np.log10(abs(waves))).round().astype(np.int16),
        "power": abs(waves) ** 2,
    }[kind]
    with rasterio.open(path := tiff(tmp_path, stored), "r+") as file:
        file.scales = [0.01 if kind == "scaled decibels" else 1] * file.count
    seen = []
    for image, values in ((abs(waves), None), (path, "power" if kind == "power" else None)):
        with check_image(image, "a", Reading(values=values)).open() as reader:
            seen.append(reader.read(0, 0, 200, 150, scale).pixels)
    np.testing.assert_allclose(*seen, atol=1)
    ship, sea = (seen[0][int(y * scale), int(200 * scale)].mean() for y in (150, 50))
    assert ship > 200 > 90 > sea > 10


def test_decibels_with_gaps(tmp_path):
    decibels = 20 * np.log10(abs(SEA[..., 0]))
    whole = read_all(decibels).pixels
    decibels[::7, ::5], decibels[3::7, ::5] = np.nan, -np.inf
    patch = read_all(tiff(tmp_path, decibels))
    assert (patch.valid == np.isfinite(decibels)).all()
    np.testing.assert_allclose(patch.pixels[patch.valid], whole[patch.valid], atol=6)
    with check_image(decibels).open() as reader:
        assert reader.read(0, 0, 50, 37, 0.125).valid.all()


@pytest.mark.parametrize(("fill", "nodata"), [(0, -9999), (65_535, None)])
def test_a_collar_that_is_not_the_declared_nodata(tmp_path, fill, nodata):
    values, collar = 20 * np.log10(abs(SEA[..., 0])), np.tri(300, 400, -150, dtype=bool)
    patch = read_all(tiff(tmp_path, np.where(collar, fill, values), nodata=nodata))
    assert (patch.valid == ~collar).all()
    np.testing.assert_allclose(patch.pixels[~collar], read_all(values).pixels[~collar], atol=6)


def test_what_a_model_knows_of_its_own_images_does_not_blank_others():
    amplitude = abs(SEA[..., 0]) * 1000 + 900
    own = read_all(amplitude).pixels
    hazier = (Stretch(1700, 1760, 2300),)
    assert np.array_equal(read_all(amplitude, stretches=hazier).pixels, own)
    for values in ("decibels", "iq"):
        assert np.array_equal(
            read_all(amplitude, learned_values=values, stretches=hazier).pixels, own
        )
    (stretch,) = check_image(amplitude).survey.rendering.stretches
    told = read_all(20 * np.log10(amplitude), learned_values="decibels", stretches=(stretch,))
    np.testing.assert_allclose(told.pixels, own, atol=1)


def test_bands_of_one_polarisation_stay_apart(tmp_path):
    path = described(tiff(tmp_path, PIXELS), "i_VV", "Sigma0_VV", "Gamma0_VV")
    for bands, position in (((), 1), (("VV",), 1), (("Gamma0_VV",), 2), (("Band 1",), 0)):
        assert np.array_equal(read_all(path, bands=bands).pixels[..., 0], PIXELS[..., position])


def test_a_tiff_in_which_zero_is_white(tmp_path):
    path = write_image(tmp_path / "a.tif", PIXELS[..., 0], photometric="miniswhite")
    assert np.array_equal(read_all(path).pixels[..., 0], 255 - PIXELS[..., 0])


def test_a_small_island_of_data_in_a_large_scene_sets_the_stretch(tmp_path):
    options = {
        "tiled": True,
        "sparse_ok": True,
        "nodata": 0,
        "dtype": "uint16",
        "crs": "EPSG:32631",
    }
    with rasterio.open(
        tmp_path / "a.tif",
        "w",
        "GTiff",
        12_000,
        12_000,
        1,
        transform=rasterio.Affine.scale(2, -2),
        **options,
    ) as file:
        file.write(RNG.integers(3000, 9000, (1, 500, 500)), window=((700, 1200), (700, 1200)))
    (stretch,) = check_image(tmp_path / "a.tif").survey.rendering.stretches
    assert stretch[:2] == pytest.approx((3030, 6000), rel=0.02)


def test_the_model_keeps_a_stretch_that_shows_its_objects_and_uses_it_on_like_scenes(
    tmp_path, caplog
):
    amplitude = abs(SEA[..., 0]).astype(np.float32)
    tiff(tmp_path, amplitude)
    shots = draw_shots(read_labels(write_dota(tmp_path / "a.txt", [SHIP])))
    with shots.images[0].raster.open() as reader:
        learned = reader.read(0, 0, 400, 300).pixels
    assert (learned[145:155, 185:215] == 255).mean() < 0.05

    def detected(values):
        model = BlobModel(reading=shots.reading)
        seen, predict = [], model.blobs.predict
        model.blobs.predict = lambda tiles, *rest: seen.append(tiles[0]) or predict(tiles, *rest)
        with caplog.at_level("INFO"):
            model.detect(values)
        return seen[0][: len(values), :400]

    assert np.array_equal(detected(amplitude), learned)
    assert np.array_equal(detected(amplitude[:100]), learned[:100])  # the sea alone
    np.testing.assert_allclose(detected(20 * np.log10(amplitude)), learned, atol=1)
    assert "stretch of its own" not in caplog.text
    assert 20 < detected(amplitude * 1000).mean() < 80
    assert "stretch of its own" in caplog.text


@pytest.mark.parametrize(
    ("descriptions", "bands"),
    [
        (("Blue", "Green", "Red", "NIR"), ()),
        (("B02", "B03", "B04", "B08"), ()),
        ((None,) * 4, ("3", "2", "1")),
        (("a", "b", "c", "d"), ("C", "2", "a")),
    ],
)
def test_blue_green_red_infrared(tmp_path, descriptions, bands):
    infrared = np.full((300, 400, 1), 200 if descriptions[0] is None else 0, np.uint8)
    path = described(tiff(tmp_path, np.dstack([PIXELS[..., ::-1], infrared])), *descriptions)
    assert np.array_equal(read_all(path, bands=bands).pixels, PIXELS)


def test_an_alpha_band_masks_unless_it_is_chosen(tmp_path):
    alpha = np.tri(300, 400, dtype=np.uint8) * 255
    path = tiff(tmp_path, np.dstack([PIXELS, alpha]))
    assert np.array_equal(read_all(path).valid, alpha > 0)
    assert np.array_equal(
        read_all(path, bands=("4", "1", "2")).pixels, np.dstack([alpha, PIXELS[..., :2]])
    )


def test_polarisations_go_by_name_in_any_order(tmp_path):
    plain = described(tiff(tmp_path, abs(SEA)), "VV", "VH")
    other = described(tiff(tmp_path, abs(SEA)[..., ::-1], "b.tif"), "Sigma0_VH", "Sigma0_VV")
    assert np.array_equal(read_all(plain).pixels, read_all(other).pixels)
    assert np.array_equal(
        read_all(other, bands=("vh",)).pixels[..., 0], read_all(plain).pixels[..., 1]
    )


def test_the_model_records_its_bands_and_says_when_a_scene_lacks_them(
    shell, backbone, few_steps, tmp_path
):
    pixels, boxes = squares_scene()
    five = tiff(tmp_path, np.dstack([pixels, pixels[..., :2]]))
    labels = write_dota(tmp_path / "a.txt", boxes[:3])
    assert (
        shell("learn", labels, "-o", tmp_path / "m", "--backbone", backbone, "--bands", "5,2,1")[0]
        == 0
    )
    assert rarebird.info(tmp_path / "m").reading == Reading(("5", "2", "1"), band_count=5)
    three = tiff(tmp_path, pixels, "b.tif")
    status, _, err = shell("detect", tmp_path / "m", three, "-o", tmp_path / "a.csv")
    assert (status, "b.tif lacks the band 5" in err) == (1, True)
    expected = rarebird.detect(tmp_path / "m", five, min_score=0).boxes
    assert np.array_equal(
        rarebird.detect(tmp_path / "m", three, bands=[2, 2, 1], min_score=0).boxes, expected
    )


def test_a_grey_scene_is_searched_by_a_colour_model_with_a_warning_but_vv_is_not_vh(
    tmp_path, caplog
):
    grey = paint((400, 300), [SHIP])[..., 0]
    assert len(BlobModel(reading=Reading(("red", "green", "blue"))).detect(grey)) == 1
    assert "lacks the bands" in caplog.text
    with pytest.raises(RarebirdError, match=r"lacks the band vh. It has 1 \(vv\)"):
        BlobModel(reading=Reading(("vv", "vh"))).detect(described(tiff(tmp_path, grey), "VV"))


def test_real_radar(real_data):
    scene = check_image(real_data / "rasters/sentinel1_vv_vh_db.tif")
    assert (scene.survey.rendering.values, scene.survey.bands.names) == ("decibels", ("vv", "vh"))
    assert scene.scene.resolution == pytest.approx(8.87, abs=0.02)
    chip = real_data / "rasters/opensarship_slc_chip.tif"
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning), rasterio.open(chip) as file:
        stored = file.read()
    amplitudes = np.hypot(stored[::2], stored[1::2])
    assert np.array_equal(read_all(chip).pixels, read_all(np.dstack(amplitudes)).pixels)
