"""One namespace of a Kubernetes cluster, whose refusals come back as plain messages."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import urllib3
import yaml
from kubernetes import client, config

from coalray.errors import UserError

Resource = dict[str, Any]
_RAY = "ray.io", "v1"
_TIMEOUT = 5, 30


class Namespace:
    def __init__(self, context: str | None, name: str | None) -> None:
        try:
            path = config.KUBE_CONFIG_DEFAULT_LOCATION
            merged = config.kube_config.KubeConfigMerger(path).config
            contexts = (
                {c["name"]: c for c in (merged.value.get("contexts") or ())} if merged else {}
            )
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
        return self._call(self._core.read_namespaced_config_map, name, self.name, absent=True)

    def pods(self, selector: str) -> list[Resource]:
        """The oldest first."""
        reply = self._call(self._core.list_namespaced_pod, self.name, label_selector=selector)
        return _by_age(reply["items"])

    def log(self, pod: str, follow: bool) -> Iterator[bytes]:
        with self._explained():
            yield from self._core.read_namespaced_pod_log(
                pod, self.name, follow=follow, _preload_content=False
            ).stream()

    def jobs(self, selector: str) -> list[Resource]:
        """The oldest first."""
        listing = self._custom.list_namespaced_custom_object
        return _by_age(
            self._call(listing, *_RAY, self.name, "rayjobs", label_selector=selector)["items"]
        )

    def create_job(self, job: Resource) -> Resource:
        create = self._custom.create_namespaced_custom_object
        return self._call(create, *_RAY, self.name, "rayjobs", job, field_validation="Strict")

    def patch_job(self, name: str, changes: Resource) -> None:
        self._patch("rayjobs", name, changes, _content_type="application/merge-patch+json")

    def service(self, name: str) -> Resource | None:
        get = self._custom.get_namespaced_custom_object
        return self._call(get, *_RAY, self.name, "rayservices", name, absent=True)

    def apply_service(self, service: Resource) -> None:
        """In Helm's name, so that Helm's next apply finds no other owner of any field."""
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
            patch, *_RAY, self.name, plural, name, body, field_validation="Strict", **options
        )

    def _call(self, method: Any, *arguments: Any, absent: bool = False, **options: Any) -> Any:
        """absent: give None for an object that does not exist."""
        with self._explained():
            try:
                reply = method(
                    *arguments, _preload_content=False, _request_timeout=_TIMEOUT, **options
                )
            except client.ApiException as error:
                if absent and error.status == 404 and _message(error):
                    return None
                raise
            return json.loads(reply.data)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except client.ApiException as error:
            raise UserError(self._cause(error)) from error
        except urllib3.exceptions.HTTPError as error:
            raise UserError(self._silence(error)) from error

    def _cause(self, error: Any) -> str:
        message = _message(error)
        if not error.status:
            return self._silence(error.reason)
        if error.status == 401:
            return f"The context '{self.context}' is not logged in. Renew its credentials."
        if error.status == 403:
            return f"Permission denied: {message}. Ask to be added to the chart's `users`."
        if error.status == 404 and not message:  # a kind that does not exist has no Status
            return f"The context '{self.context}' has no KubeRay. Install it, or check --context."
        return f"Kubernetes refused: {message or error.reason}."

    def _silence(self, cause: object) -> str:
        what = "an untrusted certificate" if "CERTIFICATE" in str(cause) else "no answer"
        return (
            f"There is {what} from {self._server}, the context '{self.context}'. Check --context."
        )


def _message(error: Any) -> str | None:
    try:
        return json.loads(error.body)["message"]
    except (ValueError, TypeError, KeyError):
        return None


def _by_age(resources: list[Resource]) -> list[Resource]:
    return sorted(resources, key=lambda resource: resource["metadata"]["creationTimestamp"])
