"""One box in every format: centre (400, 200), 200 × 40, turned 30°, in an image of 1000 × 500."""

import json
import re
import shutil
import zipfile

import numpy as np
import pytest
from helpers import paint, shapely_iou, write_image, write_text
from PIL import Image, ImageOps

from rarebird import RarebirdError
from rarebird.data.shots import draw_shots
from rarebird.io.labels import read_label_set, read_labels

NAME, STEM = "Liquid Cargo Ship", "port (1).v2"
IMAGE = f"{STEM}.TIF"
BOX, UPRIGHT = (400, 200, 200, 40, 0.523599), (400, 200, 200, 40, 0)
POINTS = [(323.40, 132.68), (496.60, 232.68), (476.60, 267.32), (303.40, 167.32)]
FLAT = [value for point in POINTS for value in point]
HEXAGON = [*POINTS[:2], (486.6, 250), *POINTS[2:], (313.4, 150)]


def tags(**values):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())


def voc(*shapes):
    things = "".join(tags(object=tags(name=NAME) + shape) for shape in shapes)
    text = tags(annotation=tags(filename=IMAGE, size=tags(width=1000, height=500)) + things)
    return {f"{STEM}.xml": f'<?xml version="1.0" encoding="UTF-8"?>\n<!-- <a> -->\n{text}'}


def yolo(*values, names=f"names:\n  0: no\n  1: {NAME}"):
    return {f"labels/{STEM}.txt": f"1 {' '.join(map(str, values))}\n", "data.yaml": names}


def shares(points):
    return (np.array(points) / (1000, 500)).ravel()


def cvat(shape):
    image = f'<image name="{IMAGE}" width="1000" height="500">{shape}<tag label="x"/></image>'
    return {"annotations.xml": tags(annotations=tags(version=1.1) + image)}


def label_studio(*values, image="/data/upload/3/0a1b2c3d-port_1.v2.TIF"):
    size = {"original_width": 1000, "original_height": 500}
    results = [{"id": "a", **size, "value": value} for value in values]
    annotations = [{"result": results}, {"result": [], "was_cancelled": True}]
    tasks = [{"data": {"image": image}, "annotations": annotations}, {"data": {"image": "b.png"}}]
    return {"project-1.json": json.dumps(tasks)}


def labelme(kind, points):
    shapes = [{"label": NAME, "shape_type": kind, "points": points, "direction": 0.5}]
    shapes.append({"label": "mast", "shape_type": "point", "points": [[1, 2]]})
    return {f"{STEM}.json": json.dumps({"shapes": shapes, "imagePath": f"..\\old\\{IMAGE}"})}


def coco(**annotation):
    whole = {
        "images": [{"id": 7, "file_name": f"train/{IMAGE}", "width": 1000, "height": 500}],
        "categories": [{"id": 0, "name": "unused"}, {"id": 3, "name": NAME}],
        "annotations": [{"image_id": 7, "category_id": 3, **annotation}],
    }
    return {"annotations/instances.json": json.dumps(whole)}


BNDBOX = tags(bndbox=tags(xmin=300, ymin=180, xmax=500, ymax=220))
ROLABELIMG = tags(robndbox=tags(cx=400, cy=200, w=200, h=40, angle=0.523599))
NUMBERED = {
    f"{axis}{n + 1}": point["xy".index(axis)] for n, point in enumerate(POINTS) for axis in "xy"
}
DIOR = [f"{a}_{c}" for c in ("left_top", "right_top", "right_bottom", "left_bottom") for a in "xy"]
FAIR1M = tags(
    possibleresult=tags(name=NAME),
    points="".join(tags(point=f"{x},{y}") for x, y in [*POINTS, POINTS[0]]),
)
TURNED = {"x": 32.339746, "y": 26.535898, "width": 20, "height": 8, "rotation": 30}
CVAT_BOX = f'<box label="{NAME}" xtl="300" ytl="180" xbr="500" ybr="220"'
CVAT_POINTS = ";".join(f"{x},{y}" for x, y in HEXAGON)
MIN = {
    "image": f"s3://b/{IMAGE}?key=1",
    "label": [TURNED | {"rectanglelabels": [NAME], "original_width": 1000, "original_height": 500}],
}

