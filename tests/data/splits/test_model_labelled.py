from collections import defaultdict

import numpy as np
import pytest

from coalray.data.splits.sequences import find_frames, frame_name
from coalray.store.address import open_folder
from tests.data.formats.test_drafts import frame, labelme
from tests.data.scenes import read

CLIPS = ["north", "south", "cam1_belt", "cam2_belt", "ch01_000000000123", "x", "y"]


def film(clips, frames_each, seconds, model_labelled=lambda number: False):
    """Frames at random times, spread over two rounds."""
    random, files = np.random.default_rng(0), {}
    for clip in clips:
        for time in np.sort(random.uniform(0, seconds, frames_each)):
            number, name = len(files) // 2, frame_name(clip, time)
            version = {} if model_labelled(number) else {"version": "5.8.1"}
            path = f"round-0{number % 2 + 1}/{name}"
            files[path] = frame(seed=number)
            files[path.replace(".jpg", ".json")] = labelme(name=name, **version)
    return files


def name_of(photo):
    return photo.path.partition("/")[2]


def test_a_frames_name_gives_back_its_clip_and_time():
    names = [frame_name("belt", seconds) for seconds in (0.04, 83.45, 3599.9996, 20_010.101, 9e4)]
    assert names[1] == "belt_at_00h01m23s450.jpg"
    frames = find_frames([*names, frame_name("belt2", 1)])
    assert [frames[n].number for n in range(5)] == [40, 83_450, 3_600_000, 20_010_101, 90_000_000]
    assert len({frames[n].clip for n in range(5)} - {frames[5].clip}) == 1


@pytest.mark.parametrize("every_third_is_a_draft", [False, True])
def test_clips_stay_whole_across_rounds(tmp_path, every_third_is_a_draft):
    files = film(CLIPS, 9, 600, lambda number: every_third_is_a_draft and number % 3 == 0)
    data = read(tmp_path, files)
    by_clip = defaultdict(set)
    for photo in data.photos:
        assert photo.split in (
            ("train", None) if photo.model_labelled else ("train", "val", "test")
        )
        by_clip[name_of(photo).partition("_at_")[0]].add(photo.split)
    splits = [splits - {None} for splits in by_clip.values()]
    assert all(len(of_clip) == 1 for of_clip in splits)
    assert set.union(*splits) == {"train", "val", "test"}
    assert any(p.model_labelled for p in data.split("train")) == every_third_is_a_draft


def test_one_film_is_cut_with_seconds_between_its_splits(tmp_path):
    data = read(tmp_path, film(["belt"], 90, 300, lambda number: number % 3 == 0))
    frames = find_frames([photo.path for photo in data.photos])
    times = defaultdict(list)
    for position, photo in enumerate(data.photos):
        times[photo.split].append(frames[position].number)
    for split in "val", "test":
        assert np.abs(np.subtract.outer(times[split], times["train"])).min() > 3000
        assert not any(photo.model_labelled for photo in data.split(split))


def test_drafts_do_not_move_the_checked_photos(tmp_path):
    files = film(["belt"], 60, 300, lambda number: number % 2)
    checked = {path: file for path, file in files.items() if path.startswith("round-01")}
    alone = read(tmp_path, checked).chosen_splits
    assert alone.items() <= read(tmp_path, files).chosen_splits.items()


def test_a_clip_whose_drafts_were_trained_on_is_not_held_out_later(tmp_path):
    files = film(CLIPS, 9, 600, lambda number: number % 3 == 0)
    fresh = read(tmp_path, files)
    clip = name_of(fresh.split("val")[0]).partition("_at_")[0]

    def of_clip(data):
        return [photo for photo in data.photos if name_of(photo).startswith(f"{clip}_at_")]

    trained = {photo.pixels: "train" for photo in of_clip(fresh) if photo.model_labelled}
    later = read(tmp_path, {}, None, trained)
    assert {photo.split for photo in of_clip(later)} == {"train"}
    assert later.split("val")


def test_a_draft_that_was_held_back_is_used_once_it_is_checked(tmp_path):
    data, cache = tmp_path / "data", open_folder(tmp_path / "index")
    first = read(data, film(CLIPS, 9, 600, lambda number: number % 3 == 0), None, None, cache)
    first.save_cache()
    assert any(photo.split is None for photo in first.photos)
    second = read(data, film(CLIPS, 9, 600), None, first.chosen_splits, cache)
    assert all(photo.split for photo in second.photos)
