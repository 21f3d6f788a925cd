from types import SimpleNamespace

import pytest
import torch

from coalray.config.overrides import resolve
from coalray.pipeline.doctor import machine

CPU = torch.device("cpu")


def test_a_version_that_differs_from_the_drivers_is_named():
    assert machine.check_versions(machine.versions()).status == "ok"
    finding = machine.check_versions(machine.versions() | {"torch": "2.0.0"})
    assert finding.status == "failed" and "2.0.0 on the driver" in finding.detail


@pytest.mark.parametrize("free, status", [(1e9, "warning"), (20e9, "ok")])
def test_a_nearly_full_disk_is_a_warning(monkeypatch, free, status):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=free))
    assert machine.check_disk().status == status


def test_memory_is_judged_for_all_the_trainers_of_a_node():
    assert machine.check_memory(64e9, trainers=1).status == "ok"
    assert machine.check_memory(64e9, trainers=1000).status == "warning"


@pytest.mark.parametrize(
    "card, trainers, status", [(16e9, 3, "warning"), (16e9, 2, "ok"), (24e9, 3, "ok")]
)
def test_a_gpu_is_judged_for_whole_trainings_and_not_for_one_step(
    monkeypatch, card, trainers, status
):
    properties = SimpleNamespace(total_memory=card)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda _: 2e9)
    assert machine.check_gpu_memory(torch.device("cuda"), trainers).status == status


def test_both_trainings_take_a_step(smoke):
    findings = machine.check_training(smoke, CPU)
    assert {one.check: one.status for one in findings} == {"generator": "ok", "detector": "ok"}


def test_a_step_that_raises_or_diverges_fails_with_the_cause():
    faults = {"generator.lr_discriminator": 1e38, "detector.backbone": "no_such_model"}
    generator, detector = machine.check_training(resolve("smoke", faults), CPU)
    assert generator.status == "failed" and "not finite" in generator.detail
    assert detector.status == "failed" and "no_such_model" in detector.detail


def test_prefetching_passes_and_fails_with_a_workers_cause(smoke, monkeypatch):
    assert machine.check_prefetching(smoke.detector, CPU, workers=1).status == "ok"

    def no_room(_):
        raise RuntimeError("No space left on device")

    monkeypatch.setattr(torch.Tensor, "share_memory_", no_room)
    finding = machine.check_prefetching(smoke.detector, CPU, workers=1)
    assert finding.status == "failed" and "/dev/shm has no room" in finding.detail
