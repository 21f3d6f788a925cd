"""Explains what a job or the service is doing, from its own status and that of its pods."""

from collections import Counter

from pydantic import BaseModel

from coalray.kube.api import Namespace, Resource
from coalray.kube.release import Release, job_file_of, model_of

_NO_OPERATOR = (
    "The KubeRay operator has not taken it up. If this lasts, check that the operator runs and "
    "watches this namespace."
)
_NOT_RETRIED = (
    "KubeRay lost touch with the job's head, and does not retry after that. Submit the same job "
    "again, and it goes on from the checkpoints."
)
_STATES = {
    "Complete": "finished",
    "Failed": "failed",
    "ValidationFailed": "failed",
    "Running": "running",
}
_ADVICE = {
    "nvidia.com/gpu": "Add GPU nodes, or check NVIDIA's device plugin and workers.nodeSelector.",
    "ephemeral-storage": "Free some of the nodes' disk, or lower its disk in the chart's values.",
    "Insufficient": "Add nodes, or lower its cpu and memory in the chart's values.",
    "Unschedulable": "Check nodeSelector, tolerations and steady.avoidSpot in the chart's values.",
    "Pull": "Check image.repository, image.tag and image.pullSecrets.",
    "ConfigError": "Create the Secret, or correct its name in the chart's values.",
    "OOMKilled": "Raise its memory in the chart's values.",
}
"""A blocked pod gets the advice of the first of these texts that its reason contains."""
_NORMAL_REASONS = "ContainerCreating", "PodInitializing", "Completed"
_MESSAGE_LINES, _MESSAGE_CHARACTERS = 5, 300
"""How much is shown of the end of a job's message, and of the service's."""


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
    jobs = [release.job(job)] if job else release.jobs()
    return Status(
        jobs=[_job_state(namespace, one) for one in jobs],
        service=_service_state(namespace, service) if service else None,
    )


def _job_state(namespace: Namespace, job: Resource) -> State:
    name, status = job["metadata"]["name"], job.get("status", {})
    state = _STATES.get(status.get("jobDeploymentStatus"), "pending")
    if status.get("jobStatus") in ("FAILED", "STOPPED") and state == "finished":
        state = "failed"
    reasons = []
    if job["spec"].get("suspend"):
        state = "stopped"
    elif state == "failed":
        reasons = status.get("message", "").strip().splitlines()[-_MESSAGE_LINES:]
        if status.get("reason") == "JobStatusCheckTimeoutExceeded":
            reasons.append(_NOT_RETRIED)
    elif not status:
        reasons = [_NO_OPERATOR]
    elif state != "finished":
        failures = status.get("failed")
        if failures:
            reasons.append(f"This is try {failures + 1}. It goes on from the checkpoints.")
        reasons += _cluster_problems(namespace, status)
        reasons += _pod_problems(namespace.pods(f"job-name={name}"))
        if state == "pending" and not reasons:
            reasons = ["Its Ray cluster is starting."]
    return State(name=name, state=state, address=job_file_of(job).out, reasons=reasons)


def _service_state(namespace: Namespace, service: Resource) -> State:
    status = service.get("status", {})
    reasons = [] if status else [_NO_OPERATOR]
    for key in "activeServiceStatus", "pendingServiceStatus":
        cluster = status.get(key, {})
        reasons += _cluster_problems(namespace, cluster)
        for application in cluster.get("applicationStatuses", {}).values():
            if application.get("status", "RUNNING") != "RUNNING":
                message = application.get("message", "").strip()[-_MESSAGE_CHARACTERS:]
                reasons.append(f"{application['status']}: {message}")
                reasons += _replica_problems(application)
    ready = any(
        condition["type"] == "Ready" and condition["status"] == "True"
        for condition in status.get("conditions", ())
    )
    up_to_date = status.get("observedGeneration") == service["metadata"]["generation"]
    if not ready:
        state = "pending"
    elif up_to_date and not reasons:
        state = "serving"
    else:
        state = "changing"
    return State(
        name=service["metadata"]["name"], state=state, address=model_of(service), reasons=reasons
    )


def _replica_problems(application: Resource) -> list[str]:
    """Give the end of each failing deployment's traceback. The application only names it."""
    return [
        deployment["message"].strip().rpartition("\n")[2]
        for deployment in application.get("serveDeploymentStatuses", {}).values()
        if deployment.get("status") != "HEALTHY" and deployment.get("message")
    ]


def _cluster_problems(namespace: Namespace, status: Resource) -> list[str]:
    cluster = status.get("rayClusterName")
    if not cluster:
        return []
    refused = [
        f"Its pods cannot be created: {condition['message']}"
        for condition in status.get("rayClusterStatus", {}).get("conditions", ())
        if condition["type"] == "ReplicaFailure" and condition["status"] == "True"
    ]
    return refused + _pod_problems(namespace.pods(f"ray.io/cluster={cluster}"))


def _pod_problems(pods: list[Resource]) -> list[str]:
    """Describe the blocked pods, in one line for all those of one role and reason."""
    blocked: Counter[tuple[str, str]] = Counter()
    for pod in pods:
        reason = _why_blocked(pod)
        if reason:
            role = pod["spec"]["containers"][0]["name"]
            blocked[role, reason] += 1
    lines = []
    for (role, reason), count in blocked.items():
        pods_wait = "pod waits" if count == 1 else "pods wait"
        advice = next((advice for text, advice in _ADVICE.items() if text in reason), "")
        lines.append(f"{count} {role} {pods_wait}: {reason.rstrip('.: ')}. {advice}")
    return lines


def _why_blocked(pod: Resource) -> str | None:
    status = pod.get("status", {})
    for condition in status.get("conditions", ()):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return f"{condition.get('reason')}: {condition.get('message', '')}"
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        state = container["state"].get("waiting") or container["state"].get("terminated")
        if state and state.get("reason") not in _NORMAL_REASONS:
            return f"{state.get('reason')}: {state.get('message', '')}"
    return None
