"""A real kube-apiserver on loopback. No pod runs, and no operator."""

import json
import os
import secrets
import shutil
import ssl
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest
import yaml

from tests.processes import CHECKOUT, background, coalray, free_port, wait_until

USERS = {"admin": "system:masters", "member": "vision", "stranger": "others"}
CHART = CHECKOUT / "helm/coalray"


class Kubernetes:
    def __init__(self, folder, url, tokens):
        self.folder, self.certificate = folder, folder / "certs/apiserver.crt"
        self.http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {tokens['admin']}"},
            verify=ssl.create_default_context(cafile=self.certificate),
            trust_env=False,
            timeout=60,
        )
        server = {"server": url, "certificate-authority": str(self.certificate)}
        gone = server | {"server": f"https://127.0.0.1:{free_port()}"}
        tokens = tokens | {"expired": "no-longer-valid"}
        contexts = {name: {"cluster": "here", "user": name} for name in tokens}
        contexts["gone"] = {"cluster": "gone", "user": "admin"}
        config = {
            "current-context": "admin",
            "clusters": [{"name": "here", "cluster": server}, {"name": "gone", "cluster": gone}],
            "users": [{"name": name, "user": {"token": token}} for name, token in tokens.items()],
            "contexts": [{"name": name, "context": one} for name, one in contexts.items()],
        }
        (folder / "kubeconfig").write_text(yaml.safe_dump(config))
        self.environment = {
            "KUBECONFIG": str(folder / "kubeconfig"),
            "HELM_CACHE_HOME": str(folder),
        }

    def call(self, method, path, body=None, kind="application/json"):
        content = None if body is None else json.dumps(body)
        reply = self.http.request(method, path, content=content, headers={"Content-Type": kind})
        assert reply.is_success, reply.text
        return reply.json()

    def helm(self, *arguments):
        command = ["helm", *map(str, arguments)]
        environment = os.environ | self.environment | {"KUBECACHEDIR": str(self.folder)}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


class Space:
    """A namespace that enforces the `restricted` security level."""

    def __init__(self, kubernetes):
        self.kubernetes, self.name = kubernetes, f"test-{secrets.token_hex(4)}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        kubernetes.call(
            "POST", "/api/v1/namespaces", {"metadata": {"name": self.name, "labels": labels}}
        )

    def path(self, plural):
        group = "apis/ray.io/v1" if plural.startswith("ray") else "api/v1"
        group = {"deployments": "apis/apps/v1", "networkpolicies": "apis/networking.k8s.io/v1"}.get(
            plural, group
        )
        return f"/{group}/namespaces/{self.name}/{plural}"

    def all(self, plural):
        return self.kubernetes.call("GET", self.path(plural))["items"]

    def get(self, path):
        return self.kubernetes.call("GET", self.path(path))

    def create(self, plural, body):
        return self.kubernetes.call("POST", f"{self.path(plural)}?fieldValidation=Strict", body)

    def patch(self, path, body):
        kind = "json-patch" if isinstance(body, list) else "merge-patch"
        return self.kubernetes.call("PATCH", self.path(path), body, f"application/{kind}+json")

    def try_helm(self, values, *more):
        file = CHECKOUT / f"clusters/{values}.yaml"
        return self.kubernetes.helm(
            "upgrade", "--install", "coalray", CHART, "-n", self.name, "-f", file, *more
        )

    def helm(self, values, *more):
        result = self.try_helm(values, *more)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def cluster(self, *arguments, user="member"):
        where = "-n", self.name, "--context", user
        return coalray("cluster", *arguments, *where, **self.kubernetes.environment)


@contextmanager
def api_server(folder):
    for tool in "etcd", "kube-apiserver", "helm":
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not on PATH; `make setup` installs it where there is a conda")
    tokens = {name: secrets.token_hex(16) for name in USERS}
    rows = [f"{tokens[name]},{name},{name},{group}\n" for name, group in USERS.items()]
    (folder / "tokens.csv").write_text("".join(rows))
    subprocess.run(
        ["openssl", "genrsa", "-out", folder / "sa.key"], check=True, capture_output=True
    )
    store, port = f"http://127.0.0.1:{free_port()}", free_port()
    etcd = f"""etcd --data-dir=etcd --listen-client-urls={store} --advertise-client-urls={store}
        --listen-peer-urls=http://127.0.0.1:{free_port()} --unsafe-no-fsync"""
    server = f"""kube-apiserver --etcd-servers={store} --cert-dir=certs --secure-port={port}
        --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
        --token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-key-file=sa.key
        --service-account-signing-key-file=sa.key --service-account-issuer=https://localhost
        --service-cluster-ip-range=10.0.0.0/24 --disable-admission-plugins=ServiceAccount"""
    quiet = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with background(*etcd.split(), **quiet), background(*server.split(), **quiet) as process:
        wait_until((folder / "certs/apiserver.key").exists, process, 120)
        kubernetes = Kubernetes(folder, f"https://127.0.0.1:{port}", tokens)

        def ready():
            with suppress(httpx.TransportError):
                return kubernetes.http.get("/readyz").is_success

        wait_until(ready, process, 120)
        yield kubernetes


def pod_templates(tree):
    """Every pod template within Kubernetes objects."""
    if isinstance(tree, dict) and "containers" in tree.get("spec", ()):
        yield tree
    elif isinstance(tree, dict | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from pod_templates(branch)
