"""Which checks a node gets, with stand-ins for Ray and for the checks themselves."""

from unittest import mock

import pytest
import torch

from coalray.config.overrides import resolve
from coalray.ray_backend import doctor
from coalray.ray_backend.placement import Node

WITH_A_GPU, WITHOUT = Node(4, 1), Node(4, 0)


@pytest.fixture
def machine(monkeypatch):
    stand_in = mock.create_autospec(doctor.machine)
    stand_in.check_training.return_value = []
    monkeypatch.setattr(doctor, "machine", stand_in)
    monkeypatch.setattr(doctor, "node_memory", lambda: 14e9)
    monkeypatch.setattr(doctor, "gpu_fault", lambda: None)
    monkeypatch.setattr(
        doctor,
        "tune_torch",
        lambda cpus: monkeypatch.setattr("torch.get_num_threads", lambda: cpus),
    )
    return stand_in


@pytest.mark.parametrize("nodes, trainers, workers", [(1, 3, []), (3, 2, [1]), (6, 1, [3])])
def test_a_node_is_judged_for_its_part_of_the_clusters_trainers(machine, nodes, trainers, workers):
    doctor._check_worker(WITH_A_GPU, [WITH_A_GPU] * nodes, resolve("gpu"))
    machine.check_memory.assert_called_once_with(14e9, trainers)
    machine.check_gpu_memory.assert_called_once_with(torch.device("cuda"), trainers)
    assert [call.args[2] for call in machine.check_prefetching.call_args_list] == workers


def test_a_node_that_would_get_no_trainer_takes_no_step(machine):
    (finding,) = doctor._check_worker(WITHOUT, [WITHOUT, WITH_A_GPU], resolve("gpu"))
    assert finding.status == "skipped"
    machine.check_training.assert_not_called()


def test_settings_that_no_node_can_meet_fail(machine):
    settings = resolve("gpu", {"cluster.cpus_per_worker": 8})
    (finding,) = doctor._check_worker(WITH_A_GPU, [WITH_A_GPU], settings)
    assert finding.status == "failed" and "A trainer needs 8 CPUs" in finding.detail
