"""An installed chart: its jobs and its service, made from the blueprints that it left."""

import json
from typing import Any

import yaml

from coalray.config.job_file import JobFile
from coalray.errors import UserError
from coalray.kube.api import Namespace, Resource

_JOB, _MODEL = "coalray/job", "coalray/model"
_OVER = "Complete", "Failed", "ValidationFailed"


class Release:
    def __init__(self, namespace: Namespace, name: str) -> None:
        self.namespace, self.name = namespace, name
        self._selector = f"app.kubernetes.io/part-of=coalray,app.kubernetes.io/instance={name}"
        namespace.jobs(self._selector)  # a cluster with no KubeRay says so first
        if not (blueprints := namespace.config_map(f"{name}-blueprints")):
            raise UserError(
                f"There is no release '{name}' in {namespace}. Install the chart, or check "
                "--context, --namespace and --release."
            )
        self._blueprints: Resource = blueprints
        self.root: str = blueprints["data"]["root"]

    @property
    def usual_job(self) -> JobFile:
        """The chart's own."""
        return job_file_of({"spec": self._blueprint("job-spec")})

    def jobs(self) -> list[Resource]:
        return self.namespace.jobs(self._selector)

    def job(self, name: str | None) -> Resource:
        """By default the newest."""
        jobs = {job["metadata"]["name"]: job for job in self.jobs()}
        if not jobs:
            raise UserError(
                f"There is no job in {self.namespace}. `coalray cluster submit` starts one."
            )
        if name and name not in jobs:
            raise UserError(f"There is no job '{name}'. Choose from {', '.join(jobs)}.")
        return jobs[name or next(reversed(jobs))]

    def check_free(self, out: str) -> None:
        for job in self.jobs():
            if is_active(job) and job_file_of(job).out.rstrip("/") == out.rstrip("/"):
                raise UserError(
                    f"The job {job['metadata']['name']} is working in {out}. Wait for it, stop it, "
                    "or give another --out."
                )

    def submit(self, script: str, job: JobFile) -> str:
        """Gives the RayJob's name. KubeRay hands the entry point to two shells, so it is fixed."""
        spec = self._blueprint("job-spec") | {"entrypoint": f"python jobs/{script}.py"}
        _head_notes(spec)[_JOB] = yaml.safe_dump(job.model_dump(exclude_defaults=True))
        metadata = {
            "generateName": f"{self.name}-job-",
            "labels": dict(pair.split("=") for pair in self._selector.split(",")),
            "ownerReferences": self._owner,
        }
        body = {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": metadata, "spec": spec}
        return self.namespace.create_job(body)["metadata"]["name"]

    def stop(self, job: Resource) -> None:
        """Suspending gives back the job's cluster, and keeps its record."""
        self.namespace.patch_job(job["metadata"]["name"], {"spec": {"suspend": True}})

    def deploy(self, model: str) -> None:
        service = self._blueprint("service")
        service["metadata"]["annotations"][_MODEL] = model
        service["metadata"]["ownerReferences"] = self._owner
        config = yaml.safe_load(service["spec"]["serveConfigV2"])
        config["applications"][0]["args"]["model"] = model
        service["spec"]["serveConfigV2"] = yaml.safe_dump(config)
        self.namespace.apply_service(service)

    @property
    def _owner(self) -> list[Resource]:
        """So that `helm uninstall` also takes away what Helm has never heard of."""
        metadata = self._blueprints["metadata"]
        return [
            {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "name": metadata["name"],
                "uid": metadata["uid"],
            }
        ]

    def _blueprint(self, name: str) -> Resource:
        return json.loads(self._blueprints["data"][name])


def _head_notes(job_spec: Resource) -> dict[str, Any]:
    return job_spec["rayClusterSpec"]["headGroupSpec"]["template"]["metadata"]["annotations"]


def job_file_of(job: Resource) -> JobFile:
    return JobFile.parse(_head_notes(job["spec"])[_JOB].encode(), "the chart's job")


def model_of(service: Resource) -> str:
    return service["metadata"]["annotations"][_MODEL]


def is_active(job: Resource) -> bool:
    return (
        not job["spec"].get("suspend")
        and job.get("status", {}).get("jobDeploymentStatus") not in _OVER
    )
