"""What a job or the service is doing, and what it waits for, from its own status and its pods'."""

from collections import Counter

from pydantic import BaseModel

from coalray.kube.api import Namespace, Resource
from coalray.kube.release import Release, job_file_of, model_of

_NO_OPERATOR = (
    "The KubeRay operator has not taken it up. If this lasts, check that the operator runs and "
    "watches this namespace."
)
_STATES = {
    "Complete": "finished",
    "Failed": "failed",
    "ValidationFailed": "failed",
    "Running": "running",
}
_ADVICE = {
    "nvidia.com/gpu": "Add GPU nodes, or check NVIDIA's device plugin and workers.nodeSelector.",
    "Insufficient": "Add nodes, or lower its cpu and memory in the chart's values.",
    "Unschedulable": "Check nodeSelector, tolerations and steady.avoidSpot in the chart's values.",
    "Pull": "Check image.repository, image.tag and image.pullSecrets.",
    "ConfigError": "Create the Secret, or correct its name in the chart's values.",
    "OOMKilled": "Raise its memory in the chart's values.",
}
_ON_ITS_WAY = "ContainerCreating", "PodInitializing", "Completed"


class State(BaseModel):
    name: str
    state: str
    address: str
    """A job's run folder, or the service's model."""
    reasons: list[str]


class Status(BaseModel):
    jobs: list[State]
    service: State | None


def status_of(release: Release, job: str | None) -> Status:
    namespace, service = release.namespace, release.namespace.service(release.name)
    return Status(
        jobs=[_job(namespace, one) for one in ([release.job(job)] if job else release.jobs())],
        service=_service(namespace, service) if service else None,
    )


def _job(namespace: Namespace, job: Resource) -> State:
    name, status = job["metadata"]["name"], job.get("status", {})
    state = _STATES.get(status.get("jobDeploymentStatus"), "pending")
    if status.get("jobStatus") in ("FAILED", "STOPPED") and state == "finished":
        state = "failed"
    reasons = []
    if job["spec"].get("suspend"):
        state = "stopped"
    elif state == "failed":
        reasons = status.get("message", "").strip().splitlines()[-5:]
    elif not status:
        reasons = [_NO_OPERATOR]
    elif state != "finished":
        if failed := status.get("failed"):
            reasons.append(f"This is try {failed + 1}. It goes on from the checkpoints.")
        reasons += _cluster_waits(namespace, status) + _waits(namespace.pods(f"job-name={name}"))
        reasons = reasons or ["Its Ray cluster is starting."] * (state == "pending")
    return State(name=name, state=state, address=job_file_of(job).out, reasons=reasons)


def _service(namespace: Namespace, service: Resource) -> State:
    status = service.get("status", {})
    reasons = [] if status else [_NO_OPERATOR]
    for cluster in (status.get(f"{which}ServiceStatus", {}) for which in ("active", "pending")):
        reasons += _cluster_waits(namespace, cluster)
        reasons += [
            f"{application['status']}: {application.get('message', '').strip()[-300:]}"
            for application in cluster.get("applicationStatuses", {}).values()
            if application.get("status", "RUNNING") != "RUNNING"
        ]
    ready = any(
        c["type"] == "Ready" and c["status"] == "True" for c in status.get("conditions", ())
    )
    current = status.get("observedGeneration") == service["metadata"]["generation"]
    state = "pending" if not ready else "serving" if current and not reasons else "changing"
    return State(
        name=service["metadata"]["name"], state=state, address=model_of(service), reasons=reasons
    )


def _cluster_waits(namespace: Namespace, status: Resource) -> list[str]:
    if not (cluster := status.get("rayClusterName")):
        return []
    refused = [
        f"Its pods cannot be created: {condition['message']}"
        for condition in status.get("rayClusterStatus", {}).get("conditions", ())
        if condition["type"] == "ReplicaFailure" and condition["status"] == "True"
    ]
    return refused + _waits(namespace.pods(f"ray.io/cluster={cluster}"))


def _waits(pods: list[Resource]) -> list[str]:
    held = Counter(
        (pod["spec"]["containers"][0]["name"], why) for pod in pods if (why := _hindrance(pod))
    )
    return [
        f"{count} {role} {'pod waits' if count == 1 else 'pods wait'}: {why.rstrip('.: ')}. "
        + next((advice for sign, advice in _ADVICE.items() if sign in why), "")
        for (role, why), count in held.items()
    ]


def _hindrance(pod: Resource) -> str | None:
    status = pod.get("status", {})
    for condition in status.get("conditions", ()):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return f"{condition.get('reason')}: {condition.get('message', '')}"
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        state = container["state"].get("waiting") or container["state"].get("terminated")
        if state and state.get("reason") not in _ON_ITS_WAY:
            return f"{state.get('reason')}: {state.get('message', '')}"
    return None
