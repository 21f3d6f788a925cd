import sys
from contextlib import ExitStack

import pytest
import torch
from torch import nn

from coalray.config.overrides import resolve
from coalray.detector.models.build import build_detector
from coalray.training.distributed import DistributedContext
from tests.processes import CHECKOUT, background
from tests.training.two_workers import first_gradients


class Alone(DistributedContext):
    """A worker that takes its own part of each batch, and hears from no other."""

    def data_parallel(self, module):
        return module

    def all_reduce_mean(self, tensors):
        pass


@pytest.mark.slow
def test_two_workers_gradients_are_the_mean_of_what_each_computes_alone(tmp_path):
    with ExitStack() as stack:
        command = sys.executable, CHECKOUT / "tests/training/two_workers.py"
        workers = [stack.enter_context(background(*command, n, tmp_path)) for n in (0, 1)]
        first, second = (first_gradients(Alone(rank=rank, world_size=2)) for rank in (0, 1))
        assert [worker.wait(120) for worker in workers] == [0, 0]
    assert len(first) == 3
    for rank in 0, 1:
        for name, found in torch.load(tmp_path / f"{rank}.pt").items():
            mean = (first[name] + second[name]) / 2
            assert (found - mean).norm() < 1e-3 * mean.norm() < (first[name] - mean).norm()


def test_sync_batchnorm_changes_neither_a_detectors_tensors_nor_what_it_computes(monkeypatch):
    monkeypatch.setattr("coalray.training.distributed.DistributedDataParallel", lambda m, **_: m)
    network = build_detector(resolve("cpu").detector, 2, (64, 64)).eval()
    images, tensors = 255 * torch.rand(1, 3, 64, 64), network.state_dict()
    before = network.detect(images)
    DistributedContext(torch.device("cuda"), world_size=2).data_parallel(network)
    assert not any(isinstance(part, nn.BatchNorm2d) for part in network.modules())
    assert any(isinstance(part, nn.SyncBatchNorm) for part in network.modules())
    addresses = [
        {k: v.data_ptr() for k, v in one.items()} for one in (tensors, network.state_dict())
    ]
    assert addresses[0] == addresses[1]
    torch.testing.assert_close(network.detect(images), before, rtol=0, atol=0)
