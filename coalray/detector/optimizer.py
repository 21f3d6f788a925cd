"""The detector's optimizer and learning-rate schedule, for each `detector.recipe`."""

import math
from typing import Any

import torch

from coalray.config.detector import DetectorSettings
from coalray.detector.models.protocol import DetectorNetwork, as_module

_WARMUP_FRACTION = 0.05
_CUT_FACTOR = 0.1
"""SGD's rate is multiplied by this at each of `detector.lr_cuts`."""
_FINAL_RATE_FRACTION = 0.02
"""The cosine decay ends at this fraction of the rate."""


def build_optimizer(network: DetectorNetwork, settings: DetectorSettings) -> torch.optim.Optimizer:
    groups = _parameter_groups(network, settings)
    if settings.recipe == "sgd-steps":
        return torch.optim.SGD(groups, settings.lr, momentum=0.9, weight_decay=5e-4, fused=True)
    return torch.optim.AdamW(groups, settings.lr, weight_decay=0.05, fused=True)


def _parameter_groups(network: DetectorNetwork, settings: DetectorSettings) -> list[dict[str, Any]]:
    """Give the backbone its own rate, and spare biases and normalisation layers weight decay."""
    backbone = set(network.backbone.parameters())
    parameters: dict[tuple[bool, bool], list[torch.nn.Parameter]] = {}
    for parameter in as_module(network).parameters():
        if parameter.requires_grad:
            in_backbone = parameter in backbone
            decays = parameter.ndim > 1
            parameters.setdefault((in_backbone, decays), []).append(parameter)

    groups = []
    for (in_backbone, decays), members in parameters.items():
        group: dict[str, Any] = {"params": members, "lr": settings.lr}
        if in_backbone:
            group["lr"] *= settings.backbone_lr_share
        if not decays:
            group["weight_decay"] = 0.0
        groups.append(group)
    return groups


def learning_rate(step: int, steps: float, settings: DetectorSettings) -> float:
    """Follow the paper's step decay, or a linear warm-up and a cosine decay."""
    progress = step / steps
    if settings.recipe == "sgd-steps":
        passed = [cut for cut in settings.lr_cuts if progress >= cut]
        warmup = min(1, (step + 1) / max(1, settings.sgd_warmup_share * steps))
        return settings.lr * warmup * _CUT_FACTOR ** len(passed)
    warmup = min(1, (step + 1) / (_WARMUP_FRACTION * steps))
    middle, amplitude = (1 + _FINAL_RATE_FRACTION) / 2, (1 - _FINAL_RATE_FRACTION) / 2
    decay = middle + amplitude * math.cos(math.pi * progress)
    return settings.lr * warmup * decay
