"""A Helm release of the chart, and its RayJobs and RayService.

The chart stores a blueprint of each in a ConfigMap, and this module creates them from those.
"""

import json
from typing import Any

import yaml

from coalray.config.job_file import JobFile
from coalray.errors import UserError
from coalray.kube.api import Namespace, Resource

_JOB_ANNOTATION, _MODEL_ANNOTATION = "coalray/job", "coalray/model"
_FINAL_STATUSES = "Complete", "Failed", "ValidationFailed"


class Release:
    def __init__(self, namespace: Namespace, name: str) -> None:
        self.namespace, self.name = namespace, name
        self._labels = {"app.kubernetes.io/part-of": "coalray", "app.kubernetes.io/instance": name}
        self._selector = ",".join(f"{key}={value}" for key, value in self._labels.items())
        namespace.jobs(self._selector)  # report a missing KubeRay before a missing release
        blueprints = namespace.config_map(f"{name}-blueprints")
        if not blueprints:
            raise UserError(
                f"There is no release '{name}' in {namespace}. Install the chart, or check "
                "--context, --namespace and --release."
            )
        self._blueprints: Resource = blueprints
        self.root: str = blueprints["data"]["root"]

    @property
    def default_job(self) -> JobFile:
        """The job that the chart's values describe."""
        return job_file_of({"spec": self._blueprint("job-spec")})

    def jobs(self) -> list[Resource]:
        return self.namespace.jobs(self._selector)

    def job(self, name: str | None) -> Resource:
        """Return the RayJob of this name, or the newest if there is no name."""
        jobs = {job["metadata"]["name"]: job for job in self.jobs()}
        if not jobs:
            raise UserError(
                f"There is no job in {self.namespace}. `coalray cluster submit` starts one."
            )
        if name and name not in jobs:
            raise UserError(f"There is no job '{name}'. Choose from {', '.join(jobs)}.")
        return jobs[name or next(reversed(jobs))]

    def check_free(self, out: str) -> None:
        """Refuse a run folder that an active job is working in."""
        for job in self.jobs():
            if is_active(job) and job_file_of(job).out.rstrip("/") == out.rstrip("/"):
                raise UserError(
                    f"The job {job['metadata']['name']} is working in {out}. Wait for it, stop it, "
                    "or give another --out."
                )

    def submit(self, script: str, job: JobFile) -> str:
        """Create a RayJob and return its name.

        KubeRay passes the entry point through two shells, so the job's settings travel in an
        annotation and not as arguments.
        """
        spec = self._blueprint("job-spec") | {"entrypoint": f"python jobs/{script}.py"}
        _head_annotations(spec)[_JOB_ANNOTATION] = yaml.safe_dump(
            job.model_dump(exclude_defaults=True)
        )
        metadata = {
            "generateName": f"{self.name}-job-",
            "labels": self._labels,
            "ownerReferences": self._owner_references,
        }
        body = {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": metadata, "spec": spec}
        return self.namespace.create_job(body)["metadata"]["name"]

    def stop(self, job: Resource) -> None:
        """Suspend a job, which deletes its Ray cluster but keeps the RayJob as a record."""
        self.namespace.patch_job(job["metadata"]["name"], {"spec": {"suspend": True}})

    def deploy(self, model: str) -> None:
        service = self._blueprint("service")
        service["metadata"]["annotations"][_MODEL_ANNOTATION] = model
        service["metadata"]["ownerReferences"] = self._owner_references
        config = yaml.safe_load(service["spec"]["serveConfigV2"])
        config["applications"][0]["args"]["model"] = model
        service["spec"]["serveConfigV2"] = yaml.safe_dump(config)
        self.namespace.apply_service(service)

    @property
    def _owner_references(self) -> list[Resource]:
        """The chart's ConfigMap owns what is created here, so `helm uninstall` deletes that too."""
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


def _head_annotations(job_spec: Resource) -> dict[str, Any]:
    return job_spec["rayClusterSpec"]["headGroupSpec"]["template"]["metadata"]["annotations"]


def job_file_of(job: Resource) -> JobFile:
    return JobFile.parse(
        _head_annotations(job["spec"])[_JOB_ANNOTATION].encode(), "the chart's job"
    )


def model_of(service: Resource) -> str:
    return service["metadata"]["annotations"][_MODEL_ANNOTATION]


def is_active(job: Resource) -> bool:
    return (
        not job["spec"].get("suspend")
        and job.get("status", {}).get("jobDeploymentStatus") not in _FINAL_STATUSES
    )
