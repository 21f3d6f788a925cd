"""Unlabelled frames and held-out photos stay apart, whichever of them came first."""

import base64

import numpy as np
import pytest

from coalray.config.settings import DataSettings
from coalray.data.frames.kept import KeptFrame, KeptFrames
from coalray.data.frames.trace import traces_of
from coalray.data.frames.unlabelled import stored_frames, usable_frames
from coalray.data.index import index_dataset
from coalray.data.splits.sequences import frame_name
from coalray.inference.card import ModelCard, SeenPhotos
from coalray.pipeline.display import Display
from coalray.pipeline.planning.preflight import preflight
from coalray.pipeline.request import Request
from coalray.store.address import open_folder
from coalray.store.fingerprints import fingerprint
from tests.data.scenes import picture, read, voc
from tests.data.splits.test_model_labelled import CLIPS, film, name_of


def store(home, names, thumbnail=None):
    random, frames = np.random.default_rng(1), []
    for name in names:
        grey = random.integers(256, size=256, dtype=np.uint8) if thumbnail is None else thumbnail
        fields = {"width": 64, "height": 48, "thumbnail": base64.b64encode(grey).decode()}
        pixels = fingerprint(name)
        frames.append(KeptFrame(file=name, source=name, pixels=pixels, split="train", **fields))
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
    earlier = {fingerprint(name): "train"}
    data = index_dataset(open_folder(tmp_path / "data"), None, earlier, unlabelled=frames)
    assert {photo.split for photo in data.photos if clip_of(photo) == clip} == {"train"}
    assert data.split("val")


def save_model_trained_on(frames, folder):
    card = ModelCard(
        files={},
        classes=["wood"],
        preprocessing={"width": 64, "height": 48, "fit": "pad"},
        thresholds={"wood": 0.5},
        network={},
        outputs=["boxes", "scores"],
        postprocessing={"box_voting": False},
    )
    card.record_seen(SeenPhotos().with_pseudo_labelled(traces_of(frames)))
    card.save(folder)


@pytest.mark.parametrize("kind", ["video", "photos"])
def test_the_frames_that_another_runs_model_has_trained_on_keep_their_neighbours_in_train(
    tmp_path, kind
):
    def name(number):
        return frame_name("belt-kqzwhmtr", number) if kind == "video" else f"belt_{number}.jpg"

    files = {}
    for number in range(0, 80, 2):
        files |= {name(number): picture(number), name(number).replace(".jpg", ".xml"): voc()}
    numbers = {name(number): number for number in range(80)}
    flattered = read(tmp_path / "data", files).split("test")[0].path

    other = open_folder(tmp_path / "other")
    home = other / "unlabelled-frames"
    store(home, [name(numbers[flattered] + 1)])
    save_model_trained_on(stored_frames(home, ["film"])[0], other / "model")
    if kind == "video":
        home.clear()  # The model's card is enough.

    folders, start = [open_folder(tmp_path / "data")], {"detector.start_from": str(other)}
    request = Request(folders, open_folder(tmp_path / "run"), overrides=start)
    with preflight(request, Display()) as (data, _):
        assert flattered in [photo.path for photo in data.split("train")]
        assert data.split("val") and data.split("test")
