"""A Ray head, two workers and MinIO on four hosts that share no folder and have no route outside.

    python -m benchmarks.hosts [doctor] [classes] [cut]

doctor    runs `coalray doctor` as `helm test` does.
classes   runs `ray job submit jobs/train_all_classes.py` on the demo set.
cut       trains one generator across both workers, and cuts one of them off for a minute.

The hosts are network namespaces. This needs root on Linux, and minio on PATH.
"""

import argparse
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.harness.datasets import draw_one_class
from benchmarks.harness.figures import plain_parser
from benchmarks.harness.namespaces import Host, Network
from benchmarks.harness.testbed import wait_for
from coalray.data.demo import draw_demo
from coalray.store.folder import Folder
from coalray.store.layout import CHECKPOINTS, GENERATORS, LOGS
from coalray.store.local import LocalFolder
from coalray.store.manifest import Manifest
from coalray.store.s3 import S3Folder
from coalray.training.history import Trained, TrainingRecord

_BUCKET = S3Folder("plant", "")
_CUT_SECONDS = 60
_JOB_SECONDS = 600
_DEMO_PHOTOS, _DEMO_GENERATORS = 60, 6
_ISOLATE = "unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"
"""These give the benchmark a network of its own, and end all that it started when it ends."""


class Cluster:
    def __init__(self, work: Path) -> None:
        self.work, network = work, Network(work)
        store, self.head = network.add_host("store"), network.add_host("head")
        self.workers = [network.add_host(f"worker{number}") for number in (1, 2)]
        for name in [name for name in os.environ if name.startswith(("AWS_", "RAY_"))]:
            del os.environ[name]
        os.environ.update(
            PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            AWS_ENDPOINT_URL=f"http://{store.address}:9000",
            AWS_EC2_METADATA_DISABLED="true",
            AWS_ACCESS_KEY_ID="hosts",
            AWS_SECRET_ACCESS_KEY=secrets.token_hex(16),
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN=secrets.token_hex(16),
            RAY_USAGE_STATS_ENABLED="0",
            RAY_USAGE_STATS_REPORT_URL="disabled:",
            RAY_worker_niceness="0",  # as in the image
        )
        store.start(
            "minio server minio --address=:9000",
            MINIO_UPDATE="off",
            MINIO_BROWSER="off",
            MINIO_ROOT_USER=os.environ["AWS_ACCESS_KEY_ID"],
            MINIO_ROOT_PASSWORD=os.environ["AWS_SECRET_ACCESS_KEY"],
        )
        shutil.copytree(Path(__file__).parents[1] / "jobs", self.head.folder / "jobs")
        self._start_ray([self.head], "--head --num-cpus=0 --dashboard-host=0.0.0.0")
        self._start_ray(self.workers, f"--address={self.head.address}:6379 --num-cpus=1")
        _BUCKET.request("make", "create_bucket")

    def submit(self, *entry_point: str) -> "subprocess.Popen[bytes]":
        address = f"--address=http://{self.head.address}:8265"
        return subprocess.Popen(["ray", "job", "submit", address, *entry_point], stdout=sys.stderr)

    def train_all_classes(
        self, data: Path, out: Folder, settings: dict[str, object]
    ) -> "subprocess.Popen[bytes]":
        """Upload the data and submit the job, with a job file on the head as the chart has it."""
        local, uploaded = LocalFolder(data), _BUCKET / data.name
        for name in local.files():
            uploaded.write(name, local.read(name))
        job = {"data": str(uploaded), "out": str(out), "preset": "smoke", "settings": settings}
        (self.head.folder / "jobs/job.yaml").write_text(yaml.safe_dump(job))
        return self.submit("jobs/train_all_classes.py")

    def _start_ray(self, hosts: list[Host], options: str) -> None:
        """Start Ray, and start it again whenever it ends, as Kubernetes would."""
        for host in hosts:
            # As in the image, this file keeps Ray from asking the clouds where it runs.
            (host.folder / "ray_bootstrap_config.yaml").write_text("{}")
            common = f"--block --node-ip-address={host.address} --object-store-memory={2**28}"
            host.start(f"while true; do ray start {common} {options}; sleep 1; done")
        wait_for(lambda: all("Ray runtime started" in host.log.read_text() for host in hosts))


def _expect(condition: object, expectation: str) -> None:
    if not condition:
        sys.exit(f"Expected {expectation}.")


def _records(out: Folder) -> list[TrainingRecord]:
    generators = out / GENERATORS
    finished = [name for name in generators.files() if name.endswith(Manifest.FILE)]
    return [Trained.load(generators / name.rpartition("/")[0]).training for name in finished]


def _expect_logs_of_both_workers(cluster: Cluster, out: Folder) -> None:
    logs = " ".join(name for name in out.files() if f"/{LOGS}/" in name)
    _expect(all(host.name in logs for host in cluster.workers), "both workers to have trained")


def doctor(cluster: Cluster) -> str:
    job = cluster.submit("--", "coalray", "doctor", str(_BUCKET / "doctor"), "--preset=smoke")
    _expect(job.wait(_JOB_SECONDS) == 0, "the doctor to find no failure")
    return "no check failed"


def classes(cluster: Cluster) -> str:
    data, out = cluster.work / "demo", _BUCKET / "classes"
    draw_demo(LocalFolder(data), _DEMO_PHOTOS)
    _expect(cluster.train_all_classes(data, out, {}).wait(_JOB_SECONDS) == 0, "the job to succeed")
    _expect(len(_records(out)) == _DEMO_GENERATORS, f"{_DEMO_GENERATORS} generators")
    _expect_logs_of_both_workers(cluster, out)
    return f"{_DEMO_GENERATORS} generators were trained, on both workers"


def cut(cluster: Cluster) -> str:
    data, out = cluster.work / "wood", _BUCKET / "cut"
    draw_one_class(data)
    settings = {"generator.steps": 200, "cluster.workers": 2, "cluster.checkpoint_seconds": 2}
    job = cluster.train_all_classes(data, out, dict(settings))
    wait_for(lambda: job.poll() is not None or f"/{CHECKPOINTS}/" in " ".join(out.files()))
    cluster.workers[1].unplug()
    print(f"{cluster.workers[1].name} is cut off.", file=sys.stderr, flush=True)
    time.sleep(_CUT_SECONDS)
    _expect(not _records(out), "the training to have been cut short")
    cluster.workers[1].plug_in()
    back = time.time()
    _expect(job.wait(_JOB_SECONDS) == 0, "the job to succeed")
    (record,) = _records(out)
    first, second = record.worker_checksums
    _expect(first == second, "both workers to end with the same weights")
    _expect_logs_of_both_workers(cluster, out)
    if not record.resumed_from:
        return "the training waited for the worker, and needed no restart"
    seconds = record.started - back
    return f"the training resumed at step {record.resumed_from}, {seconds:.0f} s after its return"


def main() -> None:
    scenarios = {"doctor": doctor, "classes": classes, "cut": cut}
    parser = plain_parser(__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(scenarios))
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not set(given.scenarios) <= set(scenarios):
        parser.error(f"choose from {', '.join(scenarios)}")
    if not given.inside:
        with tempfile.TemporaryDirectory() as work:
            again = sys.executable, "-m", "benchmarks.hosts", *given.scenarios, f"--inside={work}"
            sys.exit(subprocess.call([*_ISOLATE, *again]))
    cluster = Cluster(given.inside)
    for name in given.scenarios:
        started = time.monotonic()
        outcome = scenarios[name](cluster)
        print(f"{name} ({time.monotonic() - started:.0f} s): {outcome}.", flush=True)


if __name__ == "__main__":
    main()
