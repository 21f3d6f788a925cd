"""A training step on the GPU against the CPU's, and replayed steps against plain ones."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, get_args

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.overrides import TorchFunctionMode

from benchmarks.gpu.bench import Bench, Measurement, Row, without_graphs
from coalray.config.detector import DetectorSettings
from coalray.config.generator import GeneratorSettings
from coalray.config.overrides import PRESETS, Overrides
from coalray.pipeline.doctor.rehearsal import detector_training, generator_training
from coalray.training.distributed import DistributedContext
from coalray.training.loop import Training

_BATCH = 4
"""At their own batch sizes, the `paper` networks would take the CPU minutes."""
_ZERO_WEIGHT_STD = 0.1
_WHOLE_PRESETS: dict[str, Overrides] = {preset: {} for preset in PRESETS}
_SMALL_INPUTS = {
    "generator.resolution": 32,
    "generator.dsam": [],
    "detector.size": 128,
    "detector.proposals": 32,
}
_BASELINE_PRESETS: dict[str, Overrides] = {"smoke": {}, "paper": _SMALL_INPUTS}
"""These run all of a baseline's kinds of layer. Its published input would take the CPU minutes."""
_REPLAYED = {
    "mixed_precision": False,
    "generator.augment_cap": 0.6,
    "generator.penalty_every": 2,
    "generator.lr_synthesis": 0.0002,
    "generator.lr_discriminator": 0.0002,
    "detector.lr": 0.00001,
}
"""At low rates, rounding errors grow slowly enough for a wrong replay to stand out."""
_REPLAYED_STEPS = 8
_REPLAY_TOLERANCE = 0.02


class _Errors(NamedTuple):
    """How far a step is from the CPU's, at worst."""

    loss: float
    """The difference of a loss, over its size or over 1, whichever is more."""
    gradient: float
    """The norm of the difference between two gradients, over the norm of the CPU's."""
    norm: float
    """The difference between the two gradients' norms, over the CPU's."""


_TOLERANCES = {
    "float32": _Errors(loss=0.01, gradient=0.05, norm=0.05),
    # On a CPU too, bfloat16 turns the gradient of a deep, untrained network almost at random.
    # BigGAN's score is a sum of 25,000 rounded features, and its loss moves by over 0.1.
    "bfloat16": _Errors(loss=0.2, gradient=math.inf, norm=0.5),
}


class _Step(NamedTuple):
    losses: Tensor
    gradients: list[Tensor]
    """All the gradients of each optimizer, as one vector."""


class _SameRandomNumbers(TorchFunctionMode):
    """Answers every seeded draw from one stream on the CPU, since a GPU's streams differ."""

    def __init__(self) -> None:
        super().__init__()
        self._random = torch.Generator().manual_seed(0)

    def __torch_function__(
        self, function: Any, _types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        if keywords.get("generator") is None:
            return function(*arguments, **keywords)
        on_cpu = keywords | {"generator": self._random, "device": "cpu"}
        return function(*arguments, **on_cpu).to(keywords["generator"].device)


def measurements(bench: Bench) -> dict[str, Measurement]:
    """List the papers' own networks in every preset, and each baseline in its two forms."""
    found: dict[str, Measurement] = {}
    for section, kind in ("generator", GeneratorSettings), ("detector", DetectorSettings):
        field = kind.model_fields["architecture"]
        for architecture in get_args(field.annotation):
            presets = _WHOLE_PRESETS if architecture == field.default else _BASELINE_PRESETS
            for preset, changes in presets.items():
                chosen = {**changes, f"{section}.architecture": architecture}
                name = f"parity of {architecture}, {preset} preset"
                found[name] = partial(_compare, bench, preset, section, chosen)
            found[f"replay of {architecture}"] = partial(_replay, bench, section, architecture)
    return found


def _replay(bench: Bench, section: str, architecture: str) -> Row:
    """Measure how far a short training ends from one without graphs, over how far it has moved.

    A GPU adds in no fixed order, so two trainings without graphs differ too.
    """
    settings = bench.settings("cpu", {f"{section}.architecture": architecture, **_REPLAYED})

    def movement() -> Tensor:
        distributed = DistributedContext(bench.device)
        training: Training = (
            detector_training(settings.detector, distributed)
            if section == "detector"
            else generator_training(settings.generator, distributed)
        )
        start = torch.cat([p.flatten() for p in training.model.parameters()])
        for step in range(_REPLAYED_STEPS):
            training.step(step, _REPLAYED_STEPS)
        return torch.cat([p.flatten() for p in training.model.parameters()]) - start

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    with without_graphs():
        plain, again = movement(), movement()
    error, noise = (float((other - plain).norm() / plain.norm()) for other in (movement(), again))
    passed = error <= _REPLAY_TOLERANCE + 2 * noise
    return {"passed": passed, "error": round(error, 4), "without graphs": round(noise, 4)}


def _compare(bench: Bench, preset: str, section: str, chosen: Overrides) -> Row:
    def build(device: torch.device, mixed_precision: bool) -> Training:
        changes = {**chosen, f"{section}.batch": _BATCH, "mixed_precision": mixed_precision}
        # Stochastic depth draws from torch's own random state, which differs on a GPU.
        settings = bench.settings(preset, {**changes, "detector.drop_path": 0})
        if section == "detector":
            return detector_training(settings.detector, DistributedContext(device))
        training = generator_training(settings.generator, DistributedContext(device))
        training.ada.p.fill_(settings.generator.augment_cap)
        if bench.is_rehearsal:
            training.bfloat16 = mixed_precision  # This is what a GPU would choose.
        return training

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    expected = _take_step(partial(build, torch.device("cpu"), False))
    row: Row = {"passed": True}
    for name, tolerance in _TOLERANCES.items():
        errors = _errors(_take_step(partial(build, bench.device, name == "bfloat16")), expected)
        row[f"{name} errors"] = {kind: round(error, 4) for kind, error in errors._asdict().items()}
        row["passed"] &= all(map(operator.le, errors, tolerance))
    return row


def _errors(found: _Step, expected: _Step) -> _Errors:
    losses = (found.losses - expected.losses).abs() / expected.losses.abs().clamp(min=1)
    pairs = list(zip(found.gradients, expected.gradients, strict=True))
    gradients = torch.stack([(ours - cpus).norm() / cpus.norm() for ours, cpus in pairs])
    norms = torch.stack([(ours.norm() / cpus.norm() - 1).abs() for ours, cpus in pairs])
    return _Errors(losses.max().item(), gradients.max().item(), norms.max().item())


def _take_step(build: Callable[[], Training]) -> _Step:
    with _SameRandomNumbers():
        training = build()
        optimizers = [part for part in training.state.values() if isinstance(part, Optimizer)]
        parameters = [[p for g in each.param_groups for p in g["params"]] for each in optimizers]
        for group in parameters:
            _replace_zeros(group)
        # In a schedule of one step, a generator has grown to its final size.
        losses = training.step(0, 1)
    return _Step(
        torch.stack([loss.float().cpu() for loss in losses.values()]),
        [
            torch.cat([p.grad.flatten() for p in group if p.grad is not None]).double().cpu()
            for group in parameters
        ],
    )


@torch.no_grad()
def _replace_zeros(parameters: list[Tensor]) -> None:
    """Switch on the branches that start at a weight of zero, such as attention."""
    for parameter in parameters:
        if not parameter.any():
            noise = torch.randn(parameter.shape, generator=torch.Generator())
            parameter.copy_(_ZERO_WEIGHT_STD * noise)
