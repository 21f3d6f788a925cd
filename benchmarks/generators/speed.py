"""Step times of the `paper` networks, at the end of their growth, on random images."""

import resource
import statistics
import time
from typing import Any

import torch

from coalray.config.generator import GeneratorSettings
from coalray.config.overrides import Overrides, resolve
from coalray.config.variants import GENERATORS
from coalray.gan.models.build import build_architecture
from coalray.gan.training import GanTraining
from coalray.training.distributed import DistributedContext
from coalray.training.process import tune_torch

VARIANTS = {
    name: GENERATORS[name.lower()]
    for name in ("StyleGAN", "StyleGAN-DSAM", "StyleGAN-DSC", "StyleGAN-DSAD")
}
_ROUNDS = 3


def parameters(settings: GeneratorSettings) -> int:
    """Count the parameters of the generator and its discriminator together."""
    architecture = build_architecture(settings)
    with torch.device("meta"):
        networks = architecture.generator(3), architecture.discriminator(3)
    return sum(p.numel() for network in networks for p in network.parameters())


def _paper(side: int, overrides: Overrides, device: torch.device) -> GanTraining:
    """Set up the paper's training. Below 512 px, the networks lack their finest blocks."""
    size = {
        "generator.resolution": side,
        "generator.start_resolution": side // 2,
        "generator.final_width": min(512, 32 * 512 // side),
        "generator.dsam": [side // 4, side // 2, side],
    }
    settings = resolve("paper", {**size, **overrides}).generator
    images = torch.randint(256, (settings.batch, 3, side, side), dtype=torch.uint8)
    return GanTraining(settings, images, 0, DistributedContext(device))


def _step_seconds(training: GanTraining, periods: int) -> float:
    """Time the average step, over whole periods of the gradient penalty."""
    steps = periods * training.settings.penalty_every
    started = time.perf_counter()
    for step in range(training.steps - steps, training.steps):
        losses = training.step(step, training.steps)
    losses["G"].item()  # This waits for a GPU to finish.
    return (time.perf_counter() - started) / steps


def step_ratio(side: int, overrides: Overrides) -> dict[str, Any]:
    """Time StyleGAN and StyleGAN-DSAD in turns, so that a change in machine speed affects both."""
    tune_torch(torch.get_num_threads())
    gpu = torch.cuda.is_available()
    device = torch.device("cuda" if gpu else "cpu")
    periods = 10 if gpu else 1
    sized = {} if gpu else {"generator.batch": 2}
    plain, dsad = (
        _paper(side, {**sized, **overrides, **VARIANTS[name]}, device)
        for name in ("StyleGAN", "StyleGAN-DSAD")
    )
    _warm_up, *rounds = [
        (_step_seconds(plain, periods), _step_seconds(dsad, periods)) for _ in range(1 + _ROUNDS)
    ]
    return {
        "dsad_over_stylegan": round(statistics.median(ours / theirs for theirs, ours in rounds), 3),
        "seconds_stylegan_and_dsad": [[round(value, 2) for value in pair] for pair in rounds],
        "resolution": side,
        "batch": dsad.settings.batch,
        "attention_size": dsad.settings.attention_size,
        "device": torch.cuda.get_device_name() if gpu else "cpu",
        "peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 1),
        "parameters": {n: parameters(resolve("paper", o).generator) for n, o in VARIANTS.items()},
    }
