import os
from pathlib import Path

import pytest
import yaml

from tests.kube.server import Space, api_server
from tests.processes import CHECKOUT, wait_until


@pytest.fixture
def bare_kubernetes(tmp_path):
    with api_server(tmp_path) as server:
        yield server


@pytest.fixture(scope="session")
def kubernetes(tmp_path_factory):
    """With KubeRay's resource definitions."""
    folder = Path(os.environ.get("KUBERAY_CRDS", CHECKOUT / ".tools/kuberay-crds"))
    if len(files := list(folder.glob("ray.io_ray*.yaml"))) < 3:
        pytest.skip(f"KubeRay's CRDs are not in {folder}; `make setup` fetches them")
    with api_server(tmp_path_factory.mktemp("kubernetes")) as server:
        for file in files:
            definition = yaml.load(file.read_bytes(), yaml.CSafeLoader)
            server.call(
                "POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition
            )
        # Three kinds, each with its status.
        wait_until(
            lambda: server.http.get("/apis/ray.io/v1").text.count("/status") == 3, seconds=60
        )
        yield server


@pytest.fixture
def space(kubernetes):
    return Space(kubernetes)
