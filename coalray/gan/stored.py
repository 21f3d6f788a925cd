"""A finished generator's folder: its manifest, and loading its weights."""

from collections.abc import Sequence

import numpy as np
import safetensors.torch
from pydantic import Field

from coalray.config.generator import GeneratorSettings
from coalray.gan.metrics.quality import Quality
from coalray.gan.models.build import build_architecture
from coalray.gan.models.interface import Generator
from coalray.gan.spec import GeneratorSpec
from coalray.store.folder import Folder
from coalray.store.snapshots import Snapshot, restore
from coalray.training.history import Trained
from coalray.training.timm_models import Weights

GENERATOR = "generator.safetensors"
DISCRIMINATORS = "critics.safetensors"
_STORED_ASPECTS = 16


class GeneratorManifest(Trained):
    spec: GeneratorSpec = Field(alias="subject")
    settings: Snapshot
    examples: int
    elongation: int = 1
    """Its images are this many times as wide as a square, and as many times less high."""
    aspects: list[float] = Field(default_factory=list)
    """Typical examples' heights over their widths. The first release stored none."""
    kept_step: int
    """The step of the evaluation that the weights are from."""
    quality: Quality

    def weights(self, folder: Folder, name: str) -> Weights:
        return safetensors.torch.load(self.read(folder, name))

    def incompatibility(self, spec: GeneratorSpec, settings: GeneratorSettings) -> str | None:
        """Say why a generator of this spec and these settings cannot start from the stored one."""
        if self.spec.outlined != spec.outlined:
            return "only one of the two draws masks"
        stored = restore(GeneratorSettings, self.settings)
        for name in ("architecture", *build_architecture(settings).shape_settings):
            found, wanted = getattr(stored, name), getattr(settings, name)
            if found != wanted:
                return f"its {name} is {found}, not {wanted}"
        return None


def typical_aspects(aspects: Sequence[float]) -> list[float]:
    """Choose evenly spaced quantiles of the aspects. Each is the aspect of a real example."""
    middles = (np.arange(_STORED_ASPECTS) + 0.5) / _STORED_ASPECTS
    return np.quantile(aspects, middles, method="inverted_cdf").tolist()


def load_generator(folder: Folder) -> tuple[GeneratorSpec, Generator]:
    manifest = GeneratorManifest.load(folder)
    architecture = build_architecture(restore(GeneratorSettings, manifest.settings))
    spec = manifest.spec
    generator = architecture.generator(spec.channels, manifest.elongation, len(spec.classes))
    generator.load_state_dict(manifest.weights(folder, GENERATOR))
    return spec, generator.eval()
