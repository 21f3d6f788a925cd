"""The ways to train a detector that a run chooses between."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import get_args

from coalray.config.settings import CompareSettings, Mix
from coalray.report.results import BASELINE


@dataclass(frozen=True)
class Arm:
    name: str
    synth: Mapping[str, object] | None = field(default=None, compare=False)
    """How its synthetic images depart from the settings. None if it has none."""
    detector: Mapping[str, object] = field(default_factory=dict, compare=False)


TRADITIONAL = Arm(BASELINE)
REAL = Arm("real", None, {"jitter": False, "mosaic_share": 0.0, "turn_share": 0.0, "balance": 0.0})


def mixed(mix: Mix) -> Arm:
    return Arm(mix, {"mix": mix})


MAIN = REAL, TRADITIONAL, *map(mixed, get_args(Mix))


def compared(settings: CompareSettings, training_photos: int) -> list[Arm]:
    alone = {"mix": "gan", "real_objects": False, "scene_share": 0.0}
    return [
        *MAIN,
        *[Arm("gan-only", alone, {"synthetic_share": 1.0})] * settings.generated_only,
        *(
            Arm(
                f"gan@{n}",
                {"mix": "gan", "images": n},
                {"synthetic_share": n / (n + training_photos)},
            )
            for n in sorted(set(settings.amounts))
        ),
    ]
