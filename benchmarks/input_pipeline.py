"""How many images a second the detector's input pipeline gives, with no network's step behind it.

python -m benchmarks.input_pipeline [--preset gpu] [--workers 0 1 2] [--seconds 10]
"""

import os
import sys
import time

import torch

from benchmarks.harness.figures import plain_parser
from coalray.config.overrides import resolve
from coalray.detector.data.prefetching import Prefetcher
from coalray.detector.training import DetectorTraining
from coalray.pipeline.doctor.rehearsal import detector_training
from coalray.training.distributed import DistributedContext
from coalray.training.process import WORKER_ENVIRONMENT, tune_torch

_WARM_UP_STEPS = 4


def images_per_second(training: DetectorTraining, seconds: float) -> float:
    for step in range(_WARM_UP_STEPS):
        training.batch(step, training.steps)
    started, steps = time.perf_counter(), 0
    while time.perf_counter() - started < seconds:
        training.batch(_WARM_UP_STEPS + steps, training.steps)
        steps += 1
    return steps * training.settings.batch / (time.perf_counter() - started)


def main() -> None:
    parser = plain_parser(__doc__)
    parser.add_argument("--preset", default="gpu")
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 1, 2], help="0 is in line")
    parser.add_argument("--seconds", type=float, default=10)
    given = parser.parse_args()
    if not WORKER_ENVIRONMENT.items() <= os.environ.items():  # Start again as a trainer starts.
        os.execve(sys.executable, sys.orig_argv, os.environ | WORKER_ENVIRONMENT)
    tune_torch(1)
    training = detector_training(resolve(given.preset).detector, DistributedContext())
    width, height = training.network.size
    print(f"Batches of {training.settings.batch} images of {width}x{height}.")
    for workers in given.workers:
        training.prefetcher = Prefetcher(workers, torch.device("cpu")) if workers else None
        rate = images_per_second(training, given.seconds)
        how = f"Workers: {workers}" if workers else "In line"
        print(f"{how}: {rate:.0f} images a second, {rate / max(1, workers):.0f} for each core")


if __name__ == "__main__":
    main()
