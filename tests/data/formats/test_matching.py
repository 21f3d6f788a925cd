import pytest

from coalray.data.formats import matching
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
    document["annotations"][1]["image_id"] = 1
    data = read(tmp_path, {"all.json": document, "cam2/1.jpg": picture(), other: picture(1)})
    assert [(photo.path, boxes(photo)) for photo in data.photos] == [("cam2/1.jpg", OBJECTS[1:])]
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


@pytest.mark.parametrize(
    "photo, written",
    [
        ("belt.jpg", "9f3c01a0-belt"),
        ("belt.jpg", "93310120-belt"),
        ("belt.jpg", "9f3c01a0__belt"),
        ("my belt (2).jpg", "9f3c01a0-my_belt_2"),
        ("皮带 1.jpg", "9f3c01a0__%E7%9A%AE%E5%B8%A6%201"),
        ("belt.jpg", "9f3c01a0__day%5Cbelt"),
    ],
)
def test_names_as_label_studio_writes_them(tmp_path, photo, written):
    formats = {
        "yolo": {f"labels/{written}.txt": yolo(), "classes.txt": "wood\niron"},
        "voc": {f"Annotations/{written}.xml": voc()},
        "coco": {"result.json": coco(name=f"/data/upload/3/{written}.jpg")},
    }
    for name, files in formats.items():
        data = read(tmp_path / name, files | {f"images/{photo}": picture()})
        assert (boxes(data.photos[0]), data.problems) == (OBJECTS, [])


def test_a_date_is_not_taken_for_label_studios_prefix(tmp_path):
    with pytest.raises(UserError, match="There is no photo for 20240131-a"):
        read(tmp_path, {"a.jpg": picture(), "20240131-a.xml": voc()})


def test_clips_with_the_same_frame_names_are_matched_without_scoring_them_all(
    tmp_path, monkeypatch
):
    files = {}
    for clip in range(30):
        files[f"clip{clip}/photos/1.jpg"] = picture(clip)
        files[f"clip{clip}/boxes/1.xml"] = voc([("wood", (clip, 1, 50, 9))])
    scored = []
    score = matching.match_score
    monkeypatch.setattr(matching, "match_score", lambda *given: scored.append(1) or score(*given))
    data = read(tmp_path, files)
    assert {p.path: p.objects[0].box[0] for p in data.photos} == {
        f"clip{clip}/photos/1.jpg": clip for clip in range(30)
    }
    assert len(scored) <= 30
