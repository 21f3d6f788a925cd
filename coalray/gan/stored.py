"""A finished generator's folder."""

import safetensors.torch
from pydantic import Field

from coalray.config.settings import GeneratorSettings
from coalray.gan.metrics.quality import Quality
from coalray.gan.models.stylegan_dsad.generator import Generator
from coalray.gan.spec import GeneratorSpec
from coalray.store.folder import Folder
from coalray.store.snapshots import Snapshot, restore
from coalray.training.history import Trained
from coalray.training.pretrained import Weights

GENERATOR, CRITICS = "generator.safetensors", "critics.safetensors"
_SHAPE = {"resolution", "latent", "mapping_layers", "max_width", "final_width"}


class GeneratorManifest(Trained):
    spec: GeneratorSpec = Field(alias="subject")
    settings: Snapshot
    examples: int
    kept_step: int
    """The step of the review that the weights are from."""
    quality: Quality

    def weights(self, folder: Folder, name: str) -> Weights:
        return safetensors.torch.load(self.read(folder, name))

    def misfit(self, spec: GeneratorSpec, settings: GeneratorSettings) -> str | None:
        """Why such a generator cannot start from this one."""
        if self.spec.outlined != spec.outlined:
            return "only one of the two draws masks"
        for name in sorted(_SHAPE):
            if (theirs := self.settings[name]) != (ours := getattr(settings, name)):
                return f"its {name} is {theirs}, not {ours}"
        return None


def load_generator(folder: Folder) -> tuple[GeneratorSpec, Generator]:
    manifest = GeneratorManifest.load(folder)
    generator = Generator(
        restore(GeneratorSettings, manifest.settings), 4 if manifest.spec.outlined else 3
    )
    generator.load_state_dict(manifest.weights(folder, GENERATOR))
    return manifest.spec, generator.eval()
