"""Fingerprints: the names under which a stage's outputs are stored.

A stage's fingerprint covers its inputs, the settings that can change its result, and the version of
its algorithm. Users' finished runs are found by these names, so none may change by accident.
"""

import hashlib
import json
from collections.abc import Collection, Mapping
from typing import Any, Literal

from coalray.config.detector import DetectorSettings
from coalray.config.generator import GeneratorSettings, QualitySettings, SweepSettings
from coalray.config.section import Section
from coalray.config.synth import SynthSettings

Stage = Literal[
    "dataset", "outlines", "pseudo-labels", "generator", "synthetic", "detector", "scores"
]
Algorithms = Mapping[Stage, int]

ALGORITHMS: Algorithms = {
    "dataset": 1,
    "outlines": 1,
    "pseudo-labels": 1,
    "generator": 1,
    "synthetic": 2,
    "detector": 1,
    "scores": 1,
}
"""Raise a stage's number when the same inputs and settings no longer give the same output."""

_FIRST_RELEASE: dict[type[Section], str] = {
    GeneratorSettings: """
        kind min_examples resolution latent mapping_layers max_width final_width dsam attention_size
        dsc start_resolution growth_share style_mixing steps batch lr_mapping lr_synthesis
        lr_discriminator loss penalty_weight penalty_every settle_share average_share feature_critic
        energy_weight augment_cap shared_steps start_from mixed_precision compile""",
    QualitySettings: "extractor side reviews review_samples samples",
    SweepSettings: """
        trials steps dsam_blocks lr_mapping lr_synthesis lr_discriminator penalty_weight""",
    SynthSettings: """
        mix images objects_per_image stacked_share scene_share filter real_objects max_side""",
    DetectorSettings: """
        backbone growth dense_layers head extra_widths fusion_widths mdcs clff afm anchor_scales
        size keep_shape steps batch recipe lr average_share backbone_lr_share jitter mosaic_share
        turn_share balance synthetic_share""",
}
"""The settings that the first release wrote into fingerprints at any value. Never extend this."""


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fingerprint(*inputs: object) -> str:
    """Return a short name for whatever is made from these inputs.

    Only plain JSON values are accepted. Were a dataclass or a pydantic model hashed as it is, a
    renamed or added field would rename every output that users have stored.
    """
    return checksum(json.dumps(inputs, sort_keys=True).encode())[:16]


def stage_fingerprint(algorithm: int, *inputs: object) -> str:
    """Return the name of a stage's output. Version 1 is implied, as in the first release."""
    if algorithm == 1:
        return fingerprint(*inputs)
    return fingerprint(*inputs, {"algorithm": algorithm})


def settings_identity(section: Section, exclude: Collection[str] = ()) -> dict[str, Any]:
    """Return the values by which a section of the settings enters a fingerprint.

    A setting that was added after the first release is left out while it has its default, so its
    default must give the behaviour from before it existed.
    """
    (first_release,) = (
        names.split() for kind, names in _FIRST_RELEASE.items() if isinstance(section, kind)
    )
    fields = type(section).model_fields
    return {
        name: value
        for name, value in section.model_dump(exclude=set(exclude)).items()
        if name in first_release or value != fields[name].default
    }