ORIENTED = {
    "DOTA": {f"labelTxt/{STEM}.txt": f"gsd:1\n{' '.join(map(str, FLAT))} {NAME} 0\n"},
    "YOLO OBB": yolo(*shares(POINTS)),
    "YOLO OBB, with a score": yolo(*shares(POINTS), 0.9, names=f"names: [a, {NAME}]"),
    "YOLO polygon": yolo(*shares(HEXAGON)),
    "roLabelImg": voc(ROLABELIMG),
    "roLabelImg, w short": voc(tags(robndbox=tags(cx=400, cy=200, w=40, h=200, angle=2.094395))),
    "DIOR-R": voc(tags(robndbox=tags(**dict(zip(DIOR, FLAT, strict=True))), angle=7)),
    "SSDD": voc(
        BNDBOX + tags(rotated_bndbox=tags(rotated_bbox_cx=1, rotated_bbox_w=2, **NUMBERED))
    ),
    "VOC from CVAT": voc(BNDBOX + tags(attributes=tags(attribute=tags(name="rotation", value=30)))),
    "FAIR1M": {f"labelXml/{STEM}.xml": tags(annotation=tags(objects=tags(object=FAIR1M)))},
    "CVAT": cvat(f'{CVAT_BOX} rotation="30"/><points label="x" points="1,2"/>'),
    "CVAT polygon": cvat(f'<polygon label="{NAME}" points="{CVAT_POINTS}"/>'),
    "Label Studio": label_studio(TURNED | {"rectanglelabels": [NAME]}),
    "Label Studio, class apart": label_studio(
        TURNED, TURNED | {"labels": [NAME]}, image="/data/local-files/?d=x/port%20%281%29.v2.TIF"
    ),
    "Label Studio polygon": label_studio(
        {"points": (np.array(HEXAGON) / (10, 5)).tolist(), "polygonlabels": [NAME]}
    ),
    "Label Studio JSON-MIN": {"min.json": json.dumps([MIN])},
    "LabelMe polygon": labelme("polygon", HEXAGON),
    "LabelMe oriented": labelme("oriented_rectangle", POINTS),
    "X-AnyLabeling": labelme("rotation", POINTS),
    "COCO polygon": coco(segmentation=[FLAT], bbox=[1, 2, 3, 4, 5]),
    "COCO in two parts": coco(segmentation=[FLAT[:6], FLAT[2:]]),
    "COCO from CVAT": coco(segmentation=[], bbox=[300, 180, 200, 40], attributes={"rotation": 30}),
    "CSV": {
        "found.csv": f"Class,image,x1,y1,x2,y2,x3,y3,x4,y4\n{NAME},{IMAGE},{str(FLAT)[1:-1]}\n"
    },
    "Task 1": {f"task1/Task1_{NAME}.txt": f"{STEM} 0.9 {' '.join(map(str, FLAT))}\n"},
}
UPRIGHTS = {
    "YOLO": yolo(0.4, 0.4, 0.2, 0.08),
    "VOC": voc(BNDBOX + tags(part=tags(name="mast", bndbox=tags(xmin=1, ymin=1, xmax=2, ymax=2)))),
    "CVAT": cvat(f"{CVAT_BOX}/>"),
    "Label Studio": label_studio(TURNED | {"x": 30, "y": 36, "rotation": 0, "labels": [NAME]}),
    "LabelMe": labelme("rectangle", [[500, 220], [300, 180]]),
    "X-AnyLabeling": labelme("rectangle", [[300, 180], [500, 180], [500, 220], [300, 220]]),
    "COCO mask": coco(segmentation={"counts": "abc"}, bbox=[300, 180, 200, 40]),
}


@pytest.fixture
def folder(tmp_path):
    write_image(tmp_path / "港口 é/images" / IMAGE, np.zeros((500, 1000), np.uint8), driver="GTiff")
    return tmp_path / "港口 é"


def save(folder, texts, as_windows_does=False):
    if as_windows_does:
        texts = {
            name: "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n" for name, text in texts.items()
        }
    first, *_ = (write_text(folder / name, text) for name, text in texts.items())
    return first


@pytest.mark.parametrize("as_windows_does", [False, True])
@pytest.mark.parametrize(
    ("texts", "box"),
    [pytest.param(texts, BOX, id=name) for name, texts in ORIENTED.items()]
    + [pytest.param(texts, UPRIGHT, id=f"upright {name}") for name, texts in UPRIGHTS.items()],
)
def test_the_worked_box(folder, texts, box, as_windows_does):
    file = save(folder, texts, as_windows_does)
    for given in (file, folder):
        labels = read_labels(given)
        np.testing.assert_allclose(labels.boxes, [box], atol=0.01)
        assert labels.class_names.tolist() == [NAME]
        assert labels.images == {IMAGE: folder / "images" / IMAGE}
        assert labels.upright == (box == UPRIGHT)


