import numpy as np
from pycocotools import mask as rle

from coalray.data.boxes import bounds
from tests.data.scenes import OBJECTS, boxes, coco, picture, read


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


def test_a_box_turned_in_cvat_is_turned(tmp_path):
    document = coco([("wood", (20, 22, 60, 28))], attributes={"rotation": 90})
    (photo,) = read(tmp_path, {"a.jpg": picture(), "a.json": document}).photos
    assert boxes(photo) == [("wood", (37, 5, 43, 45))]
