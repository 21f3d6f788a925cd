"""Clear frames that look like photos of the dataset, which is judged by their thumbnails."""

import base64

import numpy as np

from coalray.data.formats.problems import Findings
from coalray.data.frames.clear import with_clear_frames
from coalray.data.frames.kept import KeptFrame, KeptFrames
from coalray.data.index import DatasetIndex
from coalray.data.photo import Photo
from coalray.data.sample import Instance
from coalray.store.address import open_folder

VIEWS = np.random.default_rng(0).integers(0, 250, (20, 256), np.uint8)
IRON = (Instance("iron", (10, 10, 30, 30)),)


def photo(number, split, instances=()):
    return Photo(
        path=f"{number}.jpg",
        folder_index=0,
        label_file="labels.json",
        embedded=False,
        checksum="",
        width=80,
        height=50,
        pixels=f"photo {number}",
        thumbnail=VIEWS[number],
        instances=instances,
        category=None,
        split=split,
    )


def joined(tmp_path, views):
    """Add training frames with these views, encoded again. Return those kept, and the notes."""
    photos = [photo(0, "val"), photo(1, "train"), photo(2, "train", IRON)]
    photos += [photo(number, "train", IRON) for number in range(3, 12)]
    frames = [
        KeptFrame(
            file=f"{number}.jpg",
            width=80,
            height=50,
            pixels=f"frame {number}",
            thumbnail=base64.b64encode((VIEWS[view] + 2).tobytes()).decode(),
            split="train",
        )
        for number, view in enumerate(views)
    ]
    home = open_folder(tmp_path)
    KeptFrames(files={frame.file: "" for frame in frames}, frames=frames).save(home / "film")
    data = DatasetIndex([home / "data"], "COCO", photos, set(), Findings())
    data = with_clear_frames(data, home, "film", "belt.mp4", {})
    kept = {photo.pixels for photo in data.photos}
    kept_views = [view for view, frame in zip(views, frames, strict=True) if frame.pixels in kept]
    return kept_views, " ".join(data.findings.notes)


def test_a_copy_of_a_photo_with_another_split_or_an_object_is_left_out(tmp_path):
    kept, notes = joined(tmp_path, [0, 1, 2, 12, 13, 14])
    assert kept == [1, 12, 13, 14]
    assert "4 train, 0 val. 1 more look like photos of another split" in notes
    assert "1 of its frames look the same as photos with objects, such as 2.jpg." in notes


def test_a_fixed_cameras_frames_are_no_copies(tmp_path):
    for views in [2] * 6, [0] * 6, [0, 2]:
        kept, notes = joined(tmp_path, views)
        assert kept == views
        assert "Warning" not in notes
