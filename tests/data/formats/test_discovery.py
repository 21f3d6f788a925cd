import json

import pytest

from coalray.errors import UserError
from tests.data.scenes import OBJECTS, boxes, coco, kinds, labelme, picture, read, voc, yolo

BOM = b"\xef\xbb\xbf"


CLEAN = {
    "coco": ("COCO", {"annotations/all.json": coco()}),
    "coco, another machine's path": ("COCO", {"all.json": coco(name="C:\\set\\images\\a.jpg")}),
    "coco, BOM": ("COCO", {"all.json": BOM + json.dumps(coco()).encode()}),
    "voc": ("VOC", {"Annotations/a.xml": voc()}),
    "voc, size 0x0": ("VOC", {"a.xml": voc(size=(0, 0))}),
    "voc, difficult": ("VOC", {"a.xml": voc(extra="<difficult>1</difficult>")}),
    "voc, UTF-16": ("VOC", {"a.XML": voc().encode("utf-16")}),
    "labelme": ("LabelMe", {"images/a.json": labelme()}),
    "labelme, BOM": ("LabelMe", {"images/a.json": BOM + json.dumps(labelme()).encode()}),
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


def test_of_two_formats_one_is_used_and_named(tmp_path):
    data = read(tmp_path, {"a.jpg": picture(), "a.xml": voc(), "all.json": coco()})
    assert (data.format, kinds(data)) == ("COCO", ["two-formats"])


@pytest.mark.parametrize("photo", ["a.jpg", "images/a.jpg", "train/a.jpg"])
def test_with_no_labels_the_message_lists_what_was_looked_for(tmp_path, photo):
    with pytest.raises(UserError, match=r"Found no labels.*COCO.*LabelMe.*VOC.*YOLO"):
        read(tmp_path, {photo: picture()})


def test_labels_in_an_unknown_format_are_not_mistaken_for_class_folders(tmp_path):
    with pytest.raises(UserError, match=r"export\.json is none of these"):
        read(tmp_path, {"upload/1/a.jpg": picture(), "export.json": [{"image": "a.jpg"}]})
