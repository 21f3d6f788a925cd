import base64

import pytest

from coalray.data.images import encode
from tests.data.scenes import OBJECTS, boxes, labelme, picture, read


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


@pytest.mark.parametrize("kind", ["rotation", "oriented_rectangle"])
def test_a_turned_rectangle_is_an_outline_and_its_keypoints_are_no_objects(tmp_path, kind):
    corners = [[16, 10], [50, 35], [44, 45], [10, 20]]
    shapes = [
        {"label": "wood", "shape_type": kind, "points": corners, "group_id": 1},
        {"label": "tip", "shape_type": "point", "points": [[20, 20]], "group_id": 1},
    ]
    (photo,) = read(tmp_path, {"a.jpg": picture(), "a.json": labelme(shapes=shapes)}).photos
    assert boxes(photo) == [("wood", (10, 10, 50, 45))]
    assert photo.objects[0].polygons == ((16, 10, 50, 35, 44, 45, 10, 20),)
