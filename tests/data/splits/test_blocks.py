"""Films under the names that cameras and tools give them. No two frames look alike."""

from datetime import datetime, timedelta
from itertools import pairwise

import pytest

from coalray.config.settings import DataSettings
from tests.data.scenes import OBJECTS, kinds, picture, read, voc

FRAMES = 120


def at(seconds):
    return datetime(2024, 5, 1, 23, 59) + timedelta(seconds=seconds)


FILMS = {
    "counted": lambda n: f"frame{n}",
    "every thirtieth": lambda n: f"belt_{30 * n:06d}",
    "counter before the date": lambda n: f"{n:04d}Date_0{1 + n // 70}_08_2019",
    "times": lambda n: f"cam1_{at(n):%Y%m%d_%H%M%S}",
    "milliseconds": lambda n: f"{at(n * 0.207):%Y-%m-%d %H-%M-%S.%f}"[:-3],
    "Unix times": lambda n: f"{1670577347 + n * 0.4137:.6f}",
    "frame and time": lambda n: f"f{n}_t{n * 0.04:.2f}",
    "Roboflow": lambda n: f"belt_mp4-{n}_jpg.rf.{n * 7919:x}f",
    "Label Studio": lambda n: f"{n * 2654435761 % 16**8:08x}-frame{n}",
    "sorted into folders": lambda n: f"{'ab'[n % 3 > 0]}/frame{n}",
    "in batches": lambda n: f"part{n // 12}/frame{n}",
    "VLC": lambda n: f"vlcsnap-{at(n * 0.607):%Y-%m-%d-%Hh%Mm%Ss%f}"[:-3],
    "a date that reads as a time": lambda n: f"230501_{at(n - 999):%H%M%S}",
    "a counter that reads as a hash": lambda n: f"f{n:07d}",
    "a word that augmenters use": lambda n: f"belt_bright_{n:03d}",
}


def film(tmp_path, name, *more):
    """Return the dataset, and each frame's split."""
    files = {}
    for n in range(FRAMES):
        files |= {f"{name(n)}.png": picture(n), f"{name(n)}.xml": voc(OBJECTS[:1])}
    data = read(tmp_path, files, *more)
    by_path = {photo.path: photo.split for photo in data.photos}
    return data, [by_path[f"{name(n)}.png"] for n in range(FRAMES)]


@pytest.mark.parametrize("name", FILMS.values(), ids=FILMS)
def test_consecutive_frames_are_never_in_two_splits(tmp_path, name):
    data, splits = film(tmp_path, name)
    assert [pair for pair in pairwise(splits) if None not in pair and len(set(pair)) > 1] == []
    assert splits.count("train") >= 70 and min(splits.count("val"), splits.count("test")) >= 10
    assert (data.summary().held_back, data.problems) == (splits.count(None), [])
    assert film(tmp_path, name, None, data.chosen_splits)[1] == splits


@pytest.mark.parametrize(
    "name, word",
    [
        (lambda n: f"clip{n // 20}/{n % 20}", "clips: 6"),
        (lambda n: f"video{n // 20}-{n % 20:05d}", "clips: 6"),
        (lambda n: f"{n // 20:06d}_{n % 20:04d}", "clips: 6"),
        (lambda n: f"23050{1 + n // 20}_{n % 20:04d}", "clips: 6"),
        (lambda n: f"3fa85f6{n // 20}_{n % 20}", "clips: 6"),
        (lambda n: f"2024-05-1{n // 20}/cam{n % 2}_{n % 20 // 2}", "days: 6"),
        (lambda n: f"{n % 20}_0{1 + n // 20}_08_2019", "days: 6"),
        (lambda n: f"{n + n // 20 * 100}", "runs of consecutive numbers: 6"),
    ],
)
def test_clips_days_and_runs_stay_whole_and_cost_no_photo(tmp_path, name, word):
    data, splits = film(tmp_path, name)
    assert splits == [split for split in splits[::20] for _ in range(20)]
    assert set(splits) == {"train", "val", "test"}
    assert word in data.notices()[0]


def test_photos_added_to_a_film_do_not_leak_into_its_splits(tmp_path):
    before, splits = film(tmp_path, lambda n: f"{n}")
    first_half = {photo.pixels: photo.split for photo in before.split("val")[:8]}
    _, after = film(tmp_path, lambda n: f"{n}", DataSettings(split_seed=1), first_half)
    assert sum(a == b == "val" for a, b in zip(splits, after, strict=True)) >= 8
    assert [pair for pair in pairwise(after) if None not in pair and len(set(pair)) > 1] == []


def test_a_run_whose_splits_leak_keeps_them_with_a_warning(tmp_path):
    data, _ = film(tmp_path, lambda n: f"{n:03d}")
    scattered = ["val" if n % 6 == 0 else "train" for n in range(FRAMES)]
    earlier = {photo.pixels: split for photo, split in zip(data.photos, scattered, strict=True)}
    data, splits = film(tmp_path, lambda n: f"{n:03d}", None, earlier)
    assert (splits, kinds(data)) == (scattered, ["consecutive-frames"])
    assert any(line.startswith("20 held-out photos are numbered next") for line in data.notices())


def test_a_pattern_that_gives_each_photo_its_own_group_leaves_no_gaps(tmp_path):
    _, splits = film(tmp_path, lambda n: f"{n}", DataSettings(group_pattern=".+"))
    assert set(splits) == {"train", "val", "test"}
