"""Placements against Ray's own scheduler, on nodes that declare GPUs which they do not have."""

import json
import os
from functools import partial

import pytest
import ray
from ray.autoscaler._private.fake_multi_node.node_provider import (
    FAKE_HEAD_NODE_ID,
    FakeMultiNodeProvider,
)
from ray.cluster_utils import Cluster
from ray.util import placement_group, remove_placement_group

from coalray.config.settings import ClusterSettings
from coalray.ray_backend.nodes import cluster_nodes, gpus_up, wait_for_a_worker
from coalray.ray_backend.placement import place
from tests.processes import PATH, background, coalray, free_port, wait_until

pytestmark = [pytest.mark.ray, pytest.mark.xdist_group("fixed ports")]
COMMANDS = [
    "initialization",
    "setup",
    "head_setup",
    "worker_setup",
    "head_start_ray",
    "worker_start_ray",
]


def test_ray_grants_as_many_trainers_as_are_planned_on_1_2_6_and_24_gpus(monkeypatch, tmp_path):
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_USAGE_STATS_REPORT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("RAY_enable_worker_prestart", "0")
    cluster, seen = Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False}), {}
    try:
        ray.init(cluster.address)
        for added in 1, 1, 4, 18:
            grow = partial(cluster.add_node, num_cpus=3 * added, num_gpus=added)
            if seen:
                grow()
            # With no worker at all it says so and waits, and only then does the first one come.
            wait_for_a_worker(lambda _, grow=grow: grow())
            nodes = cluster_nodes()
            plan = place([24] * 6, nodes, ClusterSettings(), gpus_up())
            bundles = [{"CPU": plan.cpus, "GPU": plan.gpus}] * plan.workers
            groups = [placement_group(bundles) for _ in range(plan.at_once)]
            assert all(group.wait(60) for group in groups)
            groups.append(placement_group(bundles))
            assert not groups[-1].wait(0.5)
            for group in reversed(groups):
                remove_placement_group(group)
            seen[sum(node.gpus for node in nodes)] = plan.at_once, plan.workers, plan.gpus
    finally:
        ray.shutdown()
        cluster.shutdown()
    assert seen == {1: (3, 1, 0.33), 2: (6, 1, 0.33), 6: (6, 1, 1), 24: (6, 4, 1)}


def test_a_cluster_scaled_to_zero_is_waited_for(one_class, tmp_path):
    """Ray's autoscaler, with its provider that starts nodes as processes on this machine."""
    provider, head_id, port = FakeMultiNodeProvider, FAKE_HEAD_NODE_ID, free_port()

    def kind(most, **resources):
        return {"resources": resources, "node_config": {}, "min_workers": 0, "max_workers": most}

    config = {
        "cluster_name": "test",
        "max_workers": 2,
        "provider": {
            "type": "external", "module": f"{provider.__module__}.{provider.__name__}",
            "use_node_id_as_ip": True, "disable_node_updaters": True,
            "launch_multiple": True, "head_node_id": head_id, "gcs_address": f"127.0.0.1:{port}",
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {"ray.head.default": kind(0, CPU=0), "gpu": kind(2, CPU=1, GPU=1)},
        "auth": {}, "file_mounts": {}, "cluster_synced_files": [], "idle_timeout_minutes": 5,
        **{f"{name}_commands": [] for name in COMMANDS},
    }  # fmt: skip
    (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(config))
    environment = os.environ | {
        "PATH": PATH,
        "HOME": str(tmp_path),
        "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{free_port()}",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "RAY_CLOUD_INSTANCE_ID": head_id,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": head_id,
    }
    start = f"ray start --head --block --num-cpus=0 --port={port} --include-dashboard=false"
    scaling = f"--autoscaling-config={tmp_path}/ray_bootstrap_config.yaml"
    with (
        (tmp_path / "log").open("w") as log,
        background(*start.split(), scaling, env=environment, stdout=log) as head,
    ):
        wait_until(lambda: "Ray runtime started" in (tmp_path / "log").read_text(), head)
        command = "train-generators", one_class, "--out", tmp_path / "run", "--preset", "smoke"
        command += "--set", "cluster.gpus_per_worker=0"  # The nodes only declare their GPUs.
        result = coalray(*command, RAY_ADDRESS=f"127.0.0.1:{port}", HOME=str(tmp_path))
    assert result.returncode == 0, result.stderr
    assert "Waiting for one." in result.stderr
    assert "at a time, on 1 CPU." in result.stderr
    assert "Finished" in result.stdout
