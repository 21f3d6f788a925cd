import base64
import json

import numpy as np
import pytest
from pycocotools import mask as rle

from coalray.data.boxes import bounds
from coalray.data.images import encode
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


@pytest.mark.parametrize("suffix", ["jpg", "JPG", "jpeg", "bmp", "tif", "webp"])
def test_a_photo_is_read_by_content_under_any_name(tmp_path, suffix):
    data = read(
        tmp_path, {f"лента 1.v2.{suffix}": encode(picture(), "PNG"), "лента 1.v2.xml": voc()}
    )
    assert (data.problems, boxes(data.photos[0])) == ([], OBJECTS)


def test_a_photo_whose_exif_is_damaged_is_read(tmp_path):
    picture().save(tmp_path / "a.jpg", dpi=(72, 72), exif=b"Exif\0\0not a TIFF header")
    assert boxes(read(tmp_path, {"a.xml": voc()}).photos[0]) == OBJECTS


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
    assert len(photo.objects[0].polygons) == 2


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
    with pytest.raises(UserError, match="There is no photo for"):
        read(tmp_path / "set", {"all.json": coco(name="../a.jpg")})


def test_a_coco_mask_in_rle_becomes_an_outline(tmp_path):
    mask = np.zeros((50, 80), np.uint8, order="F")
    mask[5:25, 8:40] = 1
    encoded = {"size": [50, 80], "counts": rle.encode(mask)["counts"].decode()}
    data = read(tmp_path, {"a.jpg": picture(), "a.json": coco(OBJECTS[:1], segmentation=encoded)})
    assert bounds(*data.photos[0].objects[0].polygons) == (8, 5, 40, 25)


def test_crowds_are_kept_but_not_counted(tmp_path):
    data = read(tmp_path, {"a.jpg": picture(), "a.json": coco(iscrowd=1)})
    assert [item.ignored for item in data.photos[0].instances] == [True, True]
    assert (data.summary().boxes, data.summary().negatives) == ({}, 0)


def test_a_box_just_past_the_edge_is_dropped_and_its_photo_kept(tmp_path):
    data = read(tmp_path, {"a.jpg": picture(), "a.xml": voc([*OBJECTS, ("wood", (9, -20, 30, 0))])})
    assert (boxes(data.photos[0]), kinds(data)) == (OBJECTS, ["box-outside-image"])


def test_yolo_judges_each_row_by_itself(tmp_path):
    rows = "0 0.5 0.5 0.5 0.2\n\n1 0.1 0.1 0.5 0.1 0.5 0.5\n"
    (photo,) = read(
        tmp_path, {"a.jpg": picture(), "a.txt": rows, "d.yaml": "names: [no, 1]"}
    ).photos
    assert boxes(photo) == [("no", (20, 20, 60, 30)), ("1", (8, 5, 40, 25))]
    assert [item.polygons for item in photo.objects] == [(), ((8, 5, 40, 5, 40, 25),)]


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


@pytest.mark.parametrize("other", ["cam1/2.jpg", "elsewhere/2.jpg"])
def test_a_coco_image_that_is_gone_does_not_label_its_namesake(tmp_path, other):
    document = coco(name="cam1/1.jpg")
    document["images"].append({"id": 1, "file_name": "cam2/1.jpg"})
    data = read(tmp_path, {"all.json": document, "cam2/1.jpg": picture(), other: picture(1)})
    assert [(photo.path, boxes(photo)) for photo in data.photos] == [("cam2/1.jpg", [])]
    assert "missing-photo" in kinds(data)


def test_an_orphan_label_does_not_label_another_days_photo(tmp_path):
    files = {
        "day1/a.xml": voc(),
        "day1/b.xml": voc(),
        "day1/b.jpg": picture(),
        "day2/a.jpg": picture(1),
    }
    data = read(tmp_path, files)
    assert ([p.path for p in data.photos], kinds(data)) == (
        ["day1/b.jpg"],
        ["missing-photo", "unlabelled"],
    )


