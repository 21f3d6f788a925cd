import json

import pytest

from coalray.config.settings import DataSettings
from coalray.errors import UserError
from tests.data.scenes import OBJECTS, boxes, coco, kinds, labelme, mask, picture, read, voc, yolo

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


@pytest.mark.parametrize(
    "files, choice",
    [
        ({"seg/{}.json": labelme(OBJECTS[1:]), "det/{}.txt": yolo(OBJECTS[:1])}, "det"),
        ({"images/{}.json": labelme(OBJECTS[1:]), "images/{}.txt": yolo(OBJECTS[:1])}, "yolo"),
        ({"labels/{}.txt": yolo(OBJECTS[1:]), "new/{}.txt": yolo(OBJECTS[:1])}, "new"),
    ],
)
def test_of_two_label_sets_the_user_can_choose_as_the_message_says(tmp_path, files, choice):
    files = {name.format(n): text for name, text in files.items() for n in "ab"}
    files |= {"images/a.jpg": picture(), "images/b.jpg": picture(1), "classes.txt": "wood\niron"}
    data = read(tmp_path, files)
    (problem,) = data.problems
    assert data.classes == ["iron"] and problem.message.endswith(f"--set data.labels={choice}.")
    chosen = read(tmp_path, {}, DataSettings(labels=choice))
    assert (chosen.summary().boxes, chosen.problems) == ({"wood": 2}, [])


def test_of_two_coco_files_one_can_be_chosen(tmp_path):
    data = read(tmp_path, {"a.jpg": picture(), "v1.json": coco(), "v2.json": coco(OBJECTS[:1])})
    assert kinds(data) == ["two-label-sets"]
    assert read(tmp_path, {}, DataSettings(labels="v2.json")).classes == ["wood"]


@pytest.mark.parametrize("choice, cause", [("dte", "no such folder"), ("coco", "only VOC")])
def test_a_choice_of_labels_that_are_not_there_is_refused(tmp_path, choice, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, {"a.jpg": picture(), "a.xml": voc()}, DataSettings(labels=choice))


@pytest.mark.parametrize(
    "files, cause",
    [
        ({"masks/a.png": mask(), "masks/b.png": mask()}, "segmentation masks"),
        ({"masks/a.jpg": mask(), "masks/b.jpg": mask()}, "segmentation masks"),
        ({"wood/a_mask.png": mask()}, "segmentation masks"),
        ({"p.json": [{"annotations": [{"completed_by": 1}]}]}, "Label Studio.*as COCO"),
        ({"p.csv": "annotation_id,image,label\n1,/data/upload/1/a.jpg,x"}, "Label Studio"),
        ({"boxes.xlsx": b"PK"}, "boxes.xlsx is none of these"),
        ({"gt.txt": "a.jpg 8,5,40,25,0"}, "gt.txt is none of these"),
        ({"labels.zip": b"PK"}, "Unpack it"),
    ],
)
def test_folders_are_not_classes_if_anything_suggests_other_labels(tmp_path, files, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, {"wood/a.jpg": picture(), "iron/b.jpg": picture(1)} | files)
    assert {"iron", "wood"} <= set(read(tmp_path, {}, DataSettings(labels="folders")).classes)


def test_masks_that_are_named_apart_from_their_photos_are_no_class(tmp_path):
    with pytest.raises(UserError, match="segmentation masks"):
        read(tmp_path, {"images/image_1.jpg": picture(), "masks/mask_1.png": mask()})


def test_days_are_not_classes(tmp_path):
    with pytest.raises(UserError, match="Found no labels"):
        read(tmp_path, {"day1/a.jpg": picture(), "2024-05-02/b.jpg": picture(1)})


def test_a_set_with_no_object_is_refused_with_the_likely_cause(tmp_path):
    with pytest.raises(UserError, match=r"all empty.*CVAT"):
        read(tmp_path, {"a.jpg": picture(), "a.txt": "", "obj.names": "wood"})
