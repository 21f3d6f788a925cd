"""The literal commands of the docs, against a head started in a copy of the checkout."""

import json
import os
import shutil
import subprocess
import sys

import httpx
import pytest

from benchmarks.harness.testbed import node_command
from tests.processes import CHECKOUT, PATH, background, free_port, wait_for_http, wait_for_ray_head

pytestmark = [pytest.mark.ray, pytest.mark.xdist_group("fixed ports")]


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    """Options for subprocess that run a command in the head's folder, against the head."""
    checkout = tmp_path_factory.mktemp("checkout")
    for folder in "jobs", "serve":
        shutil.copytree(CHECKOUT / folder, checkout / folder)
    # With this file at home, and the report's address on loopback, a head contacts nothing outside.
    (checkout / "ray_bootstrap_config.yaml").write_text("{}")
    port, dashboard = free_port(), free_port()
    environment = os.environ | {
        "PATH": PATH,
        "HOME": str(checkout),
        "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{free_port()}",
    }
    start = f"ray start --head --block --num-cpus=2 --port={port} --dashboard-port={dashboard}"
    start += f" --dashboard-agent-listen-port={free_port()}"
    with background(*start.split(), cwd=checkout, env=environment) as process:
        token = {"Authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"}
        wait_for_ray_head(f"http://127.0.0.1:{dashboard}", process, token)
        address = {
            "RAY_ADDRESS": f"127.0.0.1:{port}",
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard}",
        }
        yield {"cwd": checkout, "env": environment | address}


def test_ray_job_submit_trains_the_six_demo_generators(head):
    command = ["ray", "job", "submit", "jobs/train_all_classes.py"]
    job = subprocess.run(command, capture_output=True, text=True, check=False, **head)
    assert job.returncode == 0, job.stdout + job.stderr
    assert (
        "jobs/job.yaml: data the drawn demo set in runs/demo-data, run folder runs/demo-job"
        in job.stdout
    )
    run = head["cwd"] / "runs/demo-job"
    trained = sorted(path.parts[-3] for path in run.glob("generators/*/*/manifest.json"))
    assert trained == ["bag", "coal", "gangue", "iron", "multi", "wood"]
    assert json.loads((run / "run.json").read_text())["preset"] == "smoke"


def test_serve_run_answers_detect(head, overfitted):
    model, photos = overfitted
    shutil.copytree(model, head["cwd"] / "runs/demo/model")
    config, port = head["cwd"] / "serve/config.yaml", free_port()
    config.write_text(config.read_text().replace("port: 8000", f"port: {port}"))
    with background("serve", "run", "serve/config.yaml", **head) as server:
        wait_for_http(f"http://127.0.0.1:{port}/health", server)
        photo = (photos / "images/belt-0000.jpg").read_bytes()
        reply = httpx.post(f"http://127.0.0.1:{port}/detect", content=photo, trust_env=False)
    assert "coal" in [item["class"] for item in reply.json()["predictions"]]


def test_a_run_folder_that_another_node_cannot_see_is_refused(head, tmp_path):
    # On one machine, /proc/self/cwd is the path that means another folder on each node.
    script = """
import pathlib, time, ray
from coalray.store.local import LocalFolder
from coalray.ray_backend.nodes import check_shared, cluster_nodes
ray.init()
for _ in range(300):
    time.sleep(0.2 * (len(ray.nodes()) < 2))
check_shared(LocalFolder(pathlib.Path.cwd()))
print("shared among", sorted(node.cpus for node in cluster_nodes()))
check_shared(LocalFolder(pathlib.Path("/proc/self/cwd")))
"""
    (tmp_path / "driver").mkdir()
    with background(*node_command(head["env"]["RAY_ADDRESS"], 1), cwd=tmp_path, env=head["env"]):
        driver = subprocess.run(
            [sys.executable, "-c", script],
            cwd=tmp_path / "driver", env=head["env"], capture_output=True, text=True, check=False,
        )  # fmt: skip
    assert "shared among [1.0, 2.0]" in driver.stdout, driver.stderr
    assert "is not shared. Give --out an s3:// address" in driver.stderr
