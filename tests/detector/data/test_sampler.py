from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from coalray.data.sample import PSEUDO_LABELLED
from coalray.detector.data.sampler import ClassBalancedSampler
from tests.detector.photos import cache, photo


@pytest.mark.parametrize("balance, iron", [(0, 0.08), (0.5, 0.2), (1, 0.4)])
def test_rare_classes_are_drawn_more_often_and_clear_belts_as_often_as_they_occur(balance, iron):
    photos = [photo("iron")] * 2 + [photo("wood")] * 18 + [photo()] * 5
    samples = ClassBalancedSampler(cache(photos), balance).sample(4000, np.random.default_rng(0))
    drawn = Counter(tuple(sample.labels.classes) for sample in samples)
    assert drawn[(1,)] / 4000 == pytest.approx(iron, abs=0.025)
    assert drawn[()] / 4000 == pytest.approx(0.2, abs=0.025)


def draw(sampler):
    return sampler.sample(4000, np.random.default_rng(0))


@pytest.mark.parametrize("clear_photos", [0, 3, 120])
def test_the_background_takes_its_fraction_however_many_photos_are_clear(clear_photos):
    photos = [photo("wood")] * 20 + [photo()] * clear_photos
    samples = draw(ClassBalancedSampler(cache(photos), 0.5, background_fraction=0.2))
    background = [sample for sample in samples if (sample.focus[:2] == sample.focus[2:]).all()]
    assert len(background) / 4000 == pytest.approx(0.2, abs=0.025)
    clear = sum(not sample.labels.classes.size for sample in background) / len(background)
    assert clear == pytest.approx({0: 0, 3: 0.5, 120: 6 / 7}[clear_photos], abs=0.05)
    for sample in background:
        for x0, y0, x1, y1 in sample.labels.object_boxes:
            assert not (x0 < sample.focus[0] < x1 and y0 < sample.focus[1] < y1)


def test_a_continued_detector_sees_the_new_photos_more_often():
    photos = [replace(photo("iron"), id="old"), replace(photo("wood"), id="new")]
    samples = draw(ClassBalancedSampler(cache(photos), 0, new_photos={"new"}))
    new = sum(sample.labels.classes[0] == 2 for sample in samples)
    assert new / 4000 == pytest.approx(0.75, abs=0.025)


def test_background_is_drawn_from_judged_false_alarms_but_not_from_pseudo_labelled_frames():
    false_alarm = replace(photo(), model_labelled=True)
    frame = replace(photo("wood"), model_labelled=True, id=f"{PSEUDO_LABELLED}1.jpg")
    sampler = ClassBalancedSampler(cache([photo("iron"), false_alarm, frame]), 0, 0.2)
    places = sampler.background_places(50, np.random.default_rng(0))
    assert {place.image for place in places} == {0, 1}
    assert {tuple(sample.labels.classes) for sample in draw(sampler)} == {(), (1,), (2,)}
