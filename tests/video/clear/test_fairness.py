"""Film whose frames have reached training, by whatever road, measures no false alarms there."""

import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.plant.belt import SIZE
from benchmarks.plant.streams import write_camera_clip
from coalray.data import images
from coalray.data.frames.trace import Trace
from coalray.data.photo import pixel_fingerprint
from coalray.data.splits.near_duplicates import make_thumbnail
from coalray.errors import UserError
from coalray.inference.card import ModelCard, SeenPhotos
from coalray.store.address import open_folder
from coalray.video.clear.fairness import fair_parts
from coalray.video.clear.film import fingerprints, open_films
from coalray.video.history.database import EventStore
from coalray.video.history.verdicts import Verdicts
from tests.backend import command
from tests.processes import coalray
from tests.video.clear.films import (
    FPS,
    IRON,
    clear_frames,
    save_calibrated_model,
    write_film,
    write_photos,
)

FRAMES = 250
STAINS = {100: (IRON, 0.9)}


@pytest.fixture
def model(tmp_path):
    return save_calibrated_model(tmp_path / "model")


@pytest.fixture(scope="module")
def pictures():
    return clear_frames(FRAMES, STAINS)


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    return write_film(tmp_path_factory.mktemp("film") / "belt.mp4", FRAMES, STAINS)


def has_seen(model, photos, how="trained", also=()):
    """Record named pictures in the card, as a run does."""
    traces = {pixel_fingerprint(p): Trace.of(name, make_thumbnail(p)) for name, p in photos.items()}
    card = ModelCard.load(open_folder(model))
    card.record_seen(SeenPhotos(**{how: frozenset([*traces, *also])}, traces=traces))
    card.save(open_folder(model))


def jpegs_in(folder):
    return {str(path): images.decode(path.read_bytes()) for path in Path(folder).rglob("*.jpg")}


def left_out(model, film, fps=None):
    (part,) = fair_parts(open_films([str(film)], fps), ModelCard.load(open_folder(model)))
    return sorted(set(range(part.clip.length.frames)) - set(part.numbers))


def bare_belt(count, seed):
    """A fixed camera's view of a belt with no marks, in which only the noise changes."""
    view = np.linspace(40, 200, SIZE[0]) + np.random.default_rng(seed).normal(
        0, 4, (count, SIZE[1], SIZE[0])
    )
    return [Image.fromarray(frame.astype(np.uint8)).convert("RGB") for frame in view]


def test_a_judged_alarm_takes_its_stretch_out_of_the_rate_and_the_budget(model, film):
    assert coalray("watch", model, film, "--name", "feeder").returncode == 0
    with closing(EventStore(Path("alarms"))) as history:
        Verdicts(history).judge(Verdicts(history).find(1), "false")
    command("review", "--export", "verdicts")
    # The frame's name is enough, whatever it looks like.
    has_seen(model, dict.fromkeys(jpegs_in("verdicts"), Image.new("RGB", SIZE)))

    said = command("evaluate", model, "--clear", film)
    assert "In 14.7 seconds of clear film, the tracker raises 0 false alarms." in said
    assert f"trained on frames of {film}, so 10.1 seconds around them are left out." in said
    with pytest.raises(UserError, match=r"14\.9 seconds that the model has not trained on"):
        command("thresholds", model, "--clear", film, "--false-alarms", "7/min")


def test_no_event_and_nothing_that_a_watch_stores_holds_a_thumbnail(model, pictures, webhook):
    has_seen(model, {"a.jpg": pictures[0]})
    (trace,) = ModelCard.load(open_folder(model)).traces.values()
    film = write_film(Path("short.mp4"), 30, {2: (IRON, 0.9)})
    watch = coalray("watch", model, film, "--webhook", webhook.url)
    assert [event["class"] for event in webhook.events] == ["iron"]
    assert trace.thumbnail not in f"{watch.stdout} {watch.stderr} {webhook.events}"
    stored = [path.read_bytes() for path in Path("alarms").rglob("*") if path.is_file()]
    assert stored and trace.thumbnail.encode() not in b"".join(stored)


def test_a_labelled_frame_of_a_bare_belt_is_found_by_its_name_in_a_renamed_video(model, tmp_path):
    film = write_camera_clip(bare_belt(120, seed=0), FPS, tmp_path / "bare.mp4")
    command("label", film, "--out", "labels", "--count", 1, "--every", 100)
    has_seen(model, jpegs_in("labels"))
    assert left_out(model, film.rename("other.mp4")) == list(range(51))


def test_plain_photos_take_out_all_from_the_first_to_the_last(model, film, pictures):
    def cut(number):
        return images.decode(images.encode(pictures[number].resize((120, 90))))

    has_seen(model, {"a.jpg": cut(55), "b.jpg": cut(185)})
    gone = left_out(model, film)
    assert (gone[0], gone[-1]) == pytest.approx((5, 235), abs=1)
    assert len(gone) == gone[-1] - gone[0] + 1

    has_seen(model, {"a.jpg": cut(20), "b.jpg": cut(230)})
    with pytest.raises(UserError, match="trained on frames from all over"):
        command("evaluate", model, "--clear", film)


def test_a_photo_that_was_saved_again_is_found_in_its_folder(model, pictures, tmp_path):
    folder = write_photos(tmp_path / "photos", pictures[:200:10])
    has_seen(model, {"a.jpg": images.decode(images.encode(pictures[70]))})
    assert left_out(model, folder) == [7]
    assert left_out(model, folder, fps=0.5) == [5, 6, 7, 8, 9]


def test_other_film_of_the_same_camera_counts_whole(model, pictures, tmp_path):
    has_seen(model, {"bare.jpg": bare_belt(1, seed=1)[0], "loaded.jpg": pictures[30]})
    other_day = [*clear_frames(30, seed=1), *bare_belt(40, seed=2), *clear_frames(30, seed=2)]
    assert not left_out(model, write_camera_clip(other_day, FPS, tmp_path / "tuesday.mp4"))


def test_a_clear_films_own_frames_leave_its_held_out_stretches(model, film, pictures):
    first = fingerprints(open_films([str(film)])[0].clips[0])[0]
    card = ModelCard.load(open_folder(model))
    trace = Trace.of("001-belt-0.00s.jpg", make_thumbnail(pictures[0]))
    card.record_seen(SeenPhotos(trained=frozenset([first]), traces={first: trace}))
    card.save(open_folder(model))
    assert len(left_out(model, film)) == 0.8 * FRAMES


def test_a_validation_photo_is_named_and_takes_nothing_out(model, film, pictures):
    has_seen(model, {"a.jpg": pictures[40]}, "validated")
    found = json.loads(command("evaluate", model, "--clear", film, "--json"))["clear_film"]
    assert (found["chosen_on"], found["trained_on"], found["seconds"]) == ([str(film)], [], 24.9)


def test_a_model_that_cannot_recognise_its_film_says_so(model, pictures, tmp_path):
    film = write_film(tmp_path / "short.mp4", 10, seed=1)
    has_seen(model, {"a.jpg": pictures[0]})
    assert "does not record" not in command("evaluate", model, "--clear", film)
    has_seen(model, {"a.jpg": pictures[0]}, also=["from an earlier release"])
    assert "does not record" in command("evaluate", model, "--clear", film)
