import base64
import json

import numpy as np
import pytest
from pycocotools import mask as rle

from coalray.data.images import encode
from coalray.data.sample import bounds
from coalray.errors import UserError
from tests.data.scenes import OBJECTS, boxes, coco, kinds, labelme, picture, read, voc, yolo

BOM = b"\xef\xbb\xbf"
CLEAN = {
    "coco": ("COCO", {"annotations/all.json": coco()}),
    "coco, another machine's path": ("COCO", {"all.json": coco(name="C:\\set\\images\\a.jpg")}),
    "coco, BOM": ("COCO", {"all.json": BOM + json.dumps(coco()).encode()}),
    "voc": ("VOC", {"Annotations/a.xml": voc()}),
    "voc, size 0x0": ("VOC", {"a.xml": voc(size=(0, 0))}),
    "voc, UTF-16": ("VOC", {"a.XML": voc().encode("utf-16")}),
    "labelme": ("LabelMe", {"images/a.json": labelme()}),
    "labelme, renamed": ("LabelMe", {"labels/other.json": labelme()}),
    "yolo, list": ("YOLO", {"labels/a.txt": yolo(), "data.yaml": "names: [wood, iron]"}),
    "yolo, map": ("YOLO", {"labels/a.txt": yolo(), "x.yml": "names: {1: iron, 0: wood}"}),
    "yolo, classes.txt": (
        "YOLO",
        {"images/a.txt": BOM + yolo().encode(), "images/classes.txt": BOM + b"wood\r\niron\r\n"},
    ),
}


@pytest.mark.parametrize("name, files", CLEAN.values(), ids=CLEAN)
def test_every_format_gives_the_same_scene(tmp_path, name, files):
    clutter = {
        "images/._a.jpg": b"x",
        "__MACOSX/a.json": b"x",
        "Thumbs.db": b"x",
        ".DS_Store": b"x",
    }
    data = read(tmp_path, {"images/a.jpg": picture()} | files | clutter)
    assert (data.format, data.problems) == (name, [])
    assert [boxes(photo) for photo in data.photos] == [OBJECTS]


def test_labelme_with_the_photo_inside(tmp_path):
    inside = base64.b64encode(encode(picture())).decode()
    data = read(tmp_path, {"a.json": labelme(imageData=inside)})
    assert boxes(data.photos[0]) == OBJECTS
    assert next(data.samples(data.photos)).image == encode(picture())


def test_labelme_shapes_in_one_group_are_one_object(tmp_path):
    parts = [[[1, 1], [9, 1], [9, 9]], [[20, 20], [30, 20], [30, 30]]]
    shapes = [{"label": "wood", "group_id": 0, "points": points} for points in parts]
    (photo,) = read(tmp_path, {"a.jpg": picture(), "a.json": labelme(shapes=shapes)}).photos
    assert boxes(photo) == [("wood", (1, 1, 30, 30))]
    assert len(photo.objects[0].rings) == 2


def test_voc_in_a_declared_chinese_encoding(tmp_path):
    text = '<?xml version="1.0" encoding="GBK"?>' + voc([("木头", (1, 2, 30.5, 40))])
    data = read(tmp_path, {"皮带 1.v2.JPG": picture(), "皮带 1.v2.xml": text.encode("gbk")})
    assert boxes(data.photos[0]) == [("木头", (1, 2, 30.5, 40))]


def test_xml_expands_no_entity(tmp_path):
    text = '<!DOCTYPE annotation [<!ENTITY e "expanded">]>' + voc([("&e;", (1, 1, 9, 9))])
    files = {"a.jpg": picture(), "a.xml": text, "b.jpg": picture(1), "b.xml": voc()}
    assert read(tmp_path, files).classes == ["iron", "wood"]


def test_a_label_file_cannot_name_a_photo_outside_the_dataset(tmp_path):
    picture().save(tmp_path / "a.jpg")
    with pytest.raises(UserError, match="No photo here is named"):
        read(tmp_path / "set", {"all.json": coco(name="../a.jpg")})


