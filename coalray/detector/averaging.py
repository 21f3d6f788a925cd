"""Averaging a continued detector's weights with those that it started from.

This is WiSE-FT (Wortsman et al., 2022). A short training at a high learning rate forgets some of
what a long one had learnt, and the average keeps most of both.
"""

import copy

from coalray.detector.models.protocol import DetectorNetwork, as_module
from coalray.training.timm_models import Weights


def average_weights(trained: DetectorNetwork, start: Weights) -> DetectorNetwork | None:
    """Return a copy of the network halfway to `start`, or None if the two differ in a layer."""
    own = as_module(trained).state_dict()
    if own.keys() != start.keys() or any(own[name].shape != start[name].shape for name in own):
        return None
    halfway = {
        name: (tensor.cpu() + start[name]) / 2 if tensor.is_floating_point() else tensor
        for name, tensor in own.items()
    }
    average = copy.deepcopy(trained)
    as_module(average).load_state_dict(halfway)
    return average
