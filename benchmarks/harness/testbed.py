"""MinIO and a Ray cluster of several nodes on this machine, made to be broken."""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil

from benchmarks.harness.ports import free_port
from coalray.store import s3
from coalray.store.folder import StorageError

T = TypeVar("T")


def wait_for(condition: Callable[[], T | None], seconds: float = 300) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.25)
    return result


def kill_tree(root: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def node_command(address: str, cpus: int) -> list[str]:
    """Return the command of a further node on loopback. `ray start` listens on every interface."""
    code = f"""
import signal
from ray._private import node, parameter
settings = parameter.RayParams(
    gcs_address="{address}", num_cpus={cpus}, object_store_memory=2**28,
    dashboard_agent_listen_port=0, min_worker_port=0, max_worker_port=0,
)
started = node.Node(settings, head=False)
print("Ray runtime started", flush=True)
signal.pause()"""
    return [sys.executable, "-c", code]


class Testbed:
    def __init__(self, work: Path) -> None:
        self.work, self.disk = work, work / "disk"
        self._store_port, self._ray_port = free_port(), free_port()
        self.nodes: list[psutil.Popen] = []
        self._started: list[psutil.Popen] = []
        (work / "ray_bootstrap_config.yaml").write_text("{}")
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(
            HOME=str(work),
            PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{self._store_port}",
            AWS_EC2_METADATA_DISABLED="true",
            AWS_ACCESS_KEY_ID="testbed",
            AWS_SECRET_ACCESS_KEY=secrets.token_hex(16),
            RAY_AUTH_TOKEN=secrets.token_hex(16),
            RAY_ADDRESS=f"127.0.0.1:{self._ray_port}",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
            RAY_USAGE_STATS_ENABLED="0",
            RAY_USAGE_STATS_REPORT_URL=f"http://127.0.0.1:{free_port()}",
            RAY_worker_niceness="0",  # as in the image
        )

    def __enter__(self) -> "Testbed":
        self.disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2g", "tmpfs", self.disk], check=True)
        self.start_store()
        head = "ray start --head --block --num-cpus=0"
        self._ray(
            *head.split(),
            f"--port={self._ray_port}",
            f"--dashboard-port={free_port()}",
            f"--object-store-memory={2**28}",
        )
        self.add_node()
        self.add_node()
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._started:
            kill_tree(process)
        subprocess.run(["umount", "--lazy", self.disk], check=True)

    def start(self, *command: str, **options: Any) -> tuple[psutil.Popen, Path]:
        """Start a process in a folder of its own, and return it with the path of its log."""
        folder = self.work / f"process-{len(self._started)}"
        folder.mkdir()
        with (folder / "log").open("w") as log:
            self._started.append(
                psutil.Popen(command, cwd=folder, stdout=log, stderr=log, **options)
            )
        return self._started[-1], folder / "log"

    def start_store(self) -> None:
        settings = {
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
        }
        address = f"--address=127.0.0.1:{self._store_port}"
        self.store, _ = self.start(
            "minio", "server", f"{self.disk}/minio", address, env=os.environ | settings
        )
        with suppress(StorageError):  # After an outage, the bucket is there already.
            s3.S3Folder("plant", "").request("make", "create_bucket")

    def add_node(self) -> None:
        self.nodes.append(self._ray(*node_command(os.environ["RAY_ADDRESS"], cpus=1)))

    def trainers(self) -> dict[psutil.Process, str]:
        """Find Ray Train's processes, with their titles."""
        titles, kinds = {}, ("RayTrainWorker", "TrainController", "Synchronization", "Cleaner")
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                titles[process] = " ".join(process.cmdline()[:1])
        return {
            process: title for process, title in titles.items() if any(k in title for k in kinds)
        }

    def _ray(self, *command: str) -> psutil.Popen:
        process, log = self.start(*command)
        wait_for(lambda: "Ray runtime started" in log.read_text())
        return process
