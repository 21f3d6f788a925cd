"""Unlabelled frames and held-out photos stay apart, whichever of them came first."""

import base64

import numpy as np

from coalray.config.settings import DataSettings
from coalray.data.frames.kept import KeptFrame, KeptFrames
from coalray.data.frames.unlabelled import stored_frames, usable_frames
from coalray.data.index import index_dataset
from coalray.data.splits.sequences import frame_name
from coalray.store.address import open_folder
from tests.data.scenes import read
from tests.data.splits.test_model_labelled import CLIPS, film, name_of


def store(home, names, thumbnail=None):
    random, frames = np.random.default_rng(1), []
    for name in names:
        grey = random.integers(256, size=256, dtype=np.uint8) if thumbnail is None else thumbnail
        fields = {"width": 64, "height": 48, "thumbnail": base64.b64encode(grey).decode()}
        frames.append(KeptFrame(file=name, source=name, pixels=name, split="train", **fields))
    KeptFrames(files=dict.fromkeys(names, ""), frames=frames).save(home / "film")


def clip_of(photo):
    return name_of(photo).partition("_at_")[0]


def test_frames_of_held_out_clips_are_left_out(tmp_path):
    data, home = read(tmp_path / "data", film(CLIPS, 9, 600)), open_folder(tmp_path / "frames")
    store(home, [frame_name(clip, 300) for clip in CLIPS])
    usable = usable_frames(data, home, ["film"], DataSettings(), {})
    assert set(map(clip_of, usable.photos)) == set(map(clip_of, data.split("train"))) != set(CLIPS)


def test_many_copies_of_a_held_out_photo_are_left_out(tmp_path):
    data, home = read(tmp_path / "data", film(CLIPS, 9, 600)), open_folder(tmp_path / "frames")
    store(home, [f"{letter}.jpg" for letter in "abcdefghij"], data.split("val")[0].thumbnail)
    assert not usable_frames(data, home, ["film"], DataSettings(), {}).photos


def test_a_clip_whose_frames_were_trained_on_is_not_held_out_later(tmp_path):
    clip = clip_of(read(tmp_path / "data", film(CLIPS, 9, 600)).split("val")[0])
    name, home = frame_name(clip, 300), open_folder(tmp_path / "frames")
    store(home, [name])
    frames = stored_frames(home, ["film"])
    data = index_dataset(open_folder(tmp_path / "data"), None, {name: "train"}, unlabelled=frames)
    assert {photo.split for photo in data.photos if clip_of(photo) == clip} == {"train"}
    assert data.split("val")
