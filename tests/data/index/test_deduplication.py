import numpy as np
import pytest
from PIL import Image

from tests.data.scenes import picture, read, saved, voc

WOOD = [("wood", (8, 5, 40, 25))]


@pytest.mark.parametrize(
    "copy",
    [
        saved(picture(), "BMP"),
        saved(picture(), "JPEG", quality=90),
        saved(picture().resize((160, 100))),
    ],
    ids=["another format", "compressed again", "resized"],
)
def test_a_photo_in_train_and_test_is_a_leak_and_stays_out_of_training(tmp_path, copy):
    files = {"train/a.png": copy, "test/b.png": picture()}
    files |= {
        f"{split}/{n}.png": picture(n) for n, split in enumerate(["train", "val"] * 3, start=1)
    }
    data = read(tmp_path, files | {name[:-3] + "xml": voc() for name in files})
    assert [problem.file for problem in data.problems if problem.kind == "leak"] == ["train/a.png"]
    assert "train/a.png" not in [photo.path for photo in data.photos]
    assert [photo.path for photo in data.split("test")] == ["test/b.png"]


def test_frames_of_a_fixed_camera_are_all_kept_and_fill_every_split(tmp_path):
    files = {}
    for n in range(40):
        frame = np.array(picture())
        frame[20:23, n : n + 3] = 255
        files |= {
            f"{n}.png": Image.fromarray(frame),
            f"{n}.xml": voc([("wood", (n, 20, n + 3, 23))]),
        }
    summary = read(tmp_path, files).summary()
    assert summary.images == 40
    assert min(summary.splits.values()) >= 4


@pytest.mark.parametrize(
    "name, copy",
    [
        ("b_png.rf.12ab", picture(7)),
        ("b_aug_2", picture(7)),
        ("other", picture().transpose(Image.Transpose.FLIP_LEFT_RIGHT)),
        ("other", picture().transpose(Image.Transpose.ROTATE_90)),
    ],
)
def test_an_augmented_copy_of_a_held_out_photo_is_reported(tmp_path, name, copy):
    files = {f"train/{name}.png": copy, "val/b.png": picture(), "train/c.png": picture(1)}
    data = read(
        tmp_path, files | {name[:-3] + "xml": voc(size=(0, 0), objects=WOOD) for name in files}
    )
    assert [(p.file, p.kind) for p in data.problems] == [(f"train/{name}.png", "augmented-copy")]


def test_a_fixed_cameras_near_copies_are_one_problem(tmp_path):
    files = {}
    for n in range(200):
        frame = np.array(picture())
        frame[0, 0] = n
        frame[20:30, n % 20 : n % 20 + 10] = 255
        labels = voc([("wood", (n % 20, 20, n % 20 + 10, 30))])
        files |= {f"{n}.png": Image.fromarray(frame), f"{n}.xml": labels}
    data = read(tmp_path, files)
    assert (len(data.photos), [problem.kind for problem in data.problems]) == (200, ["near-copy"])
    assert min(data.summary().splits.values()) >= 20
