import numpy as np
import pytest

from coalray.data.perspective import Perspective, learn_perspective
from coalray.data.sample import Instance, Sample


def belt(side_at, count=300, label_at=lambda x, y: "wood", seed=0):
    """Make photos of one object each, whose side varies by a third around `side_at` its place."""
    random, photos = np.random.default_rng(seed), []
    for x, y in random.uniform(0.1, 0.9, (count, 2)):
        half = side_at(x, y) * random.lognormal(0, 0.3) / 2
        box = tuple(1000 * np.clip([x - half, y - half, x + half, y + half], 0, 1))
        photos.append(Sample("", b"", 1000, 1000, "train", (Instance(label_at(x, y), box),)))
    return photos


def test_a_camera_along_the_belt_is_recognised_with_its_slope():
    perspective = learn_perspective(belt(lambda x, y: 0.02 * np.exp(1.2 * y)))
    assert perspective == (0, pytest.approx(1.2, abs=0.2))
    assert perspective.scale((0.5, 0.2), (0.1, 0.8)) == pytest.approx(2, abs=0.25)
    assert learn_perspective(belt(lambda x, y: 0.06 * np.exp(-x))).rightwards < -0.8


@pytest.mark.parametrize("count", [0, 1, 10, 30, 3000])
def test_a_camera_above_the_belt_is_never_taken_for_one(count):
    for seed in range(10):
        assert learn_perspective(belt(lambda x, y: 0.1, count, seed=seed)) == Perspective()


def test_large_classes_at_the_bottom_and_small_ones_at_the_top_are_no_perspective():
    photos = belt(lambda x, y: 0.1 if y > 0.5 else 0.02, label_at=lambda x, y: str(y > 0.5))
    assert not learn_perspective(photos).is_oblique
