"""Every private name of Ray that coalray uses, each with its reason.

Ray may change these in any release, so check this file and its tests when you upgrade Ray.
The tests and benchmarks use more, in `node_command` of benchmarks/harness/testbed.py.
Ray Serve is imported only where it is needed, because training does not use it.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any
from unittest import mock

import psutil
import ray
from ray._private import node, ray_constants, state, worker
from ray.core.generated import gcs_pb2
from ray.util.placement_group import PlacementGroup

if TYPE_CHECKING:
    from ray.serve.handle import DeploymentHandle

_EXIT_SECONDS = 1
_CALL_SECONDS = 10


@contextmanager
def loopback_only() -> Iterator[None]:
    """Make a cluster that starts inside this block listen on loopback, not on the network.

    Ray's environment variable for this reaches the processes that Ray starts. This process read it
    when it imported Ray, so the constant that holds its value must change too.
    """
    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
    with mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        yield


@contextmanager
def no_dashboard_process() -> Iterator[None]:
    """Keep a cluster that starts inside this block from starting the dashboard's process.

    Ray starts that process even when the dashboard and usage statistics are both off, and the
    process then contacts the cloud providers' metadata addresses to learn where it runs.
    """
    with mock.patch.object(node.Node, "start_api_server"):
        yield


def kill_train_controllers() -> None:
    """Kill the Ray Train controllers of this job, which makes their `fit` calls return.

    Ray Train can stop a `fit` only on the main thread. Its controllers have no names, and the
    public `ray.util.state.list_actors` needs the dashboard, so no public call finds them.
    """
    core_worker = worker.global_worker.core_worker  # type: ignore[attr-defined]
    for actor in _train_controllers():
        if actor["State"] != "DEAD":
            core_worker.kill_actor(ray.ActorID.from_hex(actor["ActorID"]), no_restart=True)
    reap_train_controllers()


def reap_train_controllers() -> None:
    """Kill the processes of this job's dead controllers, which all run on the driver's node.

    A controller that exits by itself sometimes deadlocks in Ray's C++ destructors. Ray counts it as
    dead, and its process would keep its memory for ever, even after the cluster has gone.
    """
    for actor in _train_controllers():
        if actor["State"] == "DEAD" and actor["Pid"]:
            with suppress(psutil.Error):
                process = psutil.Process(actor["Pid"])
                # The number may have passed to another process, which began after this one ended.
                is_ours = 1000 * process.create_time() <= actor["EndTime"]
                if is_ours and process.name().startswith("ray::"):
                    # It gets time to exit, because Ray would report an early kill as a crash.
                    _, stuck = psutil.wait_procs([process], timeout=_EXIT_SECONDS)
                    if stuck:
                        process.kill()


def release_dead_controllers_resources() -> None:
    """Remove the placement groups that this job's dead controllers left, to free their resources.

    Ray Train's own cleaner asks the dashboard whether a controller lives, so it never acts in a
    cluster without one. The public table of placement groups does not say who created each.
    """
    dead = {actor["ActorID"] for actor in _train_controllers() if actor["State"] == "DEAD"}
    for row in state.state._connect_and_get_accessor().get_placement_group_table():
        group = gcs_pb2.PlacementGroupTableData.FromString(row)  # type: ignore[attr-defined]
        if group.creator_actor_id.hex() in dead and group.state != group.REMOVED:
            group_id = ray.PlacementGroupID(group.placement_group_id)
            ray.util.remove_placement_group(PlacementGroup(group_id))


def _train_controllers() -> list[dict[str, Any]]:
    job = worker.global_worker.core_worker.get_current_job_id()  # type: ignore[attr-defined]
    actors = state.actors(job_id=job).values()
    return [actor for actor in actors if actor["ActorClassName"] == "TrainController"]


def bind_replica_to_node_address() -> None:
    """Make this Serve replica open its gRPC port on its node's address only.

    Ray opens that port on every interface, even in a cluster on loopback, and has no setting for
    it. Call this in the deployment's constructor, which runs before the port opens.
    """
    from ray._common.network_utils import build_address  # type: ignore[attr-defined]
    from ray._common.tls_utils import add_port_to_grpc_server
    from ray.serve._private import replica

    address = build_address(ray.util.get_node_ip_address(), 0)

    def add_port_on_node_address(server: Any, _every_interface: str) -> int:
        return add_port_to_grpc_server(server, address)

    vars(replica)["add_port_to_grpc_server"] = add_port_on_node_address


def call_in_serve_proxies(function: Callable[[], int]) -> list[int]:
    """Call a function in the process of each Serve proxy, and return the results.

    That is how a proxy's middleware can be told to finish its requests, which `serve.shutdown`
    would drop. No public call gives the proxies' actors.
    """
    from ray.serve.context import _get_global_client

    client: Any = _get_global_client()
    proxies = ray.get(client._controller.get_proxies.remote(), timeout=_CALL_SECONDS)
    calls = [proxy.__ray_call__.remote(lambda _: function()) for proxy in proxies.values()]
    return ray.get(calls, timeout=_CALL_SECONDS)


def with_transport(handle: "DeploymentHandle[Any]", *, grpc: bool) -> "DeploymentHandle[Any]":
    """Return a handle that calls replicas over gRPC, or else by Ray's actor calls.

    gRPC answers a lone photo about 4 ms sooner (see docs/benchmarks.md), but cannot carry a large
    one. Ray's public setting chooses one transport for all calls.
    """
    return handle.options(_by_reference=not grpc)
