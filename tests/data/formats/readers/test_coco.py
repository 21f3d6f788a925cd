import numpy as np
import pytest
from pycocotools import mask as rle

from coalray.data.boxes import bounds
from tests.data.scenes import OBJECTS, boxes, coco, picture, read

RUNS = [30, 20] * 40 + [2000]
"""A mask of the box (0, 30, 40, 50)."""


def test_a_coco_mask_in_rle_becomes_an_outline(tmp_path):
    mask = np.zeros((50, 80), np.uint8, order="F")
    mask[5:25, 8:40] = 1
    encoded = {"size": [50, 80], "counts": rle.encode(mask)["counts"].decode()}
    data = read(tmp_path, {"a.jpg": picture(), "a.json": coco(OBJECTS[:1], segmentation=encoded)})
    assert bounds(*data.photos[0].objects[0].polygons) == (8, 5, 40, 25)


def test_crowds_are_kept_but_not_counted_as_objects(tmp_path):
    document = coco([*OBJECTS, ("wood", (0, 30, 40, 50))])
    document["annotations"][2] |= {"iscrowd": 1, "segmentation": {"size": [50, 80], "counts": RUNS}}
    data = read(tmp_path, {"a.jpg": picture(), "a.json": document})
    assert [item.ignored for item in data.photos[0].instances] == [False, False, True]
    summary = data.summary()
    assert (summary.boxes, summary.ignored_regions) == ({"iron": 1, "wood": 1}, 1)


def test_a_mask_that_cvat_calls_a_crowd_is_an_object(tmp_path):
    mask = {"size": [50, 80], "counts": RUNS}
    objects = [("wood", (0, 30, 40, 50))]
    document = coco(objects, iscrowd=1, segmentation=mask, attributes={"occluded": False})
    assert boxes(read(tmp_path, {"a.jpg": picture(), "a.json": document}).photos[0]) == objects


def test_a_class_with_only_crowds_is_reported(tmp_path):
    document = coco()
    document["annotations"][0]["iscrowd"] = 1
    (problem,) = read(tmp_path, {"a.jpg": picture(), "a.json": document}).problems
    assert problem.kind == "only-ignored" and "of wood" in problem.message


def test_a_flat_polygon_is_a_polygon(tmp_path):
    document = coco(OBJECTS[:1], segmentation=[8, 5, 40, 5, 40, 25])
    (photo,) = read(tmp_path, {"a.jpg": picture(), "a.json": document}).photos
    assert photo.objects[0].polygons == ((8, 5, 40, 5, 40, 25),)


@pytest.mark.parametrize(
    "deleted",
    [{"bbox": [0, 0, 0, 0]}, {"bbox": [], "segmentation": [[]]}, {"deleted": True}],
)
def test_a_deleted_shape_marks_no_object(tmp_path, deleted):
    document = coco()
    document["annotations"].append(document["annotations"][0] | {"bbox": [1, 1, 5, 5]} | deleted)
    data = read(tmp_path, {"a.jpg": picture(), "a.json": document})
    assert (boxes(data.photos[0]), data.problems) == (OBJECTS, [])


def test_a_box_turned_in_cvat_is_turned(tmp_path):
    document = coco([("wood", (20, 22, 60, 28))], attributes={"rotation": 90})
    (photo,) = read(tmp_path, {"a.jpg": picture(), "a.json": document}).photos
    assert boxes(photo) == [("wood", (37, 5, 43, 45))]
