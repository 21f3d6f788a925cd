import pytest

from coalray.errors import UserError
from tests.data.scenes import OBJECTS, boxes, kinds, picture, read, yolo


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


def test_a_stray_class_list_is_passed_over_and_a_conflicting_one_is_refused(tmp_path):
    files = {"images/a.jpg": picture(), "labels/a.txt": yolo(), "labels/classes.txt": "wood\niron"}
    assert boxes(read(tmp_path, files | {"old/x.yaml": "names: [cat, dog]"}).photos[0]) == OBJECTS
    with pytest.raises(UserError, match="name the classes differently"):
        read(tmp_path, {"data.yaml": "names: [iron, wood]"})


def test_yolo_keypoints_are_no_polygon_and_an_orphan_file_is_reported(tmp_path):
    files = {"a.jpg": picture(), "a.txt": "0 .5 .5 .2 .2 .45 .55", "gone.txt": ""}
    data = read(tmp_path, files | {"data.yaml": "names: [wood]\nkpt_shape: [1, 2]"})
    assert (boxes(data.photos[0]), kinds(data)) == ([("wood", (32, 20, 48, 30))], ["missing-photo"])
