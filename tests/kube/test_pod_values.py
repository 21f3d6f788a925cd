"""The values that add to the chart's pods, each seen in a Pod that the API server has accepted."""

import http.server
import os
import shutil
import subprocess
import threading

import pytest
import yaml
from ray.serve.schema import ServeDeploySchema

from coalray.config.overrides import read_overrides
from coalray.serving.proxy import DEPLOYMENT
from tests.kube.server import pod_templates

EVERYTHING = "--set", "training.enabled=true,serve.model=s3://plant/model"


def pods_by_role(space):
    objects = [space.all(kind) for kind in ("rayclusters", "rayjobs", "rayservices", "deployments")]
    pods = {}
    for template in pod_templates(objects):
        metadata = template["metadata"] | {"generateName": "p-"}
        pod = space.create("pods", template | {"metadata": metadata})
        pods[pod["spec"]["containers"][0]["name"]] = pod
    assert len(pods) == 7
    return pods


def requested(pods, resource):
    amounts = {
        role: pod["spec"]["containers"][0]["resources"]["requests"].get(resource)
        for role, pod in pods.items()
    }
    return {role: amount for role, amount in amounts.items() if amount}


def test_variables_volumes_and_the_ca_reach_every_pod_but_the_submitter(space, tmp_path):
    values = {
        "storage": {"caConfigMap": "plant-ca"},
        "env": [
            {"name": "NCCL_DEBUG", "value": "a: 'b' #c"},
            {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "mine", "key": "key"}}},
        ],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
        "volumeMounts": [{"name": "scratch", "mountPath": "/tmp"}],
    }
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
    space.helm("on-premises", *EVERYTHING, "-f", tmp_path / "values.yaml")
    pods = pods_by_role(space)
    submitter = pods.pop("submitter")["spec"]
    assert "volumes" not in submitter and "NCCL_DEBUG" not in str(submitter)
    for role, pod in pods.items():
        (container,) = pod["spec"]["containers"]
        assert container["env"][-2:] == values["env"]
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        mounted = {one["mountPath"]: volumes[one["name"]] for one in container["volumeMounts"]}
        assert mounted["/tmp"] == values["volumes"][0]
        (bundle,) = (one["value"] for one in container["env"] if one["name"] == "AWS_CA_BUNDLE")
        folder, _, file = bundle.rpartition("/")
        source = mounted[folder]["configMap"]
        assert (source["name"], source["items"]) == ("plant-ca", [{"key": "ca.crt", "path": file}])
        assert ("/opt/coalray/jobs/job.yaml" in mounted) == (role in ("head", "job-head"))


def test_by_default_heads_are_not_evicted_disks_are_requested_and_serving_is_on_cpus(space):
    space.helm("on-premises", *EVERYTHING)
    pods = pods_by_role(space)
    evictable = "cluster-autoscaler.kubernetes.io/safe-to-evict"
    kept = {
        role
        for role, pod in pods.items()
        if pod["metadata"].get("annotations", {}).get(evictable) == "false"
    }
    assert kept == {"head", "job-head", "serve-head", "submitter"}
    assert requested(pods, "ephemeral-storage") == {
        "head": "2Gi",
        "job-head": "2Gi",
        "worker": "10Gi",
        "serve-head": "1Gi",
        "serve-worker": "1Gi",
    }
    assert requested(pods, "nvidia.com/gpu") == {"worker": "1"}
    assert "num_gpus" not in space.get("rayservices/coalray")["spec"]["serveConfigV2"]


def test_replicas_get_a_gpu_each_on_nodes_of_their_own(space):
    values = "serve.gpus=1,serve.nodeSelector.pool=gpu,steady.nodeSelector.pool=cpu,workers.gpus=0"
    space.helm("on-premises", *EVERYTHING, "--set", values)
    pods = pods_by_role(space)
    assert requested(pods, "nvidia.com/gpu") == {"serve-worker": "1"}
    replica, head = pods["serve-worker"]["spec"], pods["serve-head"]["spec"]
    assert (replica["nodeSelector"], head["nodeSelector"]) == ({"pool": "gpu"}, {"pool": "cpu"})
    assert "nvidia.com/gpu" in [toleration["key"] for toleration in replica["tolerations"]]
    config = yaml.safe_load(space.get("rayservices/coalray")["spec"]["serveConfigV2"])
    (deployment,) = ServeDeploySchema.model_validate(config).applications[0].deployments
    assert (deployment.name, deployment.ray_actor_options.num_gpus) == (DEPLOYMENT, 1)


