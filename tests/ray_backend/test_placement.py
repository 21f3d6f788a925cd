import pytest

from coalray.config.settings import ClusterSettings
from coalray.errors import UserError
from coalray.pipeline.plan import Plan
from coalray.ray_backend.backend import RayBackend
from coalray.ray_backend.placement import Node, Placement, place, place_job, within_memory
from coalray.store.address import open_folder

HEAD = Node(0, 0)


@pytest.mark.parametrize(
    "nodes, wanted, expected",
    [
        ([Node(2, 0)], {}, Placement(1, 1, 0, at_once=2)),
        ([Node(32, 0)], {}, Placement(1, 5, 0, at_once=6)),
        ([HEAD] + [Node(8, 0)] * 3, {}, Placement(1, 4, 0, at_once=6)),
        ([Node(8, 1)], {}, Placement(1, 2, 0.33, at_once=3)),
        ([Node(2, 1)], {}, Placement(1, 0.66, 0.33, at_once=3)),
        ([Node(8, 1)], {"trainers_per_gpu": 1}, Placement(1, 4, 1, at_once=1)),
        ([Node(12, 2)], {}, Placement(1, 2, 0.33, at_once=6)),
        ([HEAD] + [Node(4, 1)] * 6, {}, Placement(1, 4, 1, at_once=6)),
        ([HEAD] + [Node(64, 8)] * 3, {}, Placement(4, 4, 1, at_once=6)),
        ([Node(64, 30)], {}, Placement(4, 2, 1, at_once=7)),
        ([Node(8, 2)], {"workers": 2}, Placement(2, 4, 1, at_once=1)),
        ([Node(6, 2)], {"gpus_per_worker": 0}, Placement(1, 1, 0, at_once=6)),
    ],
)
def test_six_trainers_are_placed_from_what_the_cluster_has(nodes, wanted, expected):
    assert place([24] * 6, nodes, ClusterSettings(**wanted)) == expected


@pytest.mark.parametrize(
    "wanted, message",
    [
        ({"gpus_per_worker": 1}, "needs 1 CPU and 1 GPU, and the cluster has 4 CPUs and 0 GPUs"),
        ({"cpus_per_worker": 3}, "needs 3 CPUs, and the cluster has 4 CPUs on 2 nodes"),
        ({"workers": 6}, "needs 6 workers with 1 CPU each, and the cluster has 4 CPUs"),
        ({"workers": 5}, "batch of 24 does not divide into 5"),
        ({"workers": 24}, "parts of 2 or more"),
    ],
)
def test_what_can_never_fit_is_refused(wanted, message):
    with pytest.raises(UserError, match=message):
        place([24] * 6, [Node(2, 0)] * 2, ClusterSettings(**wanted))


@pytest.mark.parametrize("up, workers", [(0, 1), (2, 2), (6, 6)])
def test_no_trainer_waits_for_several_gpus_that_may_never_come(up, workers):
    assert place([24], [Node(4, 1)] * 6, ClusterSettings(), gpus_up=up).workers == workers


@pytest.mark.parametrize("gigabytes, at_once", [(1, 1), (10.7, 13), (64, 15)])
def test_no_more_trainers_run_at_once_than_the_head_has_memory_for(gigabytes, at_once):
    placement = Placement(workers=1, cpus=1, gpus=0, at_once=15)
    assert within_memory(placement, gigabytes * 1e9).at_once == at_once


@pytest.mark.parametrize("gpus, wanted, workers", [(6, None, 1), (24, None, 1), (6, 2, 2)])
def test_the_detectors_of_both_stages_get_the_same_workers(
    monkeypatch, demo_index, smoke, gpus, wanted, workers
):
    monkeypatch.setattr(RayBackend, "_nodes", [Node(4, 1)] * gpus)
    monkeypatch.setattr("coalray.ray_backend.backend.gpus_up", lambda: gpus)
    monkeypatch.setattr("coalray.ray_backend.backend.node_memory", lambda: 64e9)
    plan, cluster = Plan(open_folder("run"), demo_index, smoke), ClusterSettings(workers=wanted)
    backend = RayBackend(plan.out, None)
    first = backend._place(plan.first_jobs, cluster)
    second = backend._place([plan.detector()], cluster)
    assert place_job(plan.baseline, first, cluster).workers == second.workers == workers
    assert place_job(plan.generators[0], first, cluster).workers == (2 if gpus == 24 else workers)
