from pathlib import Path

import matplotlib
import pytest
from PIL import Image, ImageFont

from coalray.data import drawing
from coalray.data.drawing import caption, caption_key, with_boxes, with_detections
from tests.evaluation.made import detection

BOX, TRIANGLE, BLACK = (40, 40, 200, 200), (40, 40, 200, 40, 40, 200), (0, 0, 0)


def test_an_outline_is_drawn_and_tinted_on_a_copy():
    photo = Image.new("RGB", (400, 300))
    picture = with_detections(photo, [detection("wood", BOX, 0.9, TRIANGLE)])
    edge, inside, outside = (picture.getpixel((n, n)) for n in (120, 80, 160))
    assert edge == picture.getpixel((199, 150))
    assert sum(edge) > sum(inside) > sum(outside) == 0
    assert photo.getbbox() is None


@pytest.mark.parametrize("polygon", [None, [], (80, 80), (40, 40, 200, 200)])
def test_a_detection_whose_points_enclose_nothing_gets_its_box_alone(polygon):
    picture = with_detections(Image.new("RGB", (400, 300)), [detection("wood", BOX, 0.9, polygon)])
    assert picture.getpixel((80, 80)) == BLACK != picture.getpixel((199, 150))


@pytest.mark.parametrize("captions_below", [False, True])
@pytest.mark.parametrize("top", [0, 100, 280])
def test_a_caption_never_hides_a_small_object_at_the_edge(top, captions_below):
    photo = Image.new("RGB", (400, 300), "grey")
    picture = with_boxes(photo, [((100, top, 130, top + 20), 0, "bolt 0.9")], captions_below)
    inside = 105, top + 5, 125, top + 15
    assert picture.crop(inside).tobytes() == photo.crop(inside).tobytes()
    assert picture.tobytes() != photo.tobytes()


def test_captions_hide_no_object_in_a_crowd_and_each_class_keeps_one():
    photo = Image.new("RGB", (400, 300), "grey")
    crowd = [((100, top, 130, top + 20), 0, "bolt") for top in range(200, 90, -22)]
    picture = with_boxes(photo, [((300, 100, 330, 120), 0, "bolt"), *crowd])
    for (left, top, right, bottom), _, _ in crowd:
        inside = left + 3, top + 3, right - 3, bottom - 3
        assert picture.crop(inside).tobytes() == photo.crop(inside).tobytes()
    assert picture.getpixel((301, 95)) == picture.getpixel((101, 105)) == drawing.class_colour(0)

    picture = with_boxes(photo, [((100, 222, 130, 242), 1, "wood"), *crowd])
    assert picture.getpixel((101, 215)) == drawing.class_colour(1)


@pytest.fixture
def only_dejavu(monkeypatch):
    """A machine whose only font has Cyrillic letters, but no Chinese ones."""
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))
    monkeypatch.setattr(drawing, "_installed_fonts", lambda: [font])
    monkeypatch.setattr(drawing, "_font_file", drawing._font_file.__wrapped__)


def test_a_name_is_drawn_in_a_font_that_has_it_or_else_as_a_number_with_a_key(only_dejavu):
    classes = ["wood", "дерево", "锚杆"]
    assert [caption(name, n) for n, name in enumerate(classes)] == ["wood", "дерево", "class 2"]
    (key,) = caption_key(classes)
    assert key.startswith("In the pictures, class 2 is 锚杆.")
    assert caption_key(classes[:2]) == []
    photo = Image.new("RGB", (400, 300))
    assert with_boxes(photo, [(BOX, 0, "руда")]) != with_boxes(photo, [(BOX, 0, "болт")])