def test_the_standard_voc_layout_with_masks(tmp_path):
    files = {
        "Annotations/a.xml": voc(),
        "JPEGImages/a.jpg": picture(),
        "SegmentationClass/a.png": picture(1),
    }
    files |= {"ImageSets/Main/train.txt": "a", "ImageSets/Layout/val.txt": "a 1"}
    data = read(tmp_path, files)
    assert ([(p.path, p.split) for p in data.photos], data.problems) == (
        [("JPEGImages/a.jpg", "train")],
        [],
    )


def test_a_stray_class_list_is_passed_over_and_a_conflicting_one_is_refused(tmp_path):
    files = {"images/a.jpg": picture(), "labels/a.txt": yolo(), "labels/classes.txt": "wood\niron"}
    assert boxes(read(tmp_path, files | {"old/x.yaml": "names: [cat, dog]"}).photos[0]) == OBJECTS
    with pytest.raises(UserError, match="name the classes differently"):
        read(tmp_path, {"data.yaml": "names: [iron, wood]"})


def test_yolo_keypoints_are_no_polygon_and_an_orphan_file_is_reported(tmp_path):
    files = {"a.jpg": picture(), "a.txt": "0 .5 .5 .2 .2 .45 .55", "gone.txt": ""}
    data = read(tmp_path, files | {"data.yaml": "names: [wood]\nkpt_shape: [1, 2]"})
    assert (boxes(data.photos[0]), kinds(data)) == ([("wood", (32, 20, 48, 30))], ["missing-photo"])


def test_labelme_with_the_photo_inside_and_beside_keeps_the_photos_split(tmp_path):
    inside = labelme(imageData=base64.b64encode(encode(picture())).decode())
    data = read(tmp_path, {"labels/a.json": inside, "images/a.jpg": picture(), "test.txt": "a.jpg"})
    assert ([(p.path, p.split) for p in data.photos], data.problems) == (
        [("images/a.jpg", "test")],
        [],
    )


def test_labelmes_reserved_labels_are_no_classes(tmp_path):
    objects = [*OBJECTS, ("__ignore__", (0, 0, 9, 9)), ("_background_", (0, 0, 80, 50))]
    (photo,) = read(tmp_path, {"a.jpg": picture(), "a.json": labelme(objects)}).photos
    assert (boxes(photo), len(photo.instances)) == (OBJECTS, 3)


def test_a_box_turned_in_cvat_is_turned(tmp_path):
    document = coco([("wood", (20, 22, 60, 28))], attributes={"rotation": 90})
    (photo,) = read(tmp_path, {"a.jpg": picture(), "a.json": document}).photos
    assert boxes(photo) == [("wood", (37, 5, 43, 45))]


def test_an_outline_that_is_not_on_its_box_is_dropped(tmp_path):
    document = coco(OBJECTS[:1], segmentation=[[0.1, 0.1, 0.5, 0.1, 0.5, 0.5]])
    data = read(tmp_path, {"a.jpg": picture(), "a.json": document})
    assert (data.photos[0].objects[0].polygons, kinds(data)) == ((), ["outline-off-box"])


def test_labels_in_an_unknown_format_are_not_mistaken_for_class_folders(tmp_path):
    with pytest.raises(UserError, match=r"export\.json is none of these"):
        read(tmp_path, {"upload/1/a.jpg": picture(), "export.json": [{"image": "a.jpg"}]})


@pytest.mark.parametrize("closing", [[], [8, 5]])
def test_a_boxs_own_corners_are_no_outline(tmp_path, closing):
    document = coco(OBJECTS[:1], segmentation=[[8, 5, 40, 5, 40, 25, 8, 25, *closing]])
    data = read(tmp_path, {"a.jpg": picture(), "a.json": document})
    assert (data.photos[0].objects[0].polygons, kinds(data)) == ((), [])
