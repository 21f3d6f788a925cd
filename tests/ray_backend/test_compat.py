"""Each private name of Ray does what compat.py says, on one embedded cluster."""

import atexit
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import psutil
import pytest
import ray
from ray import serve
from ray._private import ray_constants
from ray.exceptions import RayActorError
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from coalray.ray_backend import compat
from coalray.ray_backend.connect import connect
from tests.processes import is_loopback, is_running, wait_until

pytestmark = pytest.mark.xdist_group("compat")


@pytest.fixture(scope="module")
def cluster():
    # conftest.py keeps every test on loopback. Here the product must do that for itself.
    with (
        mock.patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1"),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", True),
        connect(),
    ):
        yield


@pytest.fixture(scope="module")
def replica(cluster):
    @serve.deployment(ray_actor_options={"num_cpus": 0})
    class Replica:
        def __init__(self):
            compat.bind_replica_to_node_address()

        def pid(self):
            return os.getpid()

    serve.start(proxy_location="Disabled")
    yield serve.run(Replica.bind(), route_prefix=None).pid
    serve.shutdown()


def listening_addresses(pids):
    sockets = [socket for socket in psutil.net_connections() if socket.pid in pids]
    return [socket.laddr for socket in sockets if socket.status == psutil.CONN_LISTEN]


def test_importing_compat_loads_neither_torch_nor_serve_nor_train():
    code = "import sys, coalray.ray_backend.compat; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"torch", "ray.serve", "ray.train"} & set(loaded) == set()


@pytest.mark.ray
def test_a_replica_opens_its_grpc_port_on_loopback(replica):
    addresses = listening_addresses([replica.remote().result()])
    assert len(addresses) >= 2  # Ray's worker port and Serve's gRPC port
    assert all(map(is_loopback, addresses))


@pytest.mark.ray
def test_a_handle_calls_by_the_transport_that_is_asked_for(replica):
    over_grpc = compat.with_transport(replica, grpc=True)
    by_actor_call = compat.with_transport(over_grpc, grpc=False)
    first, second = over_grpc.remote(), by_actor_call.remote()
    assert first.result() == second.result()
    assert (first.by_reference, second.by_reference) == (False, True)


@pytest.mark.ray
def test_killing_the_controllers_ends_a_fit_on_another_thread_and_spares_other_actors(
    replica, tmp_path
):
    pid = replica.remote().result()
    # No node has this resource, so the trainer would wait for ever.
    scaling = ray.train.ScalingConfig(resources_per_worker={"absent": 1})
    storage = ray.train.RunConfig(storage_path=str(tmp_path))
    trainer = DataParallelTrainer(lambda: None, scaling_config=scaling, run_config=storage)
    fit = ThreadPoolExecutor(1).submit(trainer.fit)

    def kill_and_check():
        compat.kill_train_controllers()
        return fit.done()

    wait_until(kill_and_check, seconds=60)
    assert isinstance(fit.exception(), RayActorError)
    assert replica.remote().result() == pid


@pytest.mark.ray
def test_the_embedded_cluster_listens_on_loopback_only(cluster):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    addresses = listening_addresses([process.pid for process in processes])
    assert len(addresses) > 3
    assert [address for address in addresses if not is_loopback(address)] == []


@pytest.mark.ray
def test_the_embedded_cluster_starts_no_dashboard_process(cluster):
    children = [child.as_dict(["cmdline"]) for child in psutil.Process().children()]
    programs = {Path(word).name for child in children for word in child["cmdline"] or []}
    assert "gcs_server" in programs
    assert "dashboard.py" not in programs


@pytest.mark.ray
def test_a_controller_that_hangs_as_it_exits_is_killed(cluster):
    @ray.remote(num_cpus=0)
    class TrainController:
        __qualname__ = "TrainController"

        def pid(self):
            return os.getpid()

        def end(self):
            atexit.register(time.sleep, 600)
            ray.actor.exit_actor()

    controller = TrainController.remote()
    process = psutil.Process(ray.get(controller.pid.remote()))
    compat.reap_train_controllers()
    with pytest.raises(RayActorError):
        ray.get(controller.end.remote())
    assert is_running(process)
    wait_until(lambda: compat.reap_train_controllers() or not is_running(process), seconds=20)


def test_workers_have_the_commands_priority_so_that_a_busy_program_cannot_starve_them(cluster):
    assert ray.get(ray.remote(num_cpus=0)(lambda: os.nice(0)).remote()) == os.nice(0)
