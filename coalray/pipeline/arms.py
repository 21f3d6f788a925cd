"""The arms of an experiment: the ways to train a detector that a run chooses between."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import get_args

from coalray.config.settings import CompareSettings
from coalray.config.synth import Mix
from coalray.report.results import BASELINE, PSEUDO_LABELLED


@dataclass(frozen=True)
class Arm:
    name: str
    synth: Mapping[str, object] | None = field(default=None, compare=False)
    """The `synth` settings that this arm changes, or None if it has no synthetic images."""
    detector: Mapping[str, object] = field(default_factory=dict, compare=False)
    """The `detector` settings that this arm changes."""

    @property
    def uses_generators(self) -> bool:
        return self.synth is not None and self.synth["mix"] != "paste"

    @property
    def uses_pseudo_labels(self) -> bool:
        return self.name.endswith(PSEUDO_LABELLED)


def mixed(mix: Mix) -> Arm:
    """Return the arm that adds this kind of synthetic images to the real photos."""
    return Arm(mix, {"mix": mix})


TRADITIONAL = Arm(BASELINE)
_FLIPS_ONLY = {
    "jitter": False,
    "mosaic_share": 0.0,
    "turn_share": 0.0,
    "balance": 0.0,
    "background_share": None,
    "hard_negatives": False,
}
REAL = Arm("real", None, _FLIPS_ONLY)
MAIN = REAL, TRADITIONAL, *map(mixed, get_args(Mix))
"""The arms of every comparison. Only these can win it."""


def compared(settings: CompareSettings, training_photos: int) -> list[Arm]:
    """Return the main arms, and those that the settings add."""
    arms = list(MAIN)
    if settings.generated_only:
        generated_only = {"mix": "gan", "real_objects": False, "scene_share": 0.0}
        no_real_photos = {"synthetic_share": 1.0, "scarce_objects": None, "hard_negatives": False}
        arms.append(Arm("gan-only", generated_only, no_real_photos))
    for images in sorted(set(settings.amounts)):
        # Generated images take their natural part of each batch, from the first step to the last.
        fraction = images / (images + training_photos)
        detector = {"synthetic_share": fraction, "scarce_objects": None, "real_finish": 0.0}
        arms.append(Arm(f"gan@{images}", {"mix": "gan", "images": images}, detector))
    return arms