def test_a_coco_mask_in_rle_becomes_an_outline(tmp_path):
    mask = np.zeros((50, 80), np.uint8, order="F")
    mask[5:25, 8:40] = 1
    encoded = {"size": [50, 80], "counts": rle.encode(mask)["counts"].decode()}
    data = read(tmp_path, {"a.jpg": picture(), "a.json": coco(OBJECTS[:1], segmentation=encoded)})
    assert bounds(*data.photos[0].objects[0].rings) == (8, 5, 40, 25)


@pytest.mark.parametrize(
    "labels", [{"a.json": coco(iscrowd=1)}, {"a.xml": voc(extra="<difficult>1</difficult>")}]
)
def test_crowds_and_difficult_objects_are_kept_but_not_counted(tmp_path, labels):
    data = read(tmp_path, {"a.jpg": picture()} | labels)
    assert [item.ignored for item in data.photos[0].instances] == [True, True]
    assert (data.summary().boxes, data.summary().negatives) == ({}, 0)


def test_yolo_judges_each_row_by_itself(tmp_path):
    rows = "0 0.5 0.5 0.5 0.2\n\n1 0.1 0.1 0.5 0.1 0.5 0.5\n"
    (photo,) = read(
        tmp_path, {"a.jpg": picture(), "a.txt": rows, "d.yaml": "names: [no, 1]"}
    ).photos
    assert boxes(photo) == [("no", (20, 20, 60, 30)), ("1", (8, 5, 40, 25))]
    assert [item.rings for item in photo.objects] == [(), ((8, 5, 40, 5, 40, 25),)]


def test_a_yolo_class_beyond_the_list_is_an_error_with_file_and_line(tmp_path):
    with pytest.raises(UserError, match=r"a\.txt, line 2: class 1 "):
        read(tmp_path, {"a.jpg": picture(), "a.txt": yolo(), "classes.txt": "wood"})


def test_undecodable_text_says_to_save_as_utf8(tmp_path):
    text = json.dumps(labelme([("дерево", (1, 1, 9, 9))]), ensure_ascii=False)
    with pytest.raises(UserError, match=r"a\.json: .*Save it as UTF-8"):
        read(tmp_path, {"belt/a.jpg": picture(), "belt/a.json": text.encode("cp1251")})


def test_one_name_in_two_folders_stays_two_photos(tmp_path):
    files = {"classes.txt": "wood\niron"}
    for seed, day in enumerate(["monday", "tuesday"]):
        files[f"images/{day}/a.jpg"] = picture(seed)
        files[f"labels/{day}/a.txt"] = yolo([OBJECTS[seed]])
    assert [boxes(photo) for photo in read(tmp_path, files).photos] == [OBJECTS[:1], OBJECTS[1:]]


def test_labels_whose_photo_is_gone_do_not_move_to_its_namesake(tmp_path):
    files = {
        "monday/a.xml": voc(OBJECTS[:1]),
        "tuesday/a.xml": voc(OBJECTS[1:]),
        "tuesday/a.jpg": picture(),
    }
    data = read(tmp_path, files)
    assert [boxes(photo) for photo in data.photos] == [OBJECTS[1:]]
    assert [problem.file for problem in data.problems] == ["monday/a.xml"]


def test_class_folders(tmp_path):
    names = ["train/coal/1.jpg", "train/gangue/1.jpg", "val/coal/1.jpg"]
    summary = read(tmp_path, {name: picture(n) for n, name in enumerate(names)}).summary()
    assert (summary.format, summary.boxes) == ("class folders", {})
    assert summary.by_split == {"train": {"coal": 1, "gangue": 1}, "val": {"coal": 1}, "test": {}}


def test_of_two_formats_one_is_used_and_named(tmp_path):
    data = read(tmp_path, {"a.jpg": picture(), "a.xml": voc(), "all.json": coco()})
    assert (data.format, kinds(data)) == ("COCO", ["two-formats"])


@pytest.mark.parametrize("photo", ["a.jpg", "images/a.jpg", "train/a.jpg"])
def test_with_no_labels_the_message_lists_what_was_looked_for(tmp_path, photo):
    with pytest.raises(UserError, match=r"Found no labels.*COCO.*LabelMe.*VOC.*YOLO"):
        read(tmp_path, {photo: picture()})
