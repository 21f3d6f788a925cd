import pytest

from coalray.config.settings import DataSettings
from coalray.errors import UserError
from tests.data.scenes import OBJECTS, picture, read, voc, yolo


def photos(numbers, name=lambda n: f"{n}", label=lambda n: "iron" if n % 10 == 0 else "wood"):
    files = {}
    for n in numbers:
        files |= {f"{name(n)}.png": picture(n), f"{name(n)}.xml": voc([(label(n), OBJECTS[0][1])])}
    return files


def splits(data):
    return {photo.path: photo.split for photo in data.photos}


@pytest.mark.parametrize("seed", range(3))
def test_made_splits_are_stratified(tmp_path, seed):
    summary = read(tmp_path, photos(range(80)), DataSettings(split_seed=seed)).summary()
    assert all(counts["iron"] >= 1 for counts in summary.by_split.values())
    assert 8 <= summary.splits["val"] <= 17
    assert 8 <= summary.splits["test"] <= 17


def test_made_splits_follow_the_seed(tmp_path):
    first, again, other = (
        splits(read(tmp_path, photos(range(30)), DataSettings(split_seed=seed)))
        for seed in (0, 0, 1)
    )
    assert first == again != other


def test_added_photos_move_few_others_and_within_a_run_none(tmp_path):
    before = read(tmp_path, photos(range(60)))
    fresh = splits(read(tmp_path, photos(range(60, 90))))
    assert sum(fresh[path] != split for path, split in splits(before).items()) <= 4
    pinned = {photo.pixels: photo.split for photo in before.photos}
    assert splits(before).items() <= splits(read(tmp_path, {}, None, pinned)).items()


def test_near_duplicates_stay_in_one_split(tmp_path):
    files = photos(range(30))
    for n in range(30):
        files |= {f"b{n}.jpg": picture(n).point(lambda v: v + 3), f"b{n}.xml": files[f"{n}.xml"]}
    result = splits(read(tmp_path, files))
    assert [result[f"b{n}.jpg"] for n in range(30)] == [result[f"{n}.png"] for n in range(30)]
    assert set(result.values()) == {"train", "val", "test"}


def test_a_pattern_names_groups(tmp_path):
    files = photos(range(60), lambda n: f"day{n % 6}_{n}", lambda _: "wood")
    result = splits(read(tmp_path, files, DataSettings(group_pattern=r"day\d+")))
    assert len({(path[:4], split) for path, split in result.items()}) == 6
    assert set(result.values()) == {"train", "val", "test"}


def test_a_missing_validation_split_is_taken_from_train(tmp_path):
    result = splits(
        read(tmp_path, photos(range(30), lambda n: f"{'test' if n < 5 else 'train'}/{n}"))
    )
    assert {split for path, split in result.items() if "train" in path} == {"train", "val"}
    assert {split for path, split in result.items() if "test" in path} == {"test"}


@pytest.mark.parametrize(
    "folders, extra",
    [
        (("train", "valid", "test"), {}),
        (("train_data/train", "train_data/val", "train_data/test"), {}),
        (("images_train", "Validation Set", "test2017"), {}),
        (("x", "x", "x"), {"train.txt": "0", "val.txt": "./x/1.jpg\r\n", "Test.txt": "2.jpg"}),
        (
            ("a", "b", "c"),
            {"data.yaml": "names: [wood, iron]\ntrain: /x/images/a\nval: ../images/b\n"
                          "test: D:\\set\\held.txt", "held.txt": "D:\\set\\images\\c\\2.jpg"},
        ),
    ],
    ids=["folders", "inside a wrapper", "longer names", "list files", "data.yaml"],
)  # fmt: skip
def test_given_splits_are_kept(tmp_path, folders, extra):
    files = {"classes.txt": "wood\niron"} | extra
    for n, folder in enumerate(folders):
        files |= {f"images/{folder}/{n}.jpg": picture(n), f"labels/{folder}/{n}.txt": yolo()}
    data = read(tmp_path, files)
    assert {p.path[-5]: p.split for p in data.photos} == {"0": "train", "1": "val", "2": "test"}
    assert data.problems == []


@pytest.mark.parametrize("text", ["0.png".encode("utf-16"), b"0.png 1,1,9,9,0"])
def test_a_split_list_that_cannot_be_read_stops_the_command(tmp_path, text):
    with pytest.raises(UserError, match=r"split list test\.txt"):
        read(tmp_path, photos(range(3)) | {"test.txt": text})


def test_roboflows_versions_of_a_photo_stay_in_one_split(tmp_path):
    result = splits(read(tmp_path, photos(range(60), lambda n: f"train/p{n % 20}_jpg.rf.{n:x}a")))
    assert len({(path.split(".")[0], split) for path, split in result.items()}) == 20
    assert "val" in result.values()
