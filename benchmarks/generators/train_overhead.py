"""Images per second under Ray Train, against the same job in a process with no Ray."""

import multiprocessing
import os
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.generators.quality import jobs_for
from coalray.config.overrides import Overrides, resolve
from coalray.gan.job import GeneratorJob
from coalray.pipeline.display import Display
from coalray.ray_backend.connect import connect
from coalray.ray_backend.placement import Placement
from coalray.ray_backend.training.queue import train_all
from coalray.store.address import open_folder
from coalray.training.distributed import DistributedContext
from coalray.training.history import Trained
from coalray.training.loop import Attempt
from coalray.training.process import WORKER_ENVIRONMENT, tune_torch

_ROUNDS = 3


def _bare(job: GeneratorJob, checkpoint_seconds: float) -> None:
    tune_torch(1)
    job.run(DistributedContext(), Attempt(checkpoint_seconds))


def overhead(spec: str, steps: int, overrides: Overrides) -> dict[str, Any]:
    """Train on every core at once, so that Ray's own processes have no idle core to hide on."""
    cores, cluster = os.cpu_count() or 1, resolve("cpu", overrides).cluster
    os.environ.update(WORKER_ENVIRONMENT)
    with tempfile.TemporaryDirectory() as work:
        alone = {"generator.steps": steps, "generator.shared_steps": 0}
        (job,) = jobs_for(spec, Path(work), {**overrides, **alone})

        def speed(name: str, on_ray: bool) -> float:
            folder = open_folder(work) / name
            jobs = [replace(job, title=str(n), folder=folder / str(n)) for n in range(cores)]
            if on_ray:
                with connect(), ExitStack() as cleanup:
                    train_all(
                        jobs, Placement(1, 1, 0, cores), cluster, folder / "ray", Display(), cleanup
                    )
            else:
                with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:
                    list(pool.map(_bare, jobs, [cluster.checkpoint_seconds] * cores))
            records = [Trained.load(job.folder).training for job in jobs]
            return sum(steps * job.batch / (record.ended - record.started) for record in records)

        rounds = [(speed(f"bare{n}", False), speed(f"ray{n}", True)) for n in range(_ROUNDS)]
    return {
        "ray_over_bare": round(statistics.median(ray / bare for bare, ray in rounds), 3),
        "images_per_second_bare_and_ray": [[round(value, 1) for value in pair] for pair in rounds],
    }
