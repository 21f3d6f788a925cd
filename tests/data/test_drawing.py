import pytest
from PIL import Image

from coalray.data.drawing import with_detections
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
