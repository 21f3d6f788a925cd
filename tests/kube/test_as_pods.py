"""No pod can run here, so these processes get what the pods would, and nothing else."""

import base64
import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager, suppress

import httpx
import psutil
import pytest
import yaml

from benchmarks.harness.testbed import node_command
from coalray.store.address import open_folder
from tests.processes import (
    CHECKOUT,
    PATH,
    background,
    free_port,
    wait_for_http,
    wait_for_ray_head,
    wait_until,
)

pytestmark = [pytest.mark.ray, pytest.mark.xdist_group("fixed ports")]


class Pod:
    def __init__(self, space, template, home):
        (container,) = template["spec"]["containers"]
        self.folder, self.cpus = home / container["name"], container["resources"]["limits"]["cpu"]
        shutil.copytree(CHECKOUT / "jobs", self.folder / "jobs", ignore=lambda *_: ["job.yaml"])
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        for mount in container.get("volumeMounts", ()):
            (volume,) = (v for v in template["spec"]["volumes"] if v["name"] == mount["name"])
            (field,) = (
                i["fieldRef"]["fieldPath"]
                for i in volume["downwardAPI"]["items"]
                if i["path"] == mount["subPath"]
            )
            text = template["metadata"]["annotations"][field.split("'")[1]]
            (self.folder / mount["mountPath"].removeprefix("/opt/coalray/")).write_text(text)
        image = re.findall(
            r"\b((?:RAY|HF_HUB_OFF|PYTHON)\w+)=(\S+)",
            (CHECKOUT / "clusters/Dockerfile").read_text(),
        )
        here = {"PATH": PATH, "HOME": str(self.folder), "AWS_EC2_METADATA_DISABLED": "true"}
        self.environment = dict(image) | here | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        for variable in container["env"]:
            if source := variable.get("valueFrom", {}).get("secretKeyRef"):
                stored = space.get(f"secrets/{source['name']}")["data"][source["key"]]
            value = base64.b64decode(stored).decode() if source else variable["value"]
            self.environment[variable["name"]] = value
        self.options = {"cwd": self.folder, "env": self.environment}


@contextmanager
def ray_cluster(space, spec, home):
    """Gives the head's pod and its dashboard's address."""
    port, dashboard = free_port(), free_port()
    groups = spec["headGroupSpec"], spec["workerGroupSpecs"][0]
    head, worker = (Pod(space, group["template"], home) for group in groups)
    here = {"port": port, "dashboard-port": dashboard, "dashboard-host": "127.0.0.1"}
    here["dashboard-agent-listen-port"] = free_port()
    for_head = [
        f"--{name}" if value == "true" else f"--{name}={value}"
        for name, value in (groups[0]["rayStartParams"] | here).items()
    ]
    url, token = (
        f"http://127.0.0.1:{dashboard}",
        {"Authorization": f"Bearer {head.environment['RAY_AUTH_TOKEN']}"},
    )
    with background("ray", "start", "--block", "--head", *for_head, **head.options) as process:
        wait_for_ray_head(url, process, token)
        assert httpx.get(f"{url}/api/jobs/", trust_env=False).status_code == 401
        with background(*node_command(f"127.0.0.1:{port}", worker.cpus), **worker.options):
            nodes = f"{url}/api/v0/nodes"
            wait_until(
                lambda: (
                    httpx.get(nodes, headers=token, trust_env=False).json()["data"]["result"][
                        "total"
                    ]
                    == 2
                ),
                seconds=120,
            )
            yield head, url


def priorities_of_rays_workers():
    priorities = set()
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if process.name().startswith("ray::"):
                priorities.add(process.nice())
    return priorities


def test_from_submit_to_a_detection(space, bucket, one_class, tmp_path):
    keys = {name: os.environ[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    space.create("secrets", {"metadata": {"name": "coalray-s3"}, "stringData": keys})
    store = f"storage.root={bucket},storage.endpoint={os.environ['AWS_ENDPOINT_URL']}"
    space.helm("cpu-trial", "--set", f"{store},job.preset=smoke,job.minutes=0")
    no_generators = (
        "--set=generator.min_examples=1000",
        "--set=synth.mix=gan",
    )  # which take a minute more
    assert space.cluster("submit", one_class, *no_generators, user="admin").returncode == 0
    spec = space.all("rayjobs")[0]["spec"]
    with ray_cluster(space, spec["rayClusterSpec"], tmp_path) as (_, url):
        submitter = Pod(space, spec["submitterPodTemplate"], tmp_path)
        command = ["bash", "-c", f"ray job submit --address {url} -- {spec['entrypoint']}"]
        job = subprocess.run(
            command, capture_output=True, text=True, check=False, **submitter.options
        )
    assert job.returncode == 0, job.stdout + job.stderr
    assert f"jobs/job.yaml: data {bucket}/uploads/" in job.stdout
    run = open_folder(f"{bucket}/run")
    assert b"No generator for wood" in run.read("report.html")
    stored = b"".join(run.read(name) for name in run.files())
    assert keys["AWS_SECRET_ACCESS_KEY"].encode() not in stored + job.stdout.encode()

    assert space.cluster("deploy", run, user="admin").returncode == 0
    spec, port = space.get("rayservices/coalray")["spec"], free_port()
    config = yaml.safe_load(spec["serveConfigV2"])
    assert config["http_options"] == {"host": "0.0.0.0", "port": 8000}
    config["http_options"] = {"host": "127.0.0.1", "port": port}
    config["proxy_location"] = "HeadOnly"  # two nodes on one machine cannot both have the port
    with ray_cluster(space, spec["rayClusterConfig"], tmp_path) as (head, url):
        token, key = (
            {"Authorization": f"Bearer {head.environment[name]}"}
            for name in ("RAY_AUTH_TOKEN", "COALRAY_API_KEY")
        )
        with httpx.Client(trust_env=False, timeout=120) as client:
            client.put(
                f"{url}/api/serve/applications/", json=config, headers=token
            ).raise_for_status()
            wait_for_http(f"http://127.0.0.1:{port}/health")
            detect, photo = (
                f"http://127.0.0.1:{port}/detect?confidence=0",
                (one_class / "images/belt-0000.jpg").read_bytes(),
            )
            assert client.post(detect, content=photo).status_code == 401
            reply = client.post(detect, content=photo, headers=key)
        assert priorities_of_rays_workers() == {psutil.Process().nice()}
    assert {found["class"] for found in json.loads(reply.text)["predictions"]} == {"wood"}
