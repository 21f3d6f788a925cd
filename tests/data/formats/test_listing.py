import json

import pytest

from coalray.config.settings import DataSettings
from coalray.errors import UserError
from tests.data.scenes import boxes, labelme, picture, read, voc


def test_undecodable_text_says_to_save_as_utf8(tmp_path):
    text = json.dumps(labelme([("дерево", (1, 1, 9, 9))]), ensure_ascii=False)
    with pytest.raises(UserError, match=r"a\.json: .*Save it as UTF-8"):
        read(tmp_path, {"belt/a.jpg": picture(), "belt/a.json": text.encode("cp1251")})


GBK = {
    "yolo": {"a.txt": "0 .3 .3 .4 .4", "classes.txt": "锚杆"},
    "data.yaml": {"a.txt": "0 .3 .3 .4 .4", "data.yaml": "names: [锚杆]"},
    "voc": {"a.xml": voc([("锚杆", (8, 5, 40, 25))])},
    "voc, called UTF-8": {
        "a.xml": '<?xml version="1.0" encoding="utf-8"?>' + voc([("锚杆", (8, 5, 40, 25))])
    },
    "labelme": {"a.json": json.dumps(labelme([("锚杆", (8, 5, 40, 25))]), ensure_ascii=False)},
    "csv": {"a.csv": "file,class,x1,y1,x2,y2\na.jpg,锚杆,8,5,40,25"},
}


@pytest.mark.parametrize("texts", GBK.values(), ids=GBK)
def test_another_encoding_is_read_only_when_it_is_named(tmp_path, texts):
    files = {name: text.encode("gbk") for name, text in texts.items()} | {"a.jpg": picture()}
    with pytest.raises(UserError, match=r"not UTF-8.*data\.encoding=gbk"):
        read(tmp_path, files)
    data = read(tmp_path, {}, DataSettings(encoding="gbk"))
    assert boxes(data.photos[0]) == [("锚杆", (8, 5, 40, 25))]


@pytest.mark.parametrize("declared", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_overrides_the_setting(tmp_path, declared):
    files = {name: text.encode(declared) for name, text in GBK["yolo"].items()}
    data = read(tmp_path, files | {"a.jpg": picture()}, DataSettings(encoding="gbk"))
    assert data.classes == ["锚杆"]


def test_an_unknown_encoding_is_refused():
    with pytest.raises(ValueError, match="should be an encoding"):
        DataSettings(encoding="ansi-ish")
