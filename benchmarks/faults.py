"""One run on a three-node Ray cluster and MinIO, through one failure after another.

    python -m benchmarks.faults

Needs minio on PATH, and root, to mount the small disk that it fills.
"""

import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks.datasets import draw_one_class
from benchmarks.testbed import Testbed, kill_tree, wait_for
from coalray.config.overrides import resolve
from coalray.data.index import index_dataset
from coalray.data.shards import ShardManifest, Shards
from coalray.gan.stored import GENERATOR, GeneratorManifest
from coalray.pipeline.plan import Plan
from coalray.store.address import open_folder
from coalray.store.folder import Folder
from coalray.store.run_file import RunFile
from coalray.training.distributed import DistributedContext
from coalray.training.history import Progress
from coalray.training.process import tune_torch

SETTINGS = {
    "generator.steps": 2500,
    # At its usual rates so small a generator collapses in so many steps, and gives no images.
    "generator.lr_mapping": 0.0002,
    "generator.lr_synthesis": 0.00002,
    "generator.lr_discriminator": 0.00002,
    "cluster.checkpoint_seconds": 5,
    "synth.images": 800,
}
_OUTAGE_SECONDS = 30


class Victim:
    """`coalray generate`, and the things that are done to it."""

    def __init__(self, testbed: Testbed) -> None:
        self.testbed, self.data, self.out = (
            testbed,
            testbed.work / "data",
            open_folder("s3://plant/run"),
        )
        draw_one_class(self.data)
        self.start()

    def start(self) -> None:
        settings = [f"--set={name}={value:f}" for name, value in SETTINGS.items()]
        command = "generate", str(self.data), f"--out={self.out}", "--preset=smoke", *settings
        self.driver, self.log = self.testbed.start(
            sys.executable, "-m", "coalray", *command,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )  # fmt: skip

    def output(self, stage: str) -> Folder:
        return self.out / RunFile.load(self.out).outputs[stage]

    def progress(self) -> list[Progress]:
        scratch = self.out / "scratch"
        folders = [
            name.partition("/")[0] for name in scratch.files() if name.endswith(Progress.FILE)
        ]
        return [found for name in folders if (found := Progress.find(scratch / name))]

    def passes(self, step: int) -> Progress:
        def beyond() -> Progress | None:
            if self.driver.poll() is not None:
                sys.exit(f"The run ended early:\n{self.log.read_text()}")
            return next((found for found in self.progress() if found.step > step), None)

        return wait_for(beyond)

    def ends(self, status: int, saying: str = "") -> None:
        """And leaves no trainer behind."""
        if self.driver.wait(300) != status or saying not in self.log.read_text():
            sys.exit(f"Expected status {status} and '{saying}':\n{self.log.read_text()}")
        wait_for(lambda: not self.testbed.trainers(), 60)

    def kill_worker(self) -> None:
        self.worker().kill()

    def kill_node(self) -> None:
        kill_tree(next(node for node in self.testbed.nodes if node in self.worker().parents()))

    def kill_driver(self) -> None:
        self.driver.kill()
        self.ends(-signal.SIGKILL)
        self.start()

    def stop_store(self) -> None:
        kill_tree(self.testbed.store)
        time.sleep(_OUTAGE_SECONDS)
        self.testbed.start_store()

    def fill_disk(self) -> None:
        filler = self.testbed.disk / "filler"
        with suppress(OSError), filler.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(2**20))
        self.ends(1, "the store is full")
        filler.unlink()
        time.sleep(2)  # MinIO remembers the free space for a second
        self.start()

    def interrupt(self) -> None:
        self.driver.send_signal(signal.SIGINT)
        self.ends(130, "The same command continues")
        self.start()

    def truncate_checkpoint(self) -> None:
        self.driver.send_signal(signal.SIGINT)
        self.ends(130)
        checkpoints = self.output("generators/wood") / "checkpoints"
        _truncate(checkpoints, checkpoints.files()[-1])
        self.start()

    def worker(self) -> psutil.Process:
        return next(p for p, title in self.testbed.trainers().items() if "RayTrainWorker" in title)


def _truncate(folder: Folder, name: str) -> None:
    folder.write(name, folder.read(name)[:-100])


def _row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _during_training(victim: Victim) -> None:
    faults: dict[str, Callable[[], None]] = {
        "Worker killed": victim.kill_worker,
        "Node killed": victim.kill_node,
        "Driver killed": victim.kill_driver,
        f"S3 stopped for {_OUTAGE_SECONDS} s": victim.stop_store,
        "Disk filled": victim.fill_disk,
        "Ctrl-C": victim.interrupt,
        "Checkpoint truncated": victim.truncate_checkpoint,
    }
    for name, fault in faults.items():
        victim.passes(0)
        time.sleep(4)
        seen = max(found.step for found in victim.progress())
        before, driver, started = victim.passes(seen), victim.driver, time.monotonic()
        worker = victim.worker()
        fault()
        # The report that was on its way when the fault came proves nothing.
        after = victim.passes(max([before.step, *(found.step for found in victim.progress())]))
        lost = 0 if victim.worker() == worker else max(0, before.step - after.resumed_from)
        how = "yes, by itself" if driver is victim.driver else "yes, started again"
        _row(name, how, round(time.monotonic() - started), lost)


def _after_training(victim: Victim) -> None:
    victim.ends(0, "passed over the damaged checkpoint")
    synthetic = victim.output("synthetic")
    shard = ShardManifest.load(synthetic).shards[3].name
    _truncate(synthetic, shard)
    started = time.monotonic()
    victim.start()
    victim.ends(0, f"{shard} does not match its checksum")
    _row("Shard truncated", "yes, started again", round(time.monotonic() - started), 0)

    ids = [sample.id for sample in Shards(synthetic).samples("train")]
    print(f"\n{len(ids)} rows, {len(set(ids))} distinct, of {SETTINGS['synth.images']} asked for.")
    (job,) = Plan(
        victim.out, index_dataset(open_folder(victim.data)), resolve("smoke", SETTINGS)
    ).generators
    unbroken = replace(job, folder=open_folder(victim.testbed.work / "unbroken"))
    tune_torch(1)
    unbroken.run(DistributedContext())
    ours, theirs = (GeneratorManifest.load(one.folder) for one in (job, unbroken))
    same = ours.files[GENERATOR] == theirs.files[GENERATOR]
    print(f"The same weights as an unbroken training: {same}.")
    pace = job.settings.steps / (theirs.training.ended - theirs.training.started)
    print(
        f"A checkpoint interval is about {pace * SETTINGS['cluster.checkpoint_seconds']:.0f} steps."
    )


def main() -> None:
    if os.geteuid():
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as work, Testbed(Path(work)) as testbed:
        _row("Failure", "Survived", "Seconds to recover", "Steps lost")
        _row(*["---"] * 4)
        victim = Victim(testbed)
        _during_training(victim)
        _after_training(victim)


if __name__ == "__main__":
    main()