def test_hrsc(folder):
    ship = tags(
        Class_ID=100000007, mbox_cx=400, mbox_cy=200, mbox_w=200, mbox_h=40, mbox_ang=0.523599
    )
    labels = read_labels(save(folder, {f"{STEM}.xml": tags(HRSC_Image=tags(HRSC_Object=ship))}))
    np.testing.assert_allclose(labels.corners, [POINTS], atol=0.01)
    assert labels.classes == ["Arleigh-Burke"]


def test_one_voc_file_may_mix_upright_and_turned_objects(folder):
    labels = read_labels(save(folder, voc(BNDBOX, ROLABELIMG + tags(difficult=1))))
    np.testing.assert_allclose(labels.boxes, [UPRIGHT, BOX], atol=1e-6)
    assert (labels.upright, labels.difficult.tolist()) == (False, [False, True])


def test_a_yolo_box_past_the_border_keeps_its_shape(folder):
    labels = read_labels(save(folder, yolo(*shares(np.subtract(POINTS, (380, -280))))))
    np.testing.assert_allclose(labels.boxes, [(20, 480, *BOX[2:])], atol=0.01)


def test_a_yolo_set_with_splits_and_lists(tmp_path, caplog):
    for split, width in (("train", 1000), ("val", 2000)):
        write_image(tmp_path / f"images/{split}/a.png", np.zeros((500, width), np.uint8))
        write_text(tmp_path / f"labels/{split}/a.txt", "0 0.5 0.5 0.1 0.1")
        write_text(tmp_path / f"{split}.txt", f"./images/{split}/a.png")
    write_text(tmp_path / "README.roboflow.txt", "1 2 3 4 5 6 7 8 and so on")
    for given in (write_text(tmp_path / "boats.yml", "names: ['007']"), tmp_path):
        labels = read_labels(given)
        assert (labels.classes, labels.boxes[:, 2].tolist()) == (["007"], [100, 200])
    assert not caplog.text


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (coco(bbox=[400, 200, 200, 40, -30]), "annotation 1: a bbox of five numbers is ambiguous"),
        (coco(bbox=[1, 2, 3, "wide"]), r"annotations\[0\].bbox\[3\]"),
        (coco(bbox=[1, 2, 3, 4], category_id=9), "category_id is not listed"),
        (yolo(0.4, 0.4, 0.2, 0.08, names="names: [a]"), "line 1: the class 1 has no name in"),
        (yolo(0.4, 0.4, 0.2, 0.08, names="names:\n  1:"), "has no name in .*data.yaml"),
        (yolo(0.4, 0.4, 0.2, 0.08, names=""), "data.yaml, at the top: Input should be keys"),
        ({"a.csv": "Ships\nimage,class,x1,y1,x2,y2,x3,y3,x4,y4"}, "'image' in its first row"),
        (yolo(0.4, 0.4, 0.2, 0.08, names="names: [a"), "data.yaml is not YAML"),
        ({"other.txt": "0 0.5 0.5 0.1 0.1"}, "--images"),
        (voc(BNDBOX, BNDBOX.replace("300", "")), "object 2: expected a number"),
        (voc(""), "object 1: expected a bndbox"),
        (cvat(f'<polygon label="{NAME}" points="1,2;3,4"/>'), "shape 1: expected a polygon"),
        ({"a.xml": "<annotations><track/></annotations>"}, "CVAT for images"),
        (labelme("polygon", [[1, 2], [3, None]]), r"shapes\[0\].points\[1\]"),
        ({"a.json": '{"shapes": ['}, "not whole JSON"),
        (voc(BNDBOX) | {"b.xml": "<annot"}, "b.xml is not whole XML"),
    ],
)
def test_a_fault_is_named(folder, texts, message):
    save(folder, texts)
    with pytest.raises(RarebirdError, match=message):
        read_labels(folder)


