"""How quickly the GPU trains and draws, how much memory that takes, and how busy the GPU is."""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from unittest import mock

import torch

from benchmarks.generators.speed import VARIANTS
from benchmarks.gpu.bench import Bench, Measurement, Row, without_graphs
from benchmarks.gpu.inference import frame_rates
from coalray.config.overrides import Overrides
from coalray.gan.models.build import build_architecture
from coalray.pipeline.doctor.rehearsal import detector_training, generator_training
from coalray.training.distributed import DistributedContext
from coalray.training.process import tune_torch

_CORES = 4
"""A trainer on Ray has at most this many cores beside its GPU."""
_TIMED_SECONDS = 3
_WARM_UP_CALLS, _WARM_UP_SECONDS = 2, 1
_RGBA = 4


def measurements(bench: Bench) -> dict[str, Measurement]:
    """List the presets first, so that they are measured even if the time runs out."""
    generator, detector = partial(_generator, bench), partial(_detector, bench)
    return {
        "speed of the paper generator": partial(generator, "paper", {}),
        "speed of the gpu generator": partial(generator, "gpu", {}),
        "speed of the paper detector": partial(detector, "paper", {}),
        "speed of the gpu detector": partial(detector, "gpu", {}),
        "speed of the gpu generator, with no graph": partial(_plainly, generator, "gpu"),
        "speed of the gpu detector, with no graph": partial(_plainly, detector, "gpu"),
        "speed of the gpu detector, streaming in line": partial(_fed_detector, bench, 0),
        "speed of the gpu detector, fed by 3 workers": partial(_fed_detector, bench, 3),
        "speed of the gpu detector, fed by 7 workers": partial(_fed_detector, bench, 7),
        "speed of the gpu generator, streaming its crops": partial(generator, "gpu", {}, True),
        "speed of the paper detector's inference": partial(_inference, bench),
        "speed of drawing one at a time": partial(_drawing, bench, 1),
        "speed of drawing 32 at a time": partial(_drawing, bench, 32),
        "speed of the paper generator without DSAM and DSC": partial(
            generator, "paper", VARIANTS["StyleGAN"]
        ),
        "speed of the paper generator in TF32": partial(
            generator, "paper", {"mixed_precision": False}
        ),
        "speed of the paper generator, with a penalty every 16 steps": partial(
            generator, "paper", {"generator.penalty_every": 16}
        ),
        "speed of the paper generator, compiled": partial(
            generator, "paper", {"generator.compile": True}
        ),
    }


def _generator(bench: Bench, preset: str, changes: Overrides, streaming: bool = False) -> Row:
    settings, distributed = bench.settings(preset, changes).generator, _context(bench)
    training = generator_training(settings, distributed)
    if streaming:
        training.images = training.images.cpu()
    steps = count(int(settings.growth_share * settings.steps))

    def take_a_period() -> None:
        """Take as many steps as have one gradient penalty among them."""
        for _ in range(settings.penalty_every):
            training.step(next(steps), settings.steps)

    row = _measure(bench, take_a_period, settings.penalty_every * settings.batch)
    return row | {"passed": not distributed.diverged}


def _detector(bench: Bench, preset: str, changes: Overrides) -> Row:
    settings, distributed = bench.settings(preset, changes).detector, _context(bench)
    training, steps = detector_training(settings, distributed), count()
    row = _measure(bench, lambda: training.step(next(steps), settings.steps), settings.batch)
    return row | {"passed": not distributed.diverged}


def _plainly(measure: Callable[[str, Overrides], Row], preset: str) -> Row:
    with without_graphs():
        return measure(preset, {})


def _fed_detector(bench: Bench, workers: int) -> Row:
    """Measure a training whose photos do not fit on the GPU."""
    workers = min(1, workers) if bench.is_rehearsal else workers
    with (
        mock.patch("coalray.detector.data.image_cache.fits_on_gpu", return_value=False),
        mock.patch("coalray.detector.training.spare_cores", return_value=workers),
    ):
        return _detector(bench, "gpu", {})


def _inference(bench: Bench) -> Row:
    if bench.is_rehearsal:
        return {"passed": True, "skipped": "it needs a CUDA graph"}
    return frame_rates(_context(bench).device) | {"passed": True}


def _drawing(bench: Bench, images: int) -> Row:
    architecture = build_architecture(bench.settings("gpu", {}).generator)
    generator = architecture.generator(_RGBA).to(_context(bench).device).eval()
    return _measure(bench, lambda: generator.draw(images, seed=0).cpu(), images) | {"passed": True}


def _context(bench: Bench) -> DistributedContext:
    """Set the process up as a trainer's is."""
    tune_torch(1 if bench.is_rehearsal else _CORES)
    torch.backends.cudnn.allow_tf32 = True
    return DistributedContext(bench.device)


def _measure(bench: Bench, work: Callable[[], object], images: int) -> Row:
    """Repeat work on so many images for a few seconds."""
    if bench.is_rehearsal:
        return {"seconds per 1,000 images": _time(work, images, seconds=0, wait=lambda: None)}
    for _ in range(_WARM_UP_CALLS):
        work()
    _time(work, images, _WARM_UP_SECONDS, torch.cuda.synchronize)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    with _utilisation() as samples:
        seconds = _time(work, images, _TIMED_SECONDS, torch.cuda.synchronize)
    return {
        "seconds per 1,000 images": seconds,
        "GB": round(torch.cuda.max_memory_reserved() / 1e9, 1),
        "percent busy": statistics.median(samples) if samples else None,
    }


def _time(
    work: Callable[[], object], images: int, seconds: float, wait: Callable[[], None]
) -> float:
    """Return the seconds per thousand images."""
    started, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - started < seconds:
        work()
        calls += 1
    wait()
    return round(1000 * (time.perf_counter() - started) / (calls * images), 3)


@contextmanager
def _utilisation() -> Iterator[list[int]]:
    """Yield a list that, after the block, holds nvidia-smi's readings of the GPU's utilisation."""
    uuid = torch.cuda.get_device_properties(torch.cuda.current_device()).uuid
    query = "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=200"
    command = ["nvidia-smi", f"--id=GPU-{uuid}", *query]
    samples: list[int] = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as sampler:
        try:
            yield samples
        finally:
            sampler.terminate()
        samples += [int(word) for word in sampler.communicate()[0].split() if word.isdigit()]
