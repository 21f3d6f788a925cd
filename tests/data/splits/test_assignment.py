import pytest
from PIL import ImageOps

from coalray.config.settings import DataSettings
from coalray.errors import UserError
from tests.data.scenes import OBJECTS, coco, kinds, picture, read, voc, yolo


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
    def unnumbered(n):
        return chr(97 + n // 10) + chr(97 + n % 10)

    before = read(tmp_path, photos(range(60), unnumbered))
    fresh = splits(read(tmp_path, photos(range(60, 90), unnumbered)))
    assert sum(fresh[path] != split for path, split in splits(before).items()) <= 4
    pinned = {photo.pixels: photo.split for photo in before.photos}
    assert splits(before).items() <= splits(read(tmp_path, {}, None, pinned)).items()


def test_near_duplicates_stay_in_one_split(tmp_path):
    files = photos(range(30))
    for n in range(30):
        files |= {f"b{n}.jpg": picture(n).point(lambda v: v + 3), f"b{n}.xml": files[f"{n}.xml"]}
    result = splits(read(tmp_path, files))
    assert [result[f"b{n}.jpg"] for n in range(30)] == [result[f"{n}.png"] for n in range(30)]
    assert set(result.values()) >= {"train", "val", "test"}


def test_a_pattern_names_groups(tmp_path):
    files = photos(range(60), lambda n: f"day{n % 6}_{n}", lambda _: "wood")
    result = splits(read(tmp_path, files, DataSettings(group_pattern=r"day\d+")))
    assert len({(path[:4], split) for path, split in result.items()}) == 6
    assert set(result.values()) == {"train", "val", "test"}


def test_a_missing_validation_split_is_taken_from_train(tmp_path):
    result = splits(
        read(tmp_path, photos(range(30), lambda n: f"{'test' if n < 5 else 'train'}/{n}"))
    )
    assert {split for path, split in result.items() if "train" in path} - {None} == {"train", "val"}
    assert {split for path, split in result.items() if "test" in path} == {"test"}


@pytest.mark.parametrize(
    "folders, extra",
    [
        (("train", "valid", "test"), {}),
        (("train_data/train", "train_data/val", "train_data/test"), {}),
        (("images_train", "Validation Set", "test2017"), {}),
        (("training", "eval", "testing"), {}),
        (("训练集", "验证集", "测试集"), {}),
        (("belt_train", "belt_val", "belt_test"), {}),
        (("1-皮带训练集", "2-皮带验证集", "3-皮带测试集"), {}),
        (("x", "x", "x"), {"train_list.txt": "0.jpg 0", "my_eval.txt": "1.jpg", "测试.txt": "2"}),
        (("x", "x", "x"), {"train.txt": "0", "val.txt": "./x/1.jpg\r\n", "Test.txt": "2.jpg",
                           "train_val.txt": "0\n1"}),
        (
            ("a", "b", "c"),
            {"data.yaml": "names: [wood, iron]\ntrain: /x/images/a\nval: ../images/b\n"
                          "test: D:\\set\\held.txt", "held.txt": "D:\\set\\images\\c\\2.jpg"},
        ),
    ],
    ids=["folders", "inside a wrapper", "longer names", "eval", "Chinese", "with other words",
         "Chinese with other words", "other list names", "list files", "data.yaml"],
)  # fmt: skip
def test_given_splits_are_kept(tmp_path, folders, extra):
    files = {"classes.txt": "wood\niron"} | extra
    for n, folder in enumerate(folders):
        files |= {f"images/{folder}/{n}.jpg": picture(n), f"labels/{folder}/{n}.txt": yolo()}
    data = read(tmp_path, files)
    assert {p.path[-5]: p.split for p in data.photos} == {"0": "train", "1": "val", "2": "test"}
    assert data.problems == []


@pytest.mark.parametrize("text", ["煤块.png".encode("gbk"), b"0.png 1,1,9,9,0"])
def test_a_split_list_that_cannot_be_read_stops_the_command(tmp_path, text):
    with pytest.raises(UserError, match=r"split list test\.txt"):
        read(tmp_path, photos(range(3)) | {"test.txt": text})


def test_roboflows_versions_of_a_photo_stay_in_one_split(tmp_path):
    result = splits(read(tmp_path, photos(range(60), lambda n: f"train/p{n % 20}_jpg.rf.{n:x}a")))
    assert len({(path.split(".")[0], split) for path, split in result.items()}) == 20
    assert "val" in result.values()


def test_augmented_copies_in_a_folder_of_their_own_stay_with_their_photos(tmp_path):
    def name(n):
        return f"belt/{n}" if n < 60 else f"augmented/{n - 60}_aug1"

    result = splits(read(tmp_path, photos(range(120), name, lambda _: "wood")))
    assert all(result[f"{name(n)}.png"] == result[f"{name(n + 60)}.png"] for n in range(60))
    assert set(result.values()) >= {"train", "val", "test"}


def test_a_mirrored_copy_under_another_name_is_never_in_another_split(tmp_path):
    files = photos(range(60), label=lambda _: "wood")
    for n in range(60):
        files |= {f"m{n}.png": ImageOps.mirror(picture(n)), f"m{n}.xml": files[f"{n}.xml"]}
    result = splits(read(tmp_path, files))
    assert all(len({result[f"{n}.png"], result[f"m{n}.png"]} - {None}) <= 1 for n in range(60))
    assert set(result.values()) >= {"train", "val", "test"}


def test_other_lists_and_notes_beside_the_plain_lists_change_nothing(tmp_path):
    lists = {"train.txt": "0.png\n1.png", "val.txt": "2.png", "evaluation.txt": "mAP was 0.8"}
    others = {"train_fold2.txt": "1.png\n2.png", "val_fold2.txt": "0.png"}
    data = read(tmp_path, photos(range(3)) | lists | others)
    assert (list(splits(data).values()), data.problems) == (["train", "train", "val"], [])


def test_numbered_devices_are_no_development_split(tmp_path):
    assert read(tmp_path, photos(range(4), lambda n: f"dev0{n % 2}/{n}")).given_splits == set()


def test_a_name_that_holds_out_every_photo_is_explained_and_spares_an_existing_run(tmp_path):
    data = read(tmp_path, photos(range(3), lambda n: f"eval/{n}"))
    assert "every photo in val" in data.notices()[0]
    earlier = dict(zip(data.chosen_splits, ["train", "val", "test"], strict=True))
    assert read(tmp_path, {}, None, earlier).chosen_splits == earlier


def test_splits_in_the_names_of_photos_and_label_files(tmp_path):
    names = ["train_1", "train_2", "val_1", "test_1"]
    result = splits(read(tmp_path / "photos", photos(range(4), names.__getitem__)))
    assert result == {f"{name}.png": name.split("_")[0] for name in names}
    files = {}
    for n, word in enumerate(["training", "eval", "测试集"]):
        files |= {f"{n}.jpg": picture(n), f"belt_{word}.json": coco(name=f"{n}.jpg")}
    assert list(splits(read(tmp_path / "labels", files)).values()) == ["train", "val", "test"]


def test_one_name_that_mentions_a_split_gives_none(tmp_path):
    assert read(tmp_path, photos(range(4), lambda n: f"test_tube/{n}")).given_splits == set()


def test_a_folder_beside_the_given_splits_is_reported(tmp_path):
    data = read(tmp_path, photos(range(3), ["train/a", "val/b", "kontrolle/c"].__getitem__))
    assert (splits(data)["kontrolle/c.png"], kinds(data)) == ("train", ["no-split"])


@pytest.mark.parametrize("folder", ["", "train/"])
def test_a_run_keeps_its_splits_whatever_the_settings_are_now(tmp_path, folder):
    before = read(tmp_path, photos(range(60), lambda n: f"{folder}{n}"))
    settings = DataSettings(split_seed=5, val_share=0.3, test_share=0)
    assert splits(read(tmp_path, {}, settings, before.chosen_splits)) == splits(before)
    assert {"val", None} <= set(splits(before).values())


def test_only_the_users_own_folders_move_a_photo_into_training(tmp_path):
    data = read(tmp_path, photos(range(3), ["train/a", "val/b", "c"].__getitem__))
    earlier = {photo.pixels: "test" for photo in data.photos}
    result = splits(read(tmp_path, {}, None, earlier))
    assert result == {"train/a.png": "train", "val/b.png": "val", "c.png": "test"}


@pytest.mark.parametrize("seed", range(6))
def test_a_new_class_with_three_blocks_gets_validation_photos(tmp_path, seed):
    settings = DataSettings(split_seed=seed)
    before = read(tmp_path, photos(range(60)), settings)
    new = photos([100, 200, 300, 301, 302, 303], label=lambda _: "bag")
    after = read(tmp_path, new, settings, before.chosen_splits)
    assert splits(before).items() <= splits(after).items()
    by_split = after.summary().by_split
    assert "bag" in by_split["val"] and "bag" in by_split["train"]
