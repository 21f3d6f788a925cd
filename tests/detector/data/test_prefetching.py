import multiprocessing
from functools import partial

import pytest
import torch
from torch.utils.data import DataLoader

from coalray.config.overrides import resolve
from coalray.detector.data.prefetching import Prefetcher, spare_cores
from coalray.detector.targets import Targets
from coalray.pipeline.doctor.rehearsal import detector_training
from coalray.training.distributed import DistributedContext

CPU = torch.device("cpu")
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def test_workers_give_the_batches_of_a_training_in_line_through_mining_and_the_final_phase():
    changes = {"steps": 14, "hard_negatives": True, "background_share": 0.5, "masks": True}
    settings = resolve("smoke", {f"detector.{k}": v for k, v in changes.items()}).detector
    in_line, ahead = (detector_training(settings, DistributedContext()) for _ in range(2))
    ahead.prefetcher = Prefetcher(2, CPU)
    before = set(multiprocessing.active_children())
    for step in range(settings.steps):
        if step == 5:  # This stands for a round of mining that finds many stray boxes.
            for training in in_line, ahead:
                training.hard_negatives.table[:60] = torch.tensor([1, 0, 5, 5, 30, 30])
                training.hard_negatives.progress[:] = torch.tensor([1, step])
                training.real.hard_negatives = training.hard_negatives.places
        batches = (training.batch(step, settings.steps) for training in (in_line, ahead))
        torch.testing.assert_close(*batches, rtol=0, atol=0)
    assert len(set(multiprocessing.active_children()) - before) == 2
    del ahead, training, batches
    assert not set(multiprocessing.active_children()) - before


@pytest.mark.parametrize("device, cores, workers", [("cpu", 2, 0), ("cuda", 1, 0), ("cuda", 4, 3)])
def test_only_cores_that_a_step_leaves_idle_get_a_worker(monkeypatch, device, cores, workers):
    monkeypatch.setattr(torch, "get_num_threads", lambda: cores)
    assert spare_cores(torch.device(device)) == workers


def test_a_batch_that_shared_memory_cannot_hold_is_an_error_and_no_endless_wait(monkeypatch):
    def no_room(*_):
        raise RuntimeError("unable to allocate shared memory(shm): No space left on device")

    for method in "_share_fd_cpu_", "_share_filename_cpu_":
        monkeypatch.setattr(torch.UntypedStorage, method, no_room)
    monkeypatch.setattr(
        "coalray.detector.data.prefetching.DataLoader", partial(DataLoader, timeout=20)
    )
    batch = torch.zeros(1, 3, 8, 8), Targets(torch.zeros(1, 1, 4), torch.zeros(1, 1))
    with pytest.raises(RuntimeError, match="--shm-size"):
        Prefetcher(1, CPU).batch(lambda _: batch, step=0, inputs=None)
