import math

import pytest

from tests.data.scenes import boxes, picture, read, voc


def test_voc_in_a_declared_chinese_encoding(tmp_path):
    text = '<?xml version="1.0" encoding="GBK"?>' + voc([("木头", (1, 2, 30.5, 40))])
    data = read(tmp_path, {"皮带 1.v2.JPG": picture(), "皮带 1.v2.xml": text.encode("gbk")})
    assert boxes(data.photos[0]) == [("木头", (1, 2, 30.5, 40))]


def test_xml_expands_no_entity(tmp_path):
    text = '<!DOCTYPE annotation [<!ENTITY e "expanded">]>' + voc([("&e;", (1, 1, 9, 9))])
    files = {"a.jpg": picture(), "a.xml": text, "b.jpg": picture(1), "b.xml": voc()}
    assert read(tmp_path, files).classes == ["iron", "wood"]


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


EDGES = "<bndbox><xmin>20</xmin><ymin>22,0</ymin><xmax>60</xmax><ymax>28</ymax></bndbox>"
ANGLE = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
POINTS = "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in [(37, 5), (43, 5), (40, 45)])


@pytest.mark.parametrize(
    "shape",
    [
        EDGES + ANGLE,
        f"<robndbox><cx>40</cx><cy>25</cy><w>40</w><h>6</h><angle>{math.pi / 2}</angle></robndbox>",
        f"<polygon>{POINTS}</polygon>",
    ],
    ids=["CVAT", "roLabelImg", "LabelMe 3"],
)
def test_turned_boxes_outlines_and_deleted_shapes(tmp_path, shape):
    deleted = f"<object><name>iron</name><deleted>1</deleted>{EDGES}</object>"
    text = f"<annotation><object><name>wood</name>{shape}</object>{deleted}</annotation>"
    data = read(tmp_path, {"a.jpg": picture(), "a.xml": text})
    assert boxes(data.photos[0]) == [("wood", (37, 5, 43, 45))]
