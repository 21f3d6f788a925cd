"""The synthetic set, in parts that workers make independently and that survive a restart."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch

from coalray.config.synth import SynthSettings
from coalray.data.drawing import labelled_sheet
from coalray.data.images import encode
from coalray.data.shards import ShardManifest, Shards, checksums, write_shards
from coalray.gan.models.interface import Generator
from coalray.gan.spec import GeneratorSpec
from coalray.gan.stored import load_generator
from coalray.inference.detector import Detector
from coalray.store.folder import Folder
from coalray.store.manifest import Manifest, find_damage, write_files
from coalray.synth.mix import Mixer
from coalray.synth.object_sources import Drawer
from coalray.synth.placement import PlacementPrior

PART_IMAGES = 100
SAMPLES = "samples.jpg"
SAMPLES_SHOWN = 12
_LEAST_USABLE_FRACTION = 0.1
"""A set with less than this fraction of its requested images would fill batches with repeats."""


def unfinished_parts(folder: Folder, parts: int) -> list[int]:
    """List the parts of a stage's output that are missing or damaged."""
    done = set((folder / "parts").files())
    return [
        part
        for part in range(parts)
        if f"{part}/{Manifest.FILE}" not in done or find_damage(folder, folder / f"parts/{part}")
    ]


@dataclass(frozen=True)
class SynthJob:
    folder: Folder
    dataset: Shards
    classes: tuple[str, ...]
    generators: tuple[Folder, ...]
    boxed: bool
    """Whether the dataset has boxes. Without them, only whole scenes can be made."""
    labeller: Folder | None
    """The model that gives scenes their pseudo-labels."""
    settings: SynthSettings
    seed: int

    @property
    def finished(self) -> bool:
        return self.folder.has(Manifest.FILE)

    @property
    def images(self) -> int:
        """How many images the finished set holds."""
        return ShardManifest.load(self.folder).rows("train")

    @property
    def usable(self) -> bool:
        return self.images >= _LEAST_USABLE_FRACTION * self.settings.images

    @property
    def parts(self) -> int:
        return math.ceil(self.settings.images / PART_IMAGES)

    def missing_parts(self) -> list[int]:
        return unfinished_parts(self.folder, self.parts)

    def load_generators(self, device: torch.device) -> dict[GeneratorSpec, Generator]:
        generators = {}
        for folder in self.generators:
            spec, generator = load_generator(folder)
            generators[spec] = generator.to(device)
        return generators

    def mixer(self, device: torch.device) -> Mixer:
        """Load all that making parts needs. A worker does this once."""
        return self.mixer_with(self.load_generators(device))

    def mixer_with(self, drawers: Mapping[GeneratorSpec, Drawer]) -> Mixer:
        """Load the same, but take the generated images from elsewhere."""
        prior = None
        if self.boxed:
            prior = PlacementPrior(self.dataset.samples("train"), self.settings.max_side, self.seed)
        labeller = Detector.load(self.labeller, threads=1) if self.labeller else None
        return Mixer(drawers, prior, labeller, self.settings, self.seed)

    def make(self, part: int, mixer: Mixer) -> None:
        """Write a part's shards. A retry writes the same files again, and so duplicates no row."""
        first = part * PART_IMAGES
        numbers = range(first, min(first + PART_IMAGES, self.settings.images))
        samples = mixer.samples(numbers)
        if self.dataset.outlines or self.dataset.pseudo_labelled:
            samples = (replace(sample, model_labelled=True) for sample in samples)
        shards = write_shards(self.folder, f"train-{part:05d}", samples)
        manifest = ShardManifest(files=checksums(shards), classes=list(self.classes), shards=shards)
        manifest.save(self.folder / f"parts/{part}")

    def finish(self) -> None:
        """Join the parts' manifests into one, and draw a sheet of the first images."""
        parts = [ShardManifest.load(self.folder / f"parts/{n}") for n in range(self.parts)]
        shards = [shard for part in parts for shard in part.shards]
        manifest = ShardManifest(files=checksums(shards), classes=list(self.classes), shards=shards)
        shown = list(itertools.islice(manifest.samples(self.folder, "train"), SAMPLES_SHOWN))
        if shown:
            picture = labelled_sheet(shown, self.classes)
            manifest.files |= write_files(self.folder, {SAMPLES: encode(picture)})
        manifest.save(self.folder)
