import pytest

from coalray.errors import UserError
from tests.data.scenes import OBJECTS, boxes, coco, kinds, picture, read, voc, yolo


def test_a_label_file_cannot_name_a_photo_outside_the_dataset(tmp_path):
    picture().save(tmp_path / "a.jpg")
    with pytest.raises(UserError, match="There is no photo for"):
        read(tmp_path / "set", {"all.json": coco(name="../a.jpg")})


def test_one_name_in_two_folders_stays_two_photos(tmp_path):
    files = {"classes.txt": "wood\niron"}
    for seed, day in enumerate(["monday", "tuesday"]):
        files[f"images/{day}/a.jpg"] = picture(seed)
        files[f"labels/{day}/a.txt"] = yolo([OBJECTS[seed]])
    assert [boxes(photo) for photo in read(tmp_path, files).photos] == [OBJECTS[:1], OBJECTS[1:]]


def test_labels_whose_photo_is_gone_do_not_move_to_a_photo_of_the_same_name(tmp_path):
    files = {
        "monday/a.xml": voc(OBJECTS[:1]),
        "tuesday/a.xml": voc(OBJECTS[1:]),
        "tuesday/a.jpg": picture(),
    }
    data = read(tmp_path, files)
    assert [boxes(photo) for photo in data.photos] == [OBJECTS[1:]]
    assert [problem.file for problem in data.problems] == ["monday/a.xml"]


@pytest.mark.parametrize("other", ["cam1/2.jpg", "elsewhere/2.jpg"])
def test_a_coco_image_that_is_gone_does_not_label_a_photo_of_the_same_name(tmp_path, other):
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
