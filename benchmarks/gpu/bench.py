"""The device under test, and the settings that are tried on it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch

from coalray.config.overrides import Overrides, resolve
from coalray.config.settings import Settings

Row = dict[str, Any]
"""Figures by name, with `passed` among them."""
Measurement = Callable[[], Row]

_TINY = {
    "generator.resolution": 16,
    "generator.start_resolution": 8,
    "generator.dsam": [8, 16],
    "generator.attention_size": 8,
    "generator.latent": 16,
    "generator.max_width": 16,
    "generator.batch": 4,
    "detector.growth": 4,
    "detector.dense_layers": [1, 1, 1, 1],
    "detector.width_multiplier": 0.05,
    "detector.batch": 4,
}
_TINY_BY_HEAD: dict[str, Overrides] = {
    "anchors": {
        "detector.extra_widths": [16] * 5,
        "detector.fusion_widths": [16] * 4,
        "detector.backbone": "m-densenet",
        "detector.size": 300,
    },
    "points": {"detector.size": 96},
}


def without_graphs() -> AbstractContextManager[object]:
    """Have the trainings that are built in the block take plain steps."""
    return mock.patch("coalray.training.cuda_graphs.can_replay", return_value=False)


@dataclass(frozen=True)
class Bench:
    device: torch.device

    @property
    def is_rehearsal(self) -> bool:
        return self.device.type == "cpu"

    def settings(self, preset: str, changes: Overrides) -> Settings:
        if not self.is_rehearsal:
            return resolve(preset, changes)
        by_head = _TINY_BY_HEAD[resolve(preset).detector.head]
        return resolve(preset, {**_TINY, **by_head, **changes})
