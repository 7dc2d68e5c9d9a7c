"""Folders as tools and downloads leave them: each box must find its own image."""

import json

import numpy as np
import pytest
import shapely
from helpers import on_map, write_dota, write_image, write_layer, write_text
from rasterio import Affine
from test_label_formats import BNDBOX, TURNED, label_studio, save, voc

import rarebird
from rarebird import RarebirdError
from rarebird.io.labels import read_label_set, read_labels

GREY, SHIP = np.full((500, 1000), 9, np.uint8), (100, 50, 40, 20, 0.5)
ROW = "0 0.5 0.5 0.2 0.1"


def coco(name):
    images, box = [{"id": 1, "file_name": name}], {"image_id": 1, "category_id": 1, "bbox": [1] * 4}
    return json.dumps(
        {"images": images, "categories": [{"id": 1, "name": "a"}], "annotations": [box]}
    )


def images(folder, *names):
    return [write_image(folder / name, GREY, "EPSG:32631", driver="GTiff") for name in names]


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize(
    ("labels", "text", "right", "wrong"),
    [
        ("a.json", coco("d2/1.tif"), "d2/1.tif", "d1/1.tif"),
        ("a.json", coco("d2\\1.tif"), "d2/1.tif", "1.tif"),
        ("a.json", coco("C:/work/d2/1.tif"), "d2/1.tif", "d1/1.tif"),
        ("a.json", coco("data/day2/1.tif"), "data/day2/1.tif", "data/day1/1.tif"),
        ("x/a.json", coco("../pics/1.tif"), "pics/1.tif", "x/1.tif"),
        ("a.json", coco("images/0a1b2c3d-1.tif"), "1.tif", "2.tif"),
        ("annotations/instances_val2017.json", coco("1.tif"), "val2017/1.tif", "train2017/1.tif"),
        ("labels_val/1.txt", ROW, "images_val/1.tif", "images_train/1.tif"),
        ("Annotations/1.txt", ROW, "JPEGImages/1.tif", "JPEGImages_test/1.tif"),
        ("labelTxt/1.txt", ROW, "images/part1/images/1.tif", "masks/2.tif"),
        (
            "a.xml",
            '<annotations><image name="1.tif" subset="Train"/></annotations>',
            "images/Train/1.tif",
            "images/Test/1.tif",
        ),
    ],
)
def test_the_right_namesake(tmp_path, labels, text, right, wrong, given):
    image, _ = images(tmp_path, right, wrong)
    found = read_labels(write_text(tmp_path / labels, text), tmp_path if given else None)
    assert list(found.images.values()) == [image]


def test_a_lone_image_in_a_folder_needs_a_like_name(tmp_path):
    images(tmp_path, "pictures/b.tif")
    assert read_labels(write_dota(tmp_path / "a.txt", [SHIP]), tmp_path / "pictures").images == {
        "a": None
    }


def test_a_yaml_file_is_followed_to_its_own_splits(tmp_path):
    for name in ("ships", "cars"):
        images(tmp_path, f"sets/{name}/images/train/{name}.tif")
        write_text(tmp_path / f"sets/{name}/labels/train/{name}.txt", f"{ROW} 0.4 0.5 2 0.6 0.5 2")
    text = "path: ../sets/ships\ntrain: images/train\ntest:\nkpt_shape: [2, 3]\nnames: [ship]"
    labels = read_labels(write_text(tmp_path / "cfg/ships.yaml", text))
    assert (list(labels.images), labels.boxes.round(6).tolist()) == (
        ["ships.tif"],
        [[500, 250, 200, 50, 0]],
    )


def test_stray_layers_are_not_labels(tmp_path):
    images(tmp_path, "port (1).v2.TIF")
    write_layer(tmp_path / "footprint.geojson", [on_map(shapely.box(0, 0, 1000, 500))])
    write_layer(tmp_path / "ports.geojson", [on_map(shapely.Point(9, 9))])
    write_layer(tmp_path / "ships.geojson", [on_map(SHIP)])
    assert read_labels(tmp_path).class_names.tolist() == ["ships"]
    save(tmp_path, voc(BNDBOX))
    assert read_label_set(tmp_path).format == "VOC"


def test_upright_twins_and_repeated_splits_are_read_once(tmp_path):
    images(tmp_path, "images/a.tif")
    write_dota(tmp_path / "labelTxt/hbb/a.txt", [(*SHIP[:4], 0)])
    for part in ("all", "train"):
        write_dota(tmp_path / f"labelTxt/{part}/a.txt", [SHIP])
    np.testing.assert_allclose(read_labels(tmp_path).boxes, [SHIP])


def test_label_studio_classes_as_choices(tmp_path):
    assert read_labels(
        save(tmp_path, label_studio(TURNED, {"choices": [" a\xa0ship"]}))
    ).classes == ["a ship"]


def test_corners_in_any_order_make_a_ring(tmp_path):
    (corners,) = read_labels(write_text(tmp_path / "a.txt", "10 10 50 10 10 30 50 30 ship")).corners
    assert shapely.Polygon(corners).area == 800


def test_pixels_near_the_corner_are_not_wrapped_as_longitudes(tmp_path):
    write_image(tmp_path / "a.png", GREY)
    layer = write_layer(
        tmp_path / "ships.geojson", [on_map(SHIP, Affine.scale(1, -1))], "EPSG:4326"
    )
    np.testing.assert_allclose(read_labels(layer).boxes, [SHIP])


def test_convert_keeps_splits_and_replaces_only_its_own_files(tmp_path):
    for name in ("train/a", "val/b"):
        images(tmp_path, f"images/{name}.tif")
        write_dota(tmp_path / f"labelTxt/{name}.txt", [SHIP])
    for name in ("ship", "boat"):
        write_dota(tmp_path / "labelTxt/val/b.txt", [SHIP], name)
        rarebird.convert(tmp_path / "labelTxt", tmp_path / "labels", to="yolo")
    assert read_labels(tmp_path / "labels").class_names.tolist() == ["block", "boat"]
    for name, text in (("data.yaml", "train: images\nnames: [a]"), ("val/b.txt", ROW)):
        mine = write_text(tmp_path / name[0] / name, text)
        with pytest.raises(RarebirdError, match="not written by convert"):
            rarebird.convert(tmp_path / "labelTxt", tmp_path / name[0], to="yolo")
        assert mine.read_text() == text
    with pytest.raises(RarebirdError, match="of your own"):
        rarebird.convert(
            tmp_path / "labels", write_layer(tmp_path / "labels.gpkg", [on_map(SHIP)]), to="gpkg"
        )


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_preview_replaces_only_a_preview_and_is_never_imagery(tmp_path, suffix):
    (image,), other = images(tmp_path, "a.tif"), write_image(tmp_path / f"b{suffix}", GREY)
    labels = write_dota(tmp_path / "a.txt", [SHIP])
    for _ in range(2):
        assert rarebird.check(tmp_path, preview=image.with_suffix(suffix)).unlabelled == [
            other.name
        ]
    with pytest.raises(RarebirdError, match="stays"):
        rarebird.check(labels, preview=other)
