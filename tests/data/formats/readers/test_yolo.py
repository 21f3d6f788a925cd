import pytest

from coalray.errors import UserError
from tests.data.scenes import OBJECTS, boxes, kinds, picture, read, voc, yolo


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


@pytest.mark.parametrize(
    "row",
    [
        "0 0.75 0.7 0.3 0.2 7",
        "0 0,75 0,7 0,3 0,2",
        "0,0.75,0.7,0.3,0.2",
        "0 0.75 0.7 0.3 0.2 0.65 0.65 0.85 0.7 0.8 0.75",
        "0 0.75 0.7 0.3 0.2 0.65 0.65 2 0 0 0",
        "0 0.75 0.7 0.3 0.2 0.65 0.65 2 0.85 0.7 1 0.8 0.75 2",
        "0 0.6 0.6 0.9 0.6 0.9 0.8 3",
    ],
    ids=["track", "decimal commas", "commas", "keypoints", "two flagged", "three", "polygon track"],
)
def test_rows_with_more_than_a_box(tmp_path, row):
    data = read(tmp_path, {"a.jpg": picture(), "a.txt": row, "classes.txt": "wood"})
    assert (boxes(data.photos[0]), data.problems) == ([("wood", (48, 30, 72, 40))], [])


def test_a_detectors_confidence_is_no_track_id(tmp_path):
    with pytest.raises(UserError, match="confidence"):
        read(tmp_path, {"a.jpg": picture(), "a.txt": "0 .5 .5 .2 .2 .87", "classes.txt": "wood"})


@pytest.mark.parametrize("name", ["_darknet.labels", "labels.txt", "_classes.txt", "obj.names"])
def test_other_tools_class_lists(tmp_path, name):
    data = read(tmp_path, {"a.jpg": picture(), "a.txt": yolo(), name: "wood\niron"})
    assert (boxes(data.photos[0]), data.problems) == (OBJECTS, [])


ULTRALYTICS = {
    "data.yaml": "names: [wood, iron]\ntrain: images/train\nval: images/val",
    "images/train/a.jpg": picture(),
    "labels/train/a.txt": yolo(),
    "images/val/b.jpg": picture(1),
    "labels/val/b.txt": yolo(),
    "images/train/clear.jpg": picture(2),
}


def test_only_the_folders_that_data_yaml_names_are_data(tmp_path):
    others = {
        "runs/detect/val/b.jpg": picture(3),
        "runs/detect/val/labels/b.txt": "79 .5 .5 .1 .1",
        "runs/detect/predict/labels/clear.txt": yolo(),
        "images/test/c.jpg": picture(4),
        "labels/test/c.txt": yolo(),
    }
    data = read(tmp_path, ULTRALYTICS | others)
    assert [(p.path, p.split, len(p.objects)) for p in data.photos] == [
        ("images/test/c.jpg", "test", 2),
        ("images/train/a.jpg", "train", 2),
        ("images/train/clear.jpg", "train", 0),
        ("images/val/b.jpg", "val", 2),
    ]
    (left_out,) = data.summary().left_out
    assert (left_out.reason, len(left_out.files)) == ("outside-data-yaml", 3)
    assert "1 photos in the splits of data.yaml have no label file" in data.notices()[0]


@pytest.mark.parametrize(
    "labels", [{"labels/train/clear.txt": b"\xff"}, {"images/train/clear.xml": voc()}]
)
def test_a_photo_whose_labels_were_not_used_is_no_clear_belt(tmp_path, labels):
    data = read(tmp_path, ULTRALYTICS | labels)
    assert data.summary().negatives == 0 and "unlabelled" in kinds(data)


def test_ultralytics_plots_are_no_clear_belts_when_the_splits_lie_deeper(tmp_path):
    files = {
        "data.yaml": "names: [wood, iron]\npath: /content/belt\ntrain: train",
        "dataset/train/images/a.jpg": picture(),
        "dataset/train/labels/a.txt": yolo(),
        "runs/detect/train/train_batch0.jpg": picture(1),
    }
    data = read(tmp_path, files)
    assert data.findings.left_out == {"runs/detect/train/train_batch0.jpg": "outside-data-yaml"}


@pytest.mark.parametrize(
    "keypoints",
    [
        [".65 .65 .85 .7", ".7 .65 .8 .7", ".65 .65 .98 .7"],
        [".65 .65 1 .85 .7 1", ".7 .65 1 .8 .7 1", ".65 .65 1 .98 .7 1"],
        [".65 .65 2 .85 .7 2", ".65 .65 2", ".65 .65 2 .85 .7 2 0 0 0"],
    ],
    ids=["one outside its box", "flagged, one outside", "skeletons of several sizes"],
)
def test_irregular_keypoints_are_no_polygons(tmp_path, keypoints):
    files = {"classes.txt": "wood"}
    for n, points in enumerate(keypoints):
        files |= {f"{n}.jpg": picture(n), f"{n}.txt": f"0 0.75 0.7 0.3 0.2 {points}"}
    found = [boxes(photo) for photo in read(tmp_path, files).photos]
    assert found == [[("wood", (48, 30, 72, 40))]] * 3
