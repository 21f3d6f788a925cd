import numpy as np
import pytest
from PIL import Image

from tests.data.scenes import picture, read, saved, voc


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
