from dataclasses import replace

import numpy as np
import torch

from coalray.detector.data.hard_negatives import HardNegatives
from coalray.detector.data.sampler import ClassBalancedSampler
from coalray.detector.outputs import DecodedOutputs
from tests.detector.photos import cache, photo


class FiresOnLight:
    """Stands in for a detector. It boxes whatever is bright, labelled or not."""

    size = 96, 96

    def detect(self, images):
        boxes, scores = torch.zeros(len(images), 30, 4), torch.zeros(len(images), 30, 1)
        for index, image in enumerate(images):
            lit = (image[0] > 75).nonzero().flip(1)
            if len(lit):
                boxes[index, 0] = torch.cat([lit.amin(dim=0), lit.amax(dim=0) + 1]) / 96
                scores[index, 0] = 0.8
        return DecodedOutputs(boxes=boxes, scores=scores)


def test_only_boxes_off_the_labels_are_mined_and_then_drawn():
    (wood,) = photo("wood").instances
    ignored = replace(photo(), instances=(replace(wood, ignored=True),))
    sampler = ClassBalancedSampler(cache([photo("wood"), photo(), ignored]), 0, 0.2)
    negatives, random = HardNegatives(), np.random.default_rng(0)
    negatives.mine(FiresOnLight(), sampler, 200, 10, random)

    assert len(negatives.places) >= 50 and {place.image for place in negatives.places} == {1}
    boxes = np.array([place.focus for place in negatives.places])
    assert np.abs(boxes - (30, 20, 70, 40)).max() < 1.5
    sampler.hard_negatives = negatives.places
    samples = sampler.sample(2000, random)
    hard = [s for s in samples if not s.labels.classes.size and s.focus[2] > s.focus[0]]
    assert 160 < len(hard) < 240


def test_rounds_come_a_few_times_and_survive_a_checkpoint():
    sampler = ClassBalancedSampler(cache([photo("wood"), photo()]), 0, 0.2)
    negatives, rounds = HardNegatives(), []
    for step in range(100):
        windows = negatives.windows_due(step, 100, batch=6)
        if windows:
            rounds.append(step)
            negatives.mine(FiresOnLight(), sampler, windows, step, np.random.default_rng(step))
        stored, negatives = negatives.state_dict(), HardNegatives()
        negatives.load_state_dict(stored)
    assert rounds == [25, 45, 65, 80] and negatives.places