@pytest.mark.parametrize("upright", ["VOC", "YOLO", "COCO mask"])
@pytest.mark.parametrize("oriented", ["roLabelImg", "COCO polygon", "LabelMe polygon"])
def test_of_two_sets_the_oriented_is_used_and_a_subfolder_picks_the_other(
    folder, caplog, upright, oriented
):
    save(folder / "a", UPRIGHTS[upright])
    save(folder / "b", ORIENTED[oriented] | {"scene.tif.aux.xml": "<PAMDataset/>"})
    with caplog.at_level("INFO"):
        assert not read_labels(folder, folder / "images").upright
    assert str(folder / "a") in caplog.text
    assert read_labels(folder / "a", folder / "images").upright


def test_drawn_labels_are_used_before_the_finds_beside_them(folder):
    row = f"{IMAGE},found,0.5,{str(FLAT)[1:-1]}"
    save(
        folder, UPRIGHTS["VOC"] | {"found.csv": f"image,class,score,x1,y1,x2,y2,x3,y3,x4,y4\n{row}"}
    )
    assert read_label_set(folder).format == "VOC"


def test_a_fault_in_a_zip_is_named_by_its_place_there(folder):
    with zipfile.ZipFile(folder / "task.zip", "w") as archive:
        archive.writestr("voc/a.xml", *voc("").values())
    with pytest.raises(RarebirdError, match=re.escape(f"{folder}/task.zip/voc/a.xml, object 1")):
        read_labels(folder / "task.zip")


@pytest.mark.parametrize(("attributes", "difficult"), [({"occluded": False}, False), ({}, True)])
def test_a_mask_from_cvat_is_not_a_crowd(folder, attributes, difficult):
    mask = {"segmentation": {"counts": [1]}, "bbox": [1, 2, 3, 4], "iscrowd": 1}
    labels = read_labels(save(folder, coco(**mask, attributes=attributes)))
    assert labels.difficult.tolist() == [difficult]


def test_json_min_gives_the_newest_annotation_and_no_task_that_is_not_done(folder):
    rows = [MIN | {"annotation_id": 9}, {"image": MIN["image"], "annotation_id": 4}]
    rows.append({"image": "undone.png", "annotation_id": None})
    labels = read_labels(save(folder, {"min.json": json.dumps(rows)}))
    assert (list(labels.images), len(labels)) == ([IMAGE], 1)


@pytest.mark.parametrize("other", [{"to_name": "right"}, {"item_index": 1}])
def test_boxes_on_two_images_of_a_task_are_not_put_on_one(folder, other):
    region = {"to_name": "left", "original_width": 9, "original_height": 9, "value": TURNED}
    task = {"data": {"left": IMAGE}, "annotations": [{"result": [region, region | other]}]}
    with pytest.raises(RarebirdError, match="several images"):
        read_labels(save(folder, {"tasks.json": json.dumps([task])}))


@pytest.mark.parametrize(
    ("kind", "image", "size", "zoom"),
    [
        ("Label Studio", IMAGE, (3000, 1500), 3),
        ("COCO polygon", f"{STEM}.png", (3000, 1501), 3),
        ("COCO polygon", f"{STEM}.png", (3000, 500), 1),  # another shape is not a copy
        ("COCO polygon", IMAGE, (3000, 1500), 1),
    ],
)
def test_boxes_drawn_on_a_smaller_copy_land_on_the_scene(tmp_path, kind, image, size, zoom):
    Image.new("L", size).save(tmp_path / image)
    labels = read_labels(save(tmp_path, ORIENTED[kind]))
    np.testing.assert_allclose(labels.corners, [np.multiply(POINTS, zoom)], atol=0.6)


def test_yolo_splits_that_are_lists_or_lie_under_two_images_folders(tmp_path):
    for split in ("train", "val", "unlisted"):
        write_image(tmp_path / f"images/set/images/{split}/a.png", np.zeros((9, 9), np.uint8))
        write_text(tmp_path / f"images/set/labels/{split}/a.txt", "0 0.5 0.5 0.1 0.1")
    write_text(tmp_path / "train.txt", "./images/set/images/train/a.png")
    text = "names: [a]\ntrain: train.txt\nval: images/set/images/val"
    labels = read_labels(write_text(tmp_path / "data.yaml", text))
    assert labels.image_names.tolist() == ["train/a.png", "val/a.png"]


