"""What a step would do on a GPU. The meta device stands in, as it too refuses CPU tensors."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch

from coalray.config.overrides import resolve
from coalray.detector.targets import Targets
from coalray.pipeline.doctor.rehearsal import detector_training
from coalray.pipeline.plan import Plan
from coalray.store.address import open_folder
from coalray.training.distributed import DistributedContext
from tests.detector.variants import VARIANTS
from tests.training.operations import Operations

META = torch.device("meta")


@pytest.mark.parametrize("room_for", [0, 1, 2])
def test_real_and_synthetic_images_share_a_batch_however_many_sets_fit_on_the_gpu(
    demo_index, demo_shards, smoke, tmp_path, monkeypatch, room_for
):
    job = replace(Plan(open_folder(tmp_path), demo_index, smoke).detector(), dataset=demo_shards)
    cache = job.prepare(DistributedContext()).real.cache
    free = [room_for * len(cache.ids) * cache.pixels(0).nbytes]

    def fits(size, _device):
        free[0] -= size
        return free[0] >= 0

    monkeypatch.setattr("coalray.detector.data.image_cache.fits_on_gpu", fits)
    training = replace(job, synthetic=demo_shards).prepare(DistributedContext(META))
    images, targets = training.batch(0, training.steps)
    assert images.device == targets.boxes.device == META
    assert training.real.cache.pixels(0).is_meta == (room_for == 2)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_step_never_makes_the_host_wait_for_the_device(variant):
    settings = resolve("smoke", VARIANTS[variant] | {"detector.masks": True}).detector
    training = detector_training(settings, DistributedContext())
    images, targets = training.batch(0, training.steps)
    with Operations() as operations:
        losses = training.network.losses(images, targets)
        training.distributed.optimizer_step(losses.total, training.optimizer, max_norm=10)
        training.ema.update(1)
    assert operations.waits == set()


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_rows_that_pad_a_batch_for_its_graph_change_no_loss(variant):
    settings = resolve("smoke", VARIANTS[variant] | {"detector.masks": True}).detector
    training = detector_training(settings, DistributedContext())
    images, targets = training.batch(0, training.steps)
    nine_rows = Targets(*(x if x is None else x[:, [0] * 9] for x in targets))
    assert nine_rows.padded().labels.shape[1] == 16
    two_rows = Targets(*(x if x is None else x[:, :2] for x in targets))
    assert two_rows.padded().labels.shape[1] == 8
    with torch.no_grad():
        losses = [training.network.losses(images, own) for own in (two_rows, two_rows.padded())]
    torch.testing.assert_close(*losses)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_losses_and_their_gradients_stay_on_the_device(variant, monkeypatch):
    settings = resolve("smoke", VARIANTS[variant] | {"detector.masks": True}).detector
    training = detector_training(settings, DistributedContext(META))
    monkeypatch.setattr("torch.autocast", lambda *_, **__: nullcontext())  # It refuses meta.
    training.network.losses(*training.batch(0, training.steps)).total.backward()
    assert all(p.grad.is_meta for group in training.optimizer.param_groups for p in group["params"])
