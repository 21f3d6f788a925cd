from collections import Counter

import numpy as np
import pytest

from coalray.detector.sampler import ClassBalancedSampler
from tests.detector.photos import cache, photo


@pytest.mark.parametrize("balance, iron", [(0, 0.08), (0.5, 0.2), (1, 0.4)])
def test_rare_classes_are_drawn_more_often_and_clear_belts_as_often_as_they_occur(balance, iron):
    photos = [photo("iron")] * 2 + [photo("wood")] * 18 + [photo()] * 5
    samples = ClassBalancedSampler(cache(photos), balance).sample(4000, np.random.default_rng(0))
    drawn = Counter(tuple(sample.labels.classes) for sample in samples)
    assert drawn[(1,)] / 4000 == pytest.approx(iron, abs=0.025)
    assert drawn[()] / 4000 == pytest.approx(0.2, abs=0.025)
