"""Hosts on this machine, each with its own network stack, name and disk, on one switch.

The caller must itself be in a network namespace with no route outside. This needs root on Linux.
"""

import os
import shlex
import subprocess
from pathlib import Path

import psutil

from benchmarks.harness.testbed import wait_for

_SWITCH, _SUBNET = "switch", "10.77.0"


def _ip(arguments: str) -> None:
    subprocess.run(["ip", *arguments.split()], check=True)


class Network:
    """A switch, to which this process is connected too."""

    def __init__(self, work: Path) -> None:
        self.work, self._hosts = work, 0
        self.own_folder = work / "own"
        """Every host has a disk of its own at this path."""
        self.own_folder.mkdir()
        self.hosts_file = work / "hosts"
        self.hosts_file.write_text("127.0.0.1 localhost\n")
        _ip("link set lo up")
        _ip(f"link add {_SWITCH} up type bridge")
        _ip(f"address add {_SUBNET}.1/24 dev {_SWITCH}")

    def add_host(self, name: str) -> "Host":
        self._hosts += 1
        address = f"{_SUBNET}.{1 + self._hosts}"
        with self.hosts_file.open("a") as file:
            file.write(f"{address} {name}\n")
        return Host(name, address, self)


class Host:
    def __init__(self, name: str, address: str, network: Network) -> None:
        self.name, self.address, self._network = name, address, network
        self._holder = psutil.Popen(["unshare", "--net", "--uts", "--mount", "sleep", "infinity"])
        wait_for(lambda: self._holder.name() == "sleep")
        _ip(f"link add {name} type veth peer name eth0 netns {self._holder.pid}")
        _ip(f"link set {name} master {_SWITCH} up")
        for command in (
            ["ip", "link", "set", "lo", "up"],
            ["ip", "link", "set", "eth0", "up"],
            ["ip", "address", "add", f"{address}/24", "dev", "eth0"],
            ["hostname", name],
            ["mount", "--bind", str(network.hosts_file), "/etc/hosts"],
            ["mount", "--types", "tmpfs", "tmpfs", str(network.own_folder)],
            ["mount", "--types", "tmpfs", "tmpfs", "/dev/shm"],
        ):
            subprocess.run(self._inside(command), check=True)

    @property
    def folder(self) -> Path:
        """The host's own disk, as this process reaches it. All that runs there has it as home."""
        return Path(f"/proc/{self._holder.pid}/root{self._network.own_folder}")

    @property
    def log(self) -> Path:
        return self._network.work / f"{self.name}.log"

    def start(self, script: str, **environment: str) -> None:
        """Run a shell script in the background."""
        own = str(self._network.own_folder)
        command = self._inside(["sh", "-c", f"cd {shlex.quote(own)} && {script}"])
        variables = os.environ | {"HOME": own, "TMPDIR": own, "RAY_TMPDIR": own} | environment
        with self.log.open("a") as log:
            subprocess.Popen(command, env=variables, stdout=log, stderr=log)

    def unplug(self) -> None:
        """Drop its packets without a word to either side, as a failed switch does."""
        _ip(f"link set {self.name} nomaster")

    def plug_in(self) -> None:
        _ip(f"link set {self.name} master {_SWITCH}")

    def _inside(self, command: list[str]) -> list[str]:
        return ["nsenter", f"--target={self._holder.pid}", "--net", "--uts", "--mount", *command]
