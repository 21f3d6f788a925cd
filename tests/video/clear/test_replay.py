import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from benchmarks.plant.belt import SIZE
from benchmarks.plant.streams import write_camera_clip
from coalray.cli.main import app
from coalray.data.formats.inventory import take_inventory
from coalray.errors import UserError
from coalray.inference.card import ModelCard, SeenPhotos
from coalray.store.address import open_folder
from coalray.video.clear.fairness import fair_parts
from coalray.video.clear.film import fingerprints, open_films
from tests.backend import command
from tests.processes import coalray
from tests.video.clear.films import (
    FPS,
    IRON,
    WOOD,
    clear_frames,
    save_calibrated_model,
    write_film,
    write_photos,
)

STAINS = {5: (IRON, 0.9), 20: (WOOD, 0.6), 45: (IRON, 0.2), 85: (IRON, 0.6)}
"""The model's threshold is 0.4, and only the second lies in a validation stretch."""


@pytest.fixture
def model(tmp_path):
    return save_calibrated_model(tmp_path / "model")


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    return write_film(tmp_path_factory.mktemp("film") / "belt: 1.mp4", 100, STAINS)


def measured(model, *options):
    arguments = map(str, ("evaluate", model, *options, "--json"))
    result = CliRunner().invoke(app, list(arguments), catch_exceptions=False)
    return json.loads(result.stdout)["clear_film"]


def test_the_alarms_are_those_that_watch_raises(model, film):
    events = [json.loads(line) for line in coalray("watch", model, film).stdout.splitlines()]
    watched = [(e["class"], e["box"]) for e in events if e["event"] == "alarm"]
    found = measured(model, "--clear", film)
    assert [(event["label"], event["box"]) for event in found["events"]] == watched
    assert (found["seconds"], found["per_class"]) == (9.9, {"iron": 2, "wood": 1})
    assert found["per_hour"] == pytest.approx(3 * 3600 / 9.9)
    assert found["per_hour_at_most"] == pytest.approx(6.681 * 3600 / 9.9, rel=1e-4)


def test_a_film_that_is_given_twice_counts_once(model, film, tmp_path):
    (tmp_path / "copy.mp4").write_bytes(film.read_bytes())
    assert measured(model, "--clear", film, "--clear", tmp_path / "copy.mp4")["seconds"] == 9.9


def test_only_the_held_out_stretches_of_a_film_that_was_trained_on_count(model, film, tmp_path):
    frames = fingerprints(open_films([str(film)])[0].clips[0])
    card = ModelCard.load(open_folder(model))
    card.record_seen(SeenPhotos(trained=frozenset(frames[:1])))
    card.save(open_folder(model))
    renamed = tmp_path / "renamed.mp4"
    renamed.write_bytes(film.read_bytes())
    said = command("evaluate", model, "--clear", renamed)
    assert "In 1.8 seconds of clear film, the tracker raises 1 false alarm (1 wood)." in said
    assert f"The model has trained on frames of {renamed}" in said


def test_a_stretch_with_a_frame_that_was_trained_on_is_left_out_whole(model, tmp_path):
    films = open_films([str(write_photos(tmp_path / "photos", clear_frames(50)))], FPS)
    frames = fingerprints(films[0].clips[0])
    card = ModelCard.load(open_folder(model))
    card.record_seen(SeenPhotos(trained=frozenset([frames[12]])))
    (part,) = fair_parts(films, card)
    assert sorted(part.numbers) == [35, 36, 37, 38, 39]


def test_photos_give_a_fraction_unless_they_have_a_rate(model, tmp_path):
    photos = write_photos(tmp_path / "photos", clear_frames(30, {5: (IRON, 0.9)}))
    (photos / "broken.png").write_bytes(b"no photo")
    found = measured(model, "--clear", photos)
    assert (found["per_hour"], found["alarms"], found["photos"]) == (None, 0, 30)
    assert 9 <= found["photos_that_fire"] <= 11
    said = command("evaluate", model, "--clear", photos)
    assert "Left out broken.png" in said
    assert "Photos have no clock" in said
    timed = measured(model, "--clear", photos, "--fps", FPS)
    assert (timed["alarms"], timed["seconds"], timed["photos"]) == (1, 2.9, 0)


def test_black_frames_are_not_counted_as_a_quiet_belt(model, tmp_path):
    black = [Image.new("RGB", SIZE)] * 40
    path = write_camera_clip([*clear_frames(20), *black], FPS, tmp_path / "night.mp4")
    assert measured(model, "--clear", path)["seconds"] == 1.9
    with pytest.raises(UserError, match="cannot be examined: it is black"):
        measured(model, "--clear", write_camera_clip(black, FPS, tmp_path / "black.mp4"))


def test_black_frames_with_a_clock_on_them_are_skipped_after_a_second(model, tmp_path):
    night = Image.new("RGB", SIZE)
    night.paste("white", (0, 0, 16, 8))
    photos = write_photos(tmp_path / "photos", [*clear_frames(20), *[night] * 40])
    assert measured(model, "--clear", photos, "--fps", FPS)["seconds"] == 2.9


