"""A client for one Kubernetes namespace, which turns the API's errors into plain messages."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import urllib3
import yaml
from kubernetes import client, config

from coalray.errors import UserError

Resource = dict[str, Any]
_RAY_API = "ray.io", "v1"
"""The group and version of KubeRay's resources."""
_TIMEOUT_SECONDS = 5, 30
"""The time to connect, and the time to read a reply."""


class Namespace:
    def __init__(self, context: str | None, name: str | None) -> None:
        try:
            path = config.KUBE_CONFIG_DEFAULT_LOCATION
            merged = config.kube_config.KubeConfigMerger(path).config
            entries = merged.value.get("contexts") if merged else None
            contexts = {entry["name"]: entry for entry in entries or ()}
            if not contexts:
                raise UserError(f"There is no kubeconfig with a context at {path}. Set KUBECONFIG.")
            context = context or merged.value.get("current-context")
            if context not in contexts:
                missing = f"context '{context}'" if context else "current context"
                raise UserError(
                    f"There is no {missing}. Choose from {', '.join(contexts)} with --context."
                )
            settings = client.Configuration()
            config.load_kube_config(context=context, client_configuration=settings)
        except (config.ConfigException, yaml.YAMLError, OSError) as error:
            cause = str(error).splitlines()[0].rstrip(".")
            raise UserError(f"Cannot use the kubeconfig ({cause}). Set KUBECONFIG.") from error
        settings.retries = 0
        self.context, self._server = context, settings.host
        self.name: str = name or contexts[context]["context"].safe_get("namespace") or "default"
        connection = client.ApiClient(settings)
        self._core: Any = client.CoreV1Api(connection)
        self._custom: Any = client.CustomObjectsApi(connection)

    def __str__(self) -> str:
        return f"the namespace '{self.name}' of the context '{self.context}'"

    def config_map(self, name: str) -> Resource | None:
        return self._call(self._core.read_namespaced_config_map, name, self.name, missing_ok=True)

    def pods(self, selector: str) -> list[Resource]:
        """List the pods that match a label selector, oldest first."""
        reply = self._call(self._core.list_namespaced_pod, self.name, label_selector=selector)
        return _oldest_first(reply["items"])

    def log(self, pod: str, follow: bool) -> Iterator[bytes]:
        with self._as_user_errors():
            yield from self._core.read_namespaced_pod_log(
                pod, self.name, follow=follow, _preload_content=False
            ).stream()

    def jobs(self, selector: str) -> list[Resource]:
        """List the RayJobs that match a label selector, oldest first."""
        listing = self._custom.list_namespaced_custom_object
        return _oldest_first(
            self._call(listing, *_RAY_API, self.name, "rayjobs", label_selector=selector)["items"]
        )

    def create_job(self, job: Resource) -> Resource:
        create = self._custom.create_namespaced_custom_object
        return self._call(create, *_RAY_API, self.name, "rayjobs", job, field_validation="Strict")

    def patch_job(self, name: str, changes: Resource) -> None:
        self._patch("rayjobs", name, changes, _content_type="application/merge-patch+json")

    def service(self, name: str) -> Resource | None:
        get = self._custom.get_namespaced_custom_object
        return self._call(get, *_RAY_API, self.name, "rayservices", name, missing_ok=True)

    def apply_service(self, service: Resource) -> None:
        """Apply a RayService with Helm as its field manager, so `helm upgrade` has no conflict."""
        self._patch(
            "rayservices",
            service["metadata"]["name"],
            service,
            _content_type="application/apply-patch+yaml",
            field_manager="helm",
            force=True,
        )

    def _patch(self, plural: str, name: str, body: Resource, **options: Any) -> None:
        patch = self._custom.patch_namespaced_custom_object
        self._call(
            patch, *_RAY_API, self.name, plural, name, body, field_validation="Strict", **options
        )

    def _call(self, method: Any, *arguments: Any, missing_ok: bool = False, **options: Any) -> Any:
        """Call the API and parse its reply. With `missing_ok`, an absent object gives None."""
        with self._as_user_errors():
            try:
                reply = method(
                    *arguments, _preload_content=False, _request_timeout=_TIMEOUT_SECONDS, **options
                )
            except client.ApiException as error:
                if missing_ok and error.status == 404 and _message(error):
                    return None
                raise
            return json.loads(reply.data)

    @contextmanager
    def _as_user_errors(self) -> Iterator[None]:
        try:
            yield
        except client.ApiException as error:
            raise UserError(self._explain(error)) from error
        except urllib3.exceptions.HTTPError as error:
            raise UserError(self._explain_unreachable(error)) from error

    def _explain(self, error: Any) -> str:
        message = _message(error)
        if not error.status:
            return self._explain_unreachable(error.reason)
        if error.status == 401:
            return f"The context '{self.context}' is not logged in. Renew its credentials."
        if error.status == 403:
            return f"Permission denied: {message}. Ask to be added to the chart's `users`."
        if error.status == 404 and not message:  # only an unknown kind gives no message
            return f"The context '{self.context}' has no KubeRay. Install it, or check --context."
        return f"Kubernetes refused: {message or error.reason}."

    def _explain_unreachable(self, cause: object) -> str:
        what = "an untrusted certificate" if "CERTIFICATE" in str(cause) else "no answer"
        return (
            f"There is {what} from {self._server}, the context '{self.context}'. Check --context."
        )


def _message(error: Any) -> str | None:
    try:
        return json.loads(error.body)["message"]
    except (ValueError, TypeError, KeyError):
        return None


def _oldest_first(resources: list[Resource]) -> list[Resource]:
    return sorted(resources, key=lambda resource: resource["metadata"]["creationTimestamp"])
