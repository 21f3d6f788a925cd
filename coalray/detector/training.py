"""One step of TMRC-SSD's training."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from coalray.config.settings import DetectorSettings
from coalray.detector.augment import batch, mosaic_grid
from coalray.detector.image_cache import ImageCache, Pick
from coalray.detector.models.tmrc_ssd.network import TMRCSSD
from coalray.detector.targets import Targets
from coalray.training.checkpoints import TrainingState
from coalray.training.distributed import DistributedContext
from coalray.training.ema import EMA
from coalray.training.loop import Training

_MAX_GRADIENT_NORM = 10.0
_PLAIN_ENDING = 0.15
"""The last share of the steps, which has half the mosaics: a camera never sends one."""


class DetectorTraining(Training):
    def __init__(
        self,
        settings: DetectorSettings,
        network: TMRCSSD,
        real: ImageCache,
        synthetic: ImageCache | None,
        seed: int,
        distributed: DistributedContext,
    ) -> None:
        self.settings, self.seed, self.distributed = settings, seed, distributed
        self.steps = settings.steps
        self.real, self.synthetic = real, synthetic
        self.network = network.to(distributed.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.ema = EMA(network, settings.average_share)
        self.optimizer = _optimizer(network, settings)
        self._rate_shares = [group["lr"] / settings.lr for group in self.optimizer.param_groups]

    @property
    def model(self) -> TMRCSSD:
        return self.ema.model

    @property
    def state(self) -> TrainingState:
        return {"network": self.network, "average": self.model, "optimizer": self.optimizer}

    def step(self, step: int) -> dict[str, Tensor]:
        images, targets = self.batch(step)
        with torch.autocast(
            images.device.type, torch.bfloat16, enabled=self.distributed.has_bfloat16
        ):
            where, what = self.network(images)
        confidence, localisation = self.network.heads.loss(where, what, targets)
        for group, share in zip(self.optimizer.param_groups, self._rate_shares, strict=True):
            group["lr"] = share * learning_rate(step, self.settings)
        self.distributed.optimizer_step(
            confidence + localisation, self.optimizer, _MAX_GRADIENT_NORM
        )
        self.ema.update(step)
        return {"confidence": confidence.detach(), "localisation": localisation.detach()}

    def batch(self, step: int) -> tuple[Tensor, Targets]:
        settings, count = self.settings, self.distributed.local_batch_size(self.settings.batch)
        random = np.random.default_rng([self.seed, step, self.distributed.rank])

        def draw(photos: int) -> list[Pick]:
            if self.synthetic is None:
                return self.real.draw(photos, random)
            made = random.binomial(photos, settings.synthetic_share)
            picks = self.real.draw(photos - made, random) + self.synthetic.draw(made, random)
            return [picks[index] for index in random.permutation(photos)]

        ending = step >= (1 - _PLAIN_ENDING) * self.steps
        mosaics = round(count * settings.mosaic_share / (2 if ending else 1))
        size, grid = self.network.size, mosaic_grid(self.network.size, self.real.object_size)
        return batch(
            draw, count - mosaics, mosaics, size, grid, settings.turn_share, settings.jitter, random
        )


def learning_rate(step: int, settings: DetectorSettings) -> float:
    done = step / settings.steps
    if settings.recipe == "sgd-steps":
        return settings.lr * 0.1 ** ((done >= 0.5) + (done >= 0.75))
    warmed = min(1, (step + 1) / (0.05 * settings.steps))
    return settings.lr * warmed * (0.51 + 0.49 * math.cos(math.pi * done))


def _optimizer(network: TMRCSSD, settings: DetectorSettings) -> torch.optim.Optimizer:
    groups: dict[tuple[bool, bool], dict[str, Any]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            backbone, decays = name.startswith("backbone."), parameter.ndim > 1
            rate = settings.lr * (settings.backbone_lr_share if backbone else 1)
            new = {"params": [], "lr": rate} | ({} if decays else {"weight_decay": 0.0})
            groups.setdefault((backbone, decays), new)["params"].append(parameter)
    trained = list(groups.values())
    if settings.recipe == "sgd-steps":
        return torch.optim.SGD(trained, settings.lr, momentum=0.9, weight_decay=5e-4, fused=True)
    return torch.optim.AdamW(trained, settings.lr, weight_decay=0.05, fused=True)