def test_a_zip_as_cvat_exports_it(folder):
    with zipfile.ZipFile(folder / "task.zip", "w") as archive:
        archive.writestr(*next(iter(ORIENTED["CVAT"].items())))
    assert read_labels(folder / "task.zip").images == {IMAGE: folder / "images" / IMAGE}
    with zipfile.ZipFile(folder / "task.zip", "a") as archive:
        archive.write(folder / "images" / IMAGE, f"images/{IMAGE}")
    shutil.rmtree(folder / "images")
    assert draw_shots(read_labels(folder / "task.zip")).images[0].scene.width == 1000


@pytest.mark.parametrize("tool_turns_photos", [True, False])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_land_on_the_objects_of_a_turned_photo(tmp_path, orientation, tool_turns_photos):
    def bright_envelope(picture):
        return picture.convert("L").point(lambda value: value > 150).getbbox()

    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(paint((300, 200), [(60, 40, 50, 30, 0)])).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as stored:
        shown = ImageOps.exif_transpose(stored)
        seen = shown if tool_turns_photos else stored.copy()
    sides = dict(zip(("xmin", "ymin", "xmax", "ymax"), bright_envelope(seen), strict=True))
    about = tags(
        size=tags(width=seen.width, height=seen.height), object=tags(name="a", bndbox=tags(**sides))
    )
    (box,) = read_labels(write_text(tmp_path / "a.xml", tags(annotation=about))).boxes
    left, top, right, bottom = bright_envelope(shown)
    assert (
        shapely_iou(box, ((left + right) / 2, (top + bottom) / 2, right - left, bottom - top, 0))
        > 0.99
    )


@pytest.mark.parametrize(
    ("part", "count", "first", "upright"),
    [
        ("formats/dior-r", 1, ("golffield", 408.5, 454.5, 551, 435), False),
        ("formats/hrsc", 1, ("Aircraft-carrier", 341.21, 443.33, 778.43, 178.26), False),
        ("rasters/neon", 61, ("Tree", 215, 78.5, 24, 23), True),
        ("rasters/spacenet", 43, ("geotiff_labels", 74.98, 468.51, 49.6, 20.23), False),
    ],
)
def test_real_files(real_data, part, count, first, upright):
    labels = read_labels(real_data / part)
    assert (len(labels), labels.class_names[0], labels.upright) == (count, first[0], upright)
    np.testing.assert_allclose(labels.boxes[0, :4], first[1:], atol=0.02)


def test_ssdd_agrees_with_its_dota_copy(real_data):
    original, copy = (
        read_labels(real_data / "ssdd/train" / each) for each in ("Annotations", "labelTxt")
    )
    assert original.images == copy.images
    assert min(map(shapely_iou, original.boxes, copy.boxes, strict=True)) > 0.9


@pytest.mark.parametrize("unseen", ["\0", "\u200b", "\ufeff"])
@pytest.mark.parametrize("kind", ["DOTA", "CSV"])
def test_an_unseen_character_makes_no_second_class(folder, kind, unseen):
    texts = {name: text.replace(NAME, NAME + unseen) for name, text in ORIENTED[kind].items()}
    assert read_labels(save(folder, texts)).classes == [NAME]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("kind", ORIENTED)
def test_the_worked_box_in_utf_16(folder, kind, encoding):
    save(folder, ORIENTED[kind])
    for name, text in ORIENTED[kind].items():
        text = "\ufeff" + text.replace("UTF-8", "UTF-16")
        (folder / name).write_text(text, encoding=encoding, newline="\r\n")
    np.testing.assert_allclose(read_labels(folder).boxes, [BOX], atol=0.02)


def save_second_xml(folder, declared, saved):
    text = save(folder, voc(BNDBOX)).read_text().replace("UTF-8", declared)
    text = text.replace(NAME, "bâteau").replace(IMAGE, "b.png")
    (folder / "b.xml").write_text(text, encoding=saved)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_one_xml_file_in_another_encoding_is_read_with_the_rest(folder, encoding):
    save_second_xml(folder, encoding, encoding)
    assert sorted(read_labels(folder).class_names) == [NAME, "bâteau"]


@pytest.mark.parametrize(
    ("declared", "saved"), [("utf-8", "utf-16"), ("utf-16", "utf-8"), ("GB2312", "utf-8")]
)
def test_xml_that_declares_the_wrong_encoding_is_named(folder, declared, saved):
    save_second_xml(folder, declared, saved)
    with pytest.raises(
        RarebirdError, match=r"b\.xml.*(encoding .* declaration|declares an encoding)"
    ):
        read_labels(folder)