def test_these_values_may_be_absent_as_after_an_upgrade_with_reuse_values(space):
    absent = ["env", "volumes", "volumeMounts", "storage.caConfigMap", "head.disk", "workers.disk"]
    absent += ["serve.disk", "serve.gpus", "serve.nodeSelector"]
    nulls = ",".join(f"{name}=null" for name in absent)
    space.helm("cpu-trial", *EVERYTHING, "--set", f"cluster.enabled=true,{nulls}")
    assert requested(pods_by_role(space), "ephemeral-storage") == {}


@pytest.mark.parametrize(
    "value, cause",
    [
        ("env[0].name=AWS_ENDPOINT_URL", "The chart sets AWS_ENDPOINT_URL itself"),
        ("env[0].value=nameless", "/env/0"),
        ("serve.gpus=2", "/serve/gpus"),
        ("workers.disk=lots", "/workers/disk"),
    ],
)
def test_a_mistake_is_named(space, value, cause):
    assert cause in space.try_helm("on-premises", "--set", value).stderr


def doctors_pod(space, *options):
    space.helm("on-premises", *options)
    hooks = space.kubernetes.helm("get", "hooks", "coalray", "-n", space.name).stdout
    (hook,) = filter(None, yaml.safe_load_all(hooks))
    return space.create("pods", hook)


@pytest.mark.parametrize("standing_cluster", [True, False])
def test_helm_test_runs_the_doctor_where_and_as_the_training_will(space, standing_cluster):
    settings = '{"seed": 3, "generator": {"dsam": [8], "lr_mapping": 0.00001}}'
    values = f"cluster.enabled={standing_cluster},job.preset=paper"
    pod = doctors_pod(space, "--set", values, "--set-json", f"job.settings={settings}")
    (container,) = pod["spec"]["containers"]
    assert pod["metadata"]["annotations"]["helm.sh/hook"] == "test"
    assert pod["spec"]["restartPolicy"] == "Never"
    *submit, program, command, run, preset, first, second = container["command"]
    assert (program, command, preset) == ("coalray", "doctor", "--preset=paper")
    assert run.startswith("s3://") and run.endswith("/run")
    assignments = [option.removeprefix("--set=") for option in (first, second)]
    assert read_overrides({}, assignments) == read_overrides(yaml.safe_load(settings))
    assert ("--address=http://coalray-head:8265" in submit) == standing_cluster
    assert ("nvidia.com/gpu" in container["resources"]["limits"]) != standing_cluster
    assert ("/dev/shm" in str(container.get("volumeMounts"))) != standing_cluster
    assert ("AWS_SECRET_ACCESS_KEY" in str(container["env"])) != standing_cluster
    (policy,) = space.all("networkpolicies")
    admitted = policy["spec"]["ingress"][0]["from"][0]["podSelector"]["matchLabels"]
    assert admitted.items() <= pod["metadata"]["labels"].items()


def test_helm_test_keeps_the_users_own_shared_memory(space):
    volume = "volumes[0].name=mine,volumes[0].emptyDir.medium=Memory"
    mount = "volumeMounts[0].name=mine,volumeMounts[0].mountPath=/dev/shm"
    pod = doctors_pod(space, "--set", f"cluster.enabled=false,{volume},{mount}")
    assert [volume["name"] for volume in pod["spec"]["volumes"]] == ["mine"]


@pytest.mark.skipif(not shutil.which("wget"), reason="the image's wget is not on PATH")
def test_helm_test_waits_for_the_head(space, tmp_path):
    shell, option, script, address, *submit = doctors_pod(space)["spec"]["containers"][0]["command"]
    assert address == "http://coalray-head:8265/api/gcs_healthz"
    for name, body in ("sleep", ""), ("ray", 'printf "%s\\n" "$@"'):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    statuses = [503, 503, 200]

    class Head(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0))
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Head) as head:
        threading.Thread(target=head.serve_forever, args=[0.01], daemon=True).start()
        command = [shell, option, script, f"http://127.0.0.1:{head.server_port}", *submit]
        environment = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
        output = subprocess.check_output(command, env=environment, text=True, timeout=60)
        head.shutdown()
    assert output.splitlines() == ["Waiting for the head."] * 2 + submit[1:]
