"""One step of TMRC-SSD's training."""

import math
from typing import Any

import torch
from torch import Tensor

from coalray.config.settings import DetectorSettings
from coalray.detector.batches import PhotoBank, augment, collate
from coalray.detector.loss import multibox_loss
from coalray.detector.network import TMRCSSD
from coalray.training.average import WeightAverage
from coalray.training.checkpoints import Parts
from coalray.training.loop import Training
from coalray.training.replica import Replica

_MAX_GRADIENT_NORM = 10.0


class DetectorTraining(Training):
    def __init__(
        self,
        settings: DetectorSettings,
        network: TMRCSSD,
        real: PhotoBank,
        synthetic: PhotoBank | None,
        seed: int,
        replica: Replica,
    ) -> None:
        self.settings, self.seed, self.replica = settings, seed, replica
        self.steps = settings.steps
        self.real, self.synthetic = real, synthetic
        self.network = network.to(replica.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average = WeightAverage(network, settings.average_share)
        self.optimizer = _optimizer(network, settings)

    @property
    def model(self) -> TMRCSSD:
        return self.average.model

    @property
    def parts(self) -> Parts:
        return {"network": self.network, "average": self.model, "optimizer": self.optimizer}

    def step(self, step: int) -> dict[str, Tensor]:
        random, device = self.replica.random(self.seed, step), self.replica.device
        images, targets = augment(*collate(self._draw(random), device), random)
        with torch.autocast(device.type, torch.bfloat16, enabled=self.replica.has_bfloat16):
            offsets, logits = self.network(images)
        confidence, localisation = multibox_loss(offsets, logits, self.network.anchors, targets)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(step, self.settings)
        self.replica.descend(confidence + localisation, self.optimizer, _MAX_GRADIENT_NORM)
        self.average.update(step)
        return {"confidence": confidence.detach(), "localisation": localisation.detach()}

    def _draw(self, random: torch.Generator) -> list[tuple[Tensor, Tensor]]:
        def pick(bank: PhotoBank, count: int) -> list[tuple[Tensor, Tensor]]:
            indices = torch.randint(len(bank), (count,), generator=random, device=random.device)
            return bank.take(indices.tolist())

        batch = self.replica.share(self.settings.batch)
        if self.synthetic is None:
            return pick(self.real, batch)
        made = math.ceil(self.settings.synthetic_share * batch)
        return pick(self.real, batch - made) + pick(self.synthetic, made)


def learning_rate(step: int, settings: DetectorSettings) -> float:
    done = step / settings.steps
    if settings.recipe == "sgd-steps":
        return settings.lr * 0.1 ** ((done >= 0.5) + (done >= 0.75))
    warmed = min(1, (step + 1) / (0.05 * settings.steps))
    return settings.lr * warmed * (0.51 + 0.49 * math.cos(math.pi * done))


def _optimizer(network: TMRCSSD, settings: DetectorSettings) -> torch.optim.Optimizer:
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [p for p in trained if p.ndim > 1]},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.recipe == "sgd-steps":
        return torch.optim.SGD(groups, settings.lr, momentum=0.9, weight_decay=5e-4, fused=True)
    return torch.optim.AdamW(groups, settings.lr, weight_decay=0.05, fused=True)