@pytest.mark.parametrize("noise", [0, 3], ids=["hung camera", "stopped belt"])
def test_a_picture_that_stands_still_is_no_quiet_time(model, tmp_path, noise):
    moving = clear_frames(60)
    grain = np.random.default_rng(0).normal(0, noise, (100, *np.shape(moving[29])))
    still = [Image.fromarray((each + moving[29]).astype(np.uint8)) for each in grain]
    for number, picture in enumerate(still):
        picture.paste("white" if number // FPS % 2 else "black", (0, 0, 5, 7))  # A clock runs.
    film = write_camera_clip([*moving[:30], *still, *moving[30:]], FPS, tmp_path / "hung.mp4")
    found = measured(model, "--clear", film)
    assert (found["seconds"], found["still_seconds"]) == pytest.approx((5.9, 10), abs=0.3)
    with pytest.raises(UserError, match=r"does not count as quiet time. To promise"):
        command("thresholds", model, "--clear", film, "--false-alarms", "15/min")


def test_a_still_is_refused_but_doubled_frames_count(model, tmp_path):
    still = write_photos(tmp_path / "still", clear_frames(1) * 30)
    with pytest.raises(UserError, match=r"it is black, still.* a running belt with no load"):
        measured(model, "--clear", still, "--fps", FPS)
    doubled = [picture for picture in clear_frames(15) for _ in range(2)]
    photos = write_photos(tmp_path / "photos", doubled)
    assert measured(model, "--clear", photos, "--fps", FPS)["seconds"] == 2.9


def test_a_film_that_is_cut_short_counts_as_far_as_it_goes(model, tmp_path):
    path = write_film(tmp_path / "cut.mkv")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "cut.mkv is cut short, at" in command("evaluate", model, "--clear", path)
    assert 3 < measured(model, "--clear", path)["seconds"] < 6


def test_an_unreadable_video_in_a_folder_is_named_and_the_others_count(model, tmp_path):
    films = tmp_path / "films"
    open_folder(films).write("broken.mp4", b"x")
    with pytest.raises(UserError, match=r"Cannot read a video in .*broken\.mp4"):
        open_films([str(films)])
    write_film(films / "whole.mp4", 20)
    said = command("evaluate", model, "--clear", films)
    assert f"Cannot read a video in {films}/broken.mp4" in said
    assert "In 1.9 seconds of clear film" in said


def test_a_plant_file_says_which_alarms_count(model, film, tmp_path):
    plant = tmp_path / "plant.yaml"
    plant.write_text(
        "model: model\ncameras:\n- {name: wood, video: a.mp4, alarms: [wood]}\n"
        "- {name: right, video: b.mp4, region: [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]}"
    )
    options = "--clear", film, "--plant", plant
    assert measured(model, *options, "--camera", "wood")["per_class"] == {"wood": 1}
    assert measured(model, *options, "--camera", "right")["alarms"] == 0
    with pytest.raises(UserError, match="wood, right"):
        measured(model, *options)


def test_the_results_can_be_written_again_and_are_never_read_as_photos(model, film, tmp_path):
    out = tmp_path / "scores"
    command("evaluate", model, "--clear", film, "--out", out)
    assert open_folder(out).files() == ["clear-film.jpg", "evaluation.json"]
    assert not take_inventory(open_folder(out)).photos
    command("evaluate", model, "--clear", write_film(tmp_path / "quiet.mp4", 10), "--out", out)
    assert open_folder(out).files() == ["evaluation.json"]


def test_a_labelled_set_with_no_object_is_scored(model, tmp_path):
    photos = write_photos(tmp_path / "photos", clear_frames(40, {5: (IRON, 0.9)})[::10])
    for photo in list(photos.iterdir()):
        labels = {"shapes": [], "imagePath": photo.name, "imageWidth": 160, "imageHeight": 120}
        photo.with_suffix(".json").write_text(json.dumps(labels))
    said = command("evaluate", model, photos, "--out", tmp_path / "scores")
    assert "1 of 4 clear photos (25.0%) fire" in said
    assert (tmp_path / "scores/false-alarms.jpg").exists()


def test_film_in_a_bucket_is_read_by_ranges(model, film, bucket, monkeypatch):
    monkeypatch.setattr("coalray.video.sources.files._REQUEST_BYTES", 20_000)
    open_folder(bucket).write("day/belt.mp4", film.read_bytes())
    for address in f"{bucket}/day/belt.mp4", f"{bucket}/day":
        assert measured(model, "--clear", address)["alarms"] == 3
    assert len(open_films([str(film), bucket])) == 1
    with pytest.raises(UserError, match="There are no photos or videos at"):
        open_films([f"{bucket}/night.mp4"])


@pytest.mark.parametrize(
    "options, message",
    [
        ("", "Give DATA"),
        ("--clear absent.mp4", "There are no photos or videos at absent.mp4"),
        ("--clear notes", "There are no photos or videos in"),
        ("--clear notes/a.txt", "Cannot read a video in"),
        ("--clear rtsp://127.0.0.1/belt", "Cannot open a rtsp:// address"),
        ("--clear notes --against model", "Leave out --against"),
        ("notes --fps 5", "Give it with --clear"),
    ],
)
def test_a_mistake_is_named(model, tmp_path, options, message):
    open_folder(tmp_path).write("notes/a.txt", b"no film")
    with pytest.raises(UserError, match=message):
        command("evaluate", model, *options.split())
