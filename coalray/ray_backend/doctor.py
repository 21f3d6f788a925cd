"""Running the doctor's checks on every node that is up, and on one of each type that is not."""

import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import ray
import torch
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from coalray.config.overrides import Overrides, resolve
from coalray.config.settings import Settings
from coalray.detector.data.prefetching import spare_cores
from coalray.errors import UserError
from coalray.pipeline.doctor import machine
from coalray.pipeline.doctor.findings import ClusterReport, Finding, NodeReport
from coalray.pipeline.doctor.storage import MARKER, check_storage
from coalray.ray_backend.connect import connect, is_embedded
from coalray.ray_backend.logs import cause_of
from coalray.ray_backend.node_types import possible_workers
from coalray.ray_backend.nodes import (
    NodeRecord,
    cluster_nodes,
    live_records,
    node_memory,
    node_of,
    own_record,
)
from coalray.ray_backend.placement import Node, controllers_that_fit, place, workers_that_fit
from coalray.ray_backend.training.worker import gpu_fault
from coalray.store.address import open_folder
from coalray.store.folder import Folder, StorageError
from coalray.training.process import WORKER_ENVIRONMENT, tune_torch

_USUAL_TRAINERS = 6
"""Memory is judged for a run of this many trainings, as five classes give."""


@dataclass(frozen=True)
class _Checks:
    """What every node is asked."""

    versions: dict[str, str]
    settings: Settings
    nodes: list[Node]
    """The whole cluster, which decides how many trainers would share one node."""
    probe: Folder | Finding
    """A folder to try the storage in, or else the reason why there is none."""


@dataclass(frozen=True)
class _Visit:
    """The checks that are under way on one node."""

    name: str
    node: Node
    answer: "ray.ObjectRef[NodeReport]"


def examine(
    address: str | None,
    preset: str | None,
    overrides: Overrides,
    seconds: float,
    say: Callable[[str], None],
) -> ClusterReport:
    """Check the cluster for a run in the folder at `address`, and wait so long for its nodes."""
    with connect(WORKER_ENVIRONMENT), _probe_folder(address) as probe:
        nodes = cluster_nodes()
        preset = preset or ("gpu" if any(node.gpus for node in nodes) else "cpu")
        checks = _Checks(machine.versions(), resolve(preset, overrides), nodes, probe)
        say(f"Checking each node with the {preset} preset.")
        visits = [_visit(record, checks) for record in live_records()]
        possible = [] if is_embedded() else possible_workers()
        for absent in sorted(set(possible) - {visit.node for visit in visits}):
            say(f"Asking the autoscaler for a node with {absent}, for up to {seconds:g} s.")
            task = _examine_node.options(num_cpus=absent.cpus, num_gpus=absent.gpus)
            visits.append(_Visit("A new worker", absent, task.remote(checks, False)))
        ray.wait([visit.answer for visit in visits], num_returns=len(visits), timeout=seconds)
        return ClusterReport(nodes=[_report_of(visit, seconds) for visit in visits])


@contextmanager
def _probe_folder(address: str | None) -> Iterator[Folder | Finding]:
    if address is None:
        detail = "To check it, name the run folder: coalray doctor RUN"
        yield Finding(check="storage", status="skipped", detail=detail)
        return
    try:
        probe = open_folder(address) / f".probe-{uuid.uuid4().hex}"
        probe.write(MARKER, b"")
    except UserError as error:
        yield Finding(check="storage", status="failed", detail=str(error))
        return
    try:
        yield probe
    finally:
        with suppress(StorageError):  # A role that may not delete has been reported.
            probe.clear()


def _visit(record: NodeRecord, checks: _Checks) -> _Visit:
    node = node_of(record)
    uses_gpus = checks.settings.cluster.gpus_per_worker != 0
    task = _examine_node.options(
        num_cpus=0,
        num_gpus=min(1, node.gpus) if uses_gpus else 0,
        scheduling_strategy=NodeAffinitySchedulingStrategy(record["NodeID"], soft=False),
    )
    runs_driver = record["NodeID"] == ray.get_runtime_context().get_node_id()
    return _Visit(record["NodeManagerHostname"], node, task.remote(checks, runs_driver))


def _report_of(visit: _Visit, seconds: float) -> NodeReport:
    try:
        return ray.get(visit.answer, timeout=0)
    except ray.exceptions.GetTimeoutError:
        ray.cancel(visit.answer, force=True)
        detail = (
            f"There was no answer in {seconds:g} s. The node has not started, or its GPUs are "
            "busy. `ray status` says which, and --wait allows more time."
        )
    except ray.exceptions.RayError as error:
        detail = cause_of(error)
    failed = Finding(check="node", status="failed", detail=detail)
    return NodeReport(node=visit.name, findings=[failed], **visit.node._asdict())


# Each call has a process of its own, whose peak memory is then that of its own training steps.
@ray.remote(max_calls=1, max_retries=0)
def _examine_node(checks: _Checks, runs_driver: bool) -> NodeReport:
    node = node_of(own_record())
    findings = [machine.check_versions(checks.versions), machine.check_disk()]
    probe = checks.probe
    findings.append(probe if isinstance(probe, Finding) else check_storage(probe))
    if node.cpus:
        findings += _check_worker(node, checks.nodes, checks.settings)
    elif runs_driver:
        findings.append(_check_head_memory())
    return NodeReport(node=socket.gethostname(), findings=findings, **node._asdict())


def _check_worker(node: Node, cluster: list[Node], settings: Settings) -> list[Finding]:
    """Train as a run on this cluster would train on this node."""
    one_worker = settings.cluster.model_copy(update={"workers": 1})
    try:
        placement = place([settings.generator.batch] * _USUAL_TRAINERS, cluster, one_worker)
    except UserError as error:
        return [Finding(check="placement", status="failed", detail=str(error))]
    trainers = min(workers_that_fit(node, placement.cpus, placement.gpus), _USUAL_TRAINERS)
    if not trainers:
        detail = f"A trainer needs {placement}, so none would run here."
        return [Finding(check="placement", status="skipped", detail=detail)]
    fault = gpu_fault() if placement.gpus else None
    if fault:
        return [Finding(check="GPU", status="failed", detail=fault)]
    device = torch.device("cuda" if placement.gpus else "cpu")
    tune_torch(1)
    findings = machine.check_training(settings, device)
    findings.append(machine.check_memory(node_memory(), trainers))
    if placement.gpus:
        findings.append(machine.check_gpu_memory(device, int(1 / placement.gpus)))
        tune_torch(placement.cpus)
        workers = spare_cores(device)
        if workers:
            findings.append(machine.check_prefetching(settings.detector, device, workers))
    return findings


def _check_head_memory() -> Finding:
    memory = node_memory()
    trainers = controllers_that_fit(memory)
    detail = f"Its {memory / 1e9:.1f} GB hold the controllers of {trainers} trainers at once."
    if trainers >= _USUAL_TRAINERS:
        return Finding(check="memory", status="ok", detail=detail)
    detail += " Any others wait their turn. Give the head more memory."
    return Finding(check="memory", status="warning", detail=detail)
