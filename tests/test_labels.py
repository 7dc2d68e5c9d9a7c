import numpy as np
import pytest
from helpers import random_boxes, write_dota, write_text

from rarebird import RarebirdError
from rarebird.core.boxes import canonical
from rarebird.io.labels import read_labels

ROW = "323.40 132.68 496.60 232.68 476.60 267.32 303.40 167.32"


@pytest.mark.parametrize(
    "text",
    [
        f"{ROW} Liquid Cargo Ship 0\n",
        f"{ROW} Liquid Cargo Ship",
        f"{ROW} Liquid Cargo Ship 0.0",
        f"{ROW} Liquid Cargo Ship False # the big one",
        f"\ufeff{ROW} Liquid Cargo Ship 0\r\n\r\n",
        f"imagesource:GoogleEarth\rgsd:null\r{ROW} Liquid Cargo Ship 0\r",
        f"\n  {ROW.replace(' ', chr(9))}  Liquid Cargo Ship  0  \n",
    ],
)
def test_dota_as_people_save_it(tmp_path, text):
    labels = read_labels(write_text(tmp_path / "a.txt", text))
    assert labels.class_names.tolist() == ["Liquid Cargo Ship"]
    assert labels.difficult.tolist() == [False]
    np.testing.assert_allclose(labels.boxes, [[400, 200, 200, 40, 0.523599]], atol=0.01)


def test_difficulty_and_classes_with_numbers(tmp_path):
    text = f"{ROW} ship 1\n{ROW} ship 2\n{ROW} Boeing 747\n{ROW} 1\n"
    labels = read_labels(write_text(tmp_path / "a.txt", text))
    assert labels.class_names.tolist() == ["ship", "ship", "Boeing 747", "1"]
    assert labels.difficult.tolist() == [True, True, False, False]


def test_random_boxes_come_back_even_outside_the_image(tmp_path):
    boxes = random_boxes(np.random.default_rng(0), 100) - (50, 50, 0, 0, 0)
    labels = read_labels(write_dota(tmp_path / "a.txt", boxes))
    np.testing.assert_allclose(labels.boxes, canonical(boxes), atol=1e-6)


def test_nwpu(tmp_path):
    labels = read_labels(
        write_text(tmp_path / "a.txt", "(563,478),(630,573),1 \r\n( 5, 7) ,(9,  20), 10")
    )
    assert labels.upright
    assert labels.class_names.tolist() == ["airplane", "vehicle"]
    assert labels.corners[1].tolist() == [[5, 7], [9, 7], [9, 20], [5, 20]]


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        *(
            (f"{ROW} ship", bad)
            for bad in (ROW, "1 2 3 ship", f"x{ROW} ship", f"nan {ROW[7:]} ship")
        ),
        (f"{ROW} ship", "0 0.1 0.1 0.2 0.1 0.2 0.2 0.1 0.2"),
        (f"{ROW} ship", f"{ROW} 50 60 ship"),
        (f"{ROW} ship", f"{ROW} ship 0.93"),
        (f"{ROW} ship", f"{ROW} ship,0"),
        (f"{ROW} ship", f"001 0.91 {ROW}"),
        (f"{ROW} ship", "0 10 20 50 20 50 60 10 60"),
        (f"{ROW} ship", f"{ROW} ship 0 {ROW} ship 0"),
        *(("(1,2),(3,4),5", bad) for bad in ("(1,2),(3,4),11", "(1,2),(3,", "(1,x),(3,4),1")),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(tmp_path, good, bad):
    write_text(tmp_path / "a.txt", good)
    write_text(tmp_path / "b.txt", f"{good}\n\n{bad}\n")
    with pytest.raises(RarebirdError, match=r"b\.txt, line 3"):
        read_labels(tmp_path)


def test_text_that_is_not_utf8_is_refused(tmp_path):
    (tmp_path / "a.txt").write_text(f"{ROW} bâteau", encoding="cp1252")
    with pytest.raises(RarebirdError, match="UTF-8"):
        read_labels(tmp_path)


@pytest.mark.parametrize("given", ["set", "set/labelTxt", "set/labelTxt/port (1).v2.txt"])
@pytest.mark.parametrize("image_folder", ["images", "labelTxt", "."])
def test_images_are_found_beside_the_labels(tmp_path, given, image_folder):
    root = tmp_path / "港口 é"
    write_text(root / "set/labelTxt/port (1).v2.txt", f"{ROW} ship")
    write_text(root / "set/labelTxt/._port (1).v2.txt", "macOS metadata")
    write_text(root / "set/labelTxt/classes.txt", "ship")
    image = write_text(root / "set" / image_folder / "port (1).v2.TIF", "")
    assert read_labels(root / given).images == {"port (1).v2.TIF": image}


def test_no_folder_of_labels_is_passed_over(tmp_path):
    write_text(tmp_path / "train/labelTxt/a.txt", f"{ROW} ship")
    write_text(tmp_path / "sea/labelTxt/b.txt", "")
    assert sorted(read_labels(tmp_path).images) == ["a", "b"]
    write_text(tmp_path / "val/labelTxt/c.txt", f"{ROW} ship".replace(" ", ","))
    with pytest.raises(RarebirdError, match=r"c\.txt, line 1"):
        read_labels(tmp_path)


def test_images_elsewhere(tmp_path):
    labels = write_text(tmp_path / "one/labels/a.txt", f"{ROW} ship")
    image = write_text(tmp_path / "pictures/deep/a.png", "")
    assert read_labels(labels).images == {"a": None}
    assert read_labels(labels, tmp_path / "pictures").images == {"a.png": image}


def test_two_images_with_one_stem_are_not_guessed_between(tmp_path):
    labels = write_text(tmp_path / "a.txt", f"{ROW} ship")
    tiff, _ = write_text(tmp_path / "a.tif", ""), write_text(tmp_path / "a.png", "")
    with pytest.raises(RarebirdError, match="--images"):
        read_labels(labels)
    assert read_labels(labels, tiff).images == {"a.tif": tiff}


def test_equal_stems_in_two_folders_stay_apart(tmp_path):
    for part in ("train", "val"):
        write_text(tmp_path / part / "labelTxt/a.txt", f"{ROW} {part}")
        write_text(tmp_path / part / "images/a.png", "")
    labels = read_labels(tmp_path)
    assert labels.image_names.tolist() == ["train/images/a.png", "val/images/a.png"]


def test_of_two_label_sets_the_oriented_one_is_used(tmp_path, caplog):
    write_text(tmp_path / "ground truth/a.txt", "(1,2),(3,4),1")
    write_text(tmp_path / "labelTxt/a.txt", f"{ROW} ship")
    write_text(tmp_path / "labelTxt/empty.txt", "")
    with caplog.at_level("INFO"):
        labels = read_labels(tmp_path)
    assert (labels.classes, list(labels.images)) == (["ship"], ["a", "empty"])
    assert "ground truth" in caplog.text
    assert read_labels(tmp_path / "ground truth").classes == ["airplane"]


@pytest.mark.parametrize(
    "part", ["nwpu/train/labelTxt", "nwpu/train/ground truth", "formats/dota/labelTxt"]
)
def test_real_files(real_data, part):
    lines = [
        line for file in (real_data / part).iterdir() for line in file.read_text().splitlines()
    ]
    labels = read_labels(real_data / part)
    assert len(labels) == sum(bool(line.strip()) and ":" not in line for line in lines)
    assert all(labels.images.values())
