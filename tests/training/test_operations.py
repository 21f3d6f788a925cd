"""The watcher that the tests of a training step rely on."""

import numpy as np
import pytest
import torch

from tests.training.operations import Operations

WAITING = {
    "item": lambda x: x[0].item(),
    "if": lambda x: bool(x[0]),
    "cpu": lambda x: x.cpu(),
    "tolist": lambda x: x.tolist(),
    "array": np.asarray,
    "boolean index": lambda x: x[x > 0],
    "boolean assignment": lambda x: x.__setitem__(x > 0, x + 1),
    "nonzero": lambda x: x.nonzero(),
    "unique": lambda x: x.unique(),
}


@pytest.mark.parametrize("way", WAITING)
def test_each_way_to_wait_for_a_gpu_is_seen(way):
    with Operations() as operations:
        WAITING[way](torch.ones(3))
    assert operations.waits


def test_indexing_by_numbers_does_not_wait():
    with Operations() as operations:
        torch.ones(3)[torch.arange(2)]
    assert "index" in operations.names and not operations.waits
