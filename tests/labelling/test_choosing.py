import gc
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from coalray.data.detections import Detection
from coalray.data.photo import pixel_fingerprint
from coalray.inference.card import SeenPhotos
from coalray.labelling import choosing
from coalray.labelling.choosing import CandidateFrame, Held, choose
from tests.data.scenes import picture


def by_pixels(image, focus):
    return np.asarray(image.resize((8, 5)), np.float32).ravel()


def noisy(image, seed):
    noise = np.random.default_rng(seed).integers(-3, 4, (image.height, image.width, 3))
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


def keys(chosen):
    return [candidate.key for candidate in chosen]


def detector_that_finds(by_seed, trained=()):
    """A detector that gives `picture(seed)` one detection of this class and confidence."""
    found = {}
    for seed, (label, confidence) in by_seed.items():
        box = {"x": 9, "y": 9, "width": 8, "height": 8}
        detection = Detection(**box, confidence=confidence, label=label, class_id=0)
        found[pixel_fingerprint(picture(seed))] = [detection]
    seen = SeenPhotos(frozenset(pixel_fingerprint(picture(seed)) for seed in trained))
    return SimpleNamespace(
        card=SimpleNamespace(thresholds={"coal": 0.4, "iron": 0.4}, seen=seen),
        detect=lambda image, _: SimpleNamespace(
            predictions=found.get(pixel_fingerprint(image), [])
        ),
    )


def test_each_scene_is_taken_once_however_long_it_lasts():
    scenes = [0] * 50 + [1] * 2 + [0] * 50 + [2] * 20
    film = [(scene, noisy(picture(scene), number)) for number, scene in enumerate(scenes)]
    assert keys(choose(film, 10, by_pixels))[0] == 0
    assert sorted(keys(choose(film, 10, by_pixels))) == [0, 1, 2]
    assert sorted(keys(choose(film, 10, by_pixels, held=[Held(picture(1))]))) == [0, 2]


def test_a_stopped_belt_gives_one_frame():
    assert len(choose([(n, noisy(picture(), n)) for n in range(30)], 10, by_pixels)) == 1


@pytest.mark.parametrize("special", [("coal", 0.4), ("iron", 0.95)], ids=["unsure", "rare"])
def test_a_model_asks_about_what_it_is_unsure_of_or_seldom_sees(special):
    found = dict.fromkeys(range(60), ("coal", 0.95)) | dict.fromkeys((7, 29, 51), special)
    photos = [(seed, picture(seed)) for seed in range(90)]
    assert sorted(keys(choose(photos, 3, by_pixels, detector_that_finds(found)))) == [7, 29, 51]


def test_photos_that_the_model_has_learnt_are_passed_over():
    photos = [(seed, picture(seed)) for seed in range(4)]
    detector = detector_that_finds({1: ("iron", 0.4)}, trained=[1])
    assert sorted(keys(choose(photos, 4, by_pixels, detector))) == [0, 2, 3]


def test_a_long_film_is_never_in_memory_and_an_early_find_survives(monkeypatch):
    monkeypatch.setattr(choosing, "_SHORTLIST", 10)
    alive = []

    def film():
        for seed in range(300):
            if seed in (95, 299):
                alive.append(sum(type(each) is CandidateFrame for each in gc.get_objects()))
            yield seed, picture(seed)

    gc.collect()
    assert keys(choose(film(), 2, by_pixels, detector_that_finds({3: ("iron", 0.4)})))[0] == 3
    assert max(alive) <= 20
