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

from benchmarks.harness.datasets import draw_one_class
from benchmarks.harness.figures import print_header, print_row
from benchmarks.harness.testbed import Testbed, kill_tree, wait_for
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
_INTERRUPTED = 128 + signal.SIGINT
"""The exit status after Ctrl-C."""


class RunUnderTest:
    """A running `coalray generate`, and the failures that it can be put through."""

    def __init__(self, testbed: Testbed) -> None:
        self.testbed = testbed
        self.data, self.out = testbed.work / "data", open_folder("s3://plant/run")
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

    def wait_past(self, step: int) -> Progress:
        """Wait until the training reports a later step than this."""

        def beyond() -> Progress | None:
            if self.driver.poll() is not None:
                sys.exit(f"The run ended early:\n{self.log.read_text()}")
            return next((found for found in self.progress() if found.step > step), None)

        return wait_for(beyond)

    def expect_end(self, status: int, saying: str = "") -> None:
        """Wait for the command to end with this status and text, and to leave no trainer behind."""
        if self.driver.wait(300) != status or saying not in self.log.read_text():
            sys.exit(f"Expected status {status} and '{saying}':\n{self.log.read_text()}")
        wait_for(lambda: not self.testbed.trainers(), 60)

    def kill_worker(self) -> None:
        self.worker().kill()

    def kill_node(self) -> None:
        kill_tree(next(node for node in self.testbed.nodes if node in self.worker().parents()))

    def kill_driver(self) -> None:
        self.driver.kill()
        self.expect_end(-signal.SIGKILL)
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
        self.expect_end(1, "the store is full")
        filler.unlink()
        time.sleep(2)  # MinIO remembers the free space for a second.
        self.start()

    def interrupt(self) -> None:
        self.driver.send_signal(signal.SIGINT)
        self.expect_end(_INTERRUPTED, "The same command continues")
        self.start()

    def truncate_checkpoint(self) -> None:
        self.driver.send_signal(signal.SIGINT)
        self.expect_end(_INTERRUPTED)
        checkpoints = self.output("generators/wood") / "checkpoints"
        _truncate(checkpoints, checkpoints.files()[-1])
        self.start()

    def worker(self) -> psutil.Process:
        return next(p for p, title in self.testbed.trainers().items() if "RayTrainWorker" in title)


def _truncate(folder: Folder, name: str) -> None:
    folder.write(name, folder.read(name)[:-100])


def _during_training(run: RunUnderTest) -> None:
    faults: dict[str, Callable[[], None]] = {
        "Worker killed": run.kill_worker,
        "Node killed": run.kill_node,
        "Driver killed": run.kill_driver,
        f"S3 stopped for {_OUTAGE_SECONDS} s": run.stop_store,
        "Disk filled": run.fill_disk,
        "Ctrl-C": run.interrupt,
        "Checkpoint truncated": run.truncate_checkpoint,
    }
    for name, fault in faults.items():
        run.wait_past(0)
        time.sleep(4)
        seen = max(found.step for found in run.progress())
        before, driver, started = run.wait_past(seen), run.driver, time.monotonic()
        worker = run.worker()
        fault()
        # The report that was on its way when the fault came proves nothing.
        after = run.wait_past(max([before.step, *(found.step for found in run.progress())]))
        lost = 0 if run.worker() == worker else max(0, before.step - after.resumed_from)
        how = "yes, by itself" if driver is run.driver else "yes, started again"
        print_row(name, how, round(time.monotonic() - started), lost)


def _after_training(run: RunUnderTest) -> None:
    run.expect_end(0, "passed over the damaged checkpoint")
    synthetic = run.output("synthetic")
    shard = ShardManifest.load(synthetic).shards[3].name
    _truncate(synthetic, shard)
    started = time.monotonic()
    run.start()
    run.expect_end(0, f"{shard} does not match its checksum")
    print_row("Shard truncated", "yes, started again", round(time.monotonic() - started), 0)

    ids = [sample.id for sample in Shards(synthetic).samples("train")]
    print(f"\n{len(ids)} rows, {len(set(ids))} distinct, of {SETTINGS['synth.images']} asked for.")
    data = index_dataset(open_folder(run.data))
    (job,) = Plan(run.out, data, resolve("smoke", SETTINGS)).generators
    unbroken = replace(job, folder=open_folder(run.testbed.work / "unbroken"))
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
        print_header("Failure", "Survived", "Seconds to recover", "Steps lost")
        run = RunUnderTest(testbed)
        _during_training(run)
        _after_training(run)


if __name__ == "__main__":
    main()
