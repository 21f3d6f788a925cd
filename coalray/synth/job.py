"""The synthetic set, in parts that workers make independently and that survive a restart."""

import itertools
import math
from dataclasses import dataclass

import torch

from coalray.config.settings import SynthSettings
from coalray.data.drawing import labelled_sheet
from coalray.data.images import encode
from coalray.data.shards import ShardManifest, Shards, checksums, write_shards
from coalray.gan.stored import load_generator
from coalray.inference.detector import Detector
from coalray.store.folder import Folder
from coalray.store.manifest import Manifest, find_damage, write_files
from coalray.synth.mix import Mixer
from coalray.synth.placement import PlacementPrior

PART_IMAGES = 100
SAMPLES = "samples.jpg"


@dataclass(frozen=True)
class SynthJob:
    folder: Folder
    dataset: Shards
    classes: tuple[str, ...]
    generators: tuple[Folder, ...]
    boxed: bool
    labeller: Folder | None
    """The model that labels scenes."""
    settings: SynthSettings
    seed: int

    @property
    def finished(self) -> bool:
        return self.folder.has(Manifest.FILE)

    @property
    def parts(self) -> int:
        return math.ceil(self.settings.images / PART_IMAGES)

    def missing_parts(self) -> list[int]:
        """Or damaged."""
        done = set((self.folder / "parts").files())
        return [
            part
            for part in range(self.parts)
            if f"{part}/{Manifest.FILE}" not in done
            or find_damage(self.folder, self.folder / f"parts/{part}")
        ]

    def mixer(self, device: torch.device) -> Mixer:
        loaded, settings = map(load_generator, self.generators), self.settings
        return Mixer(
            {spec: generator.to(device) for spec, generator in loaded},
            PlacementPrior(self.dataset.samples("train"), settings.max_side, self.seed)
            if self.boxed
            else None,
            Detector.load(self.labeller, threads=1) if self.labeller else None,
            settings,
            self.seed,
        )

    def make(self, part: int, mixer: Mixer) -> None:
        """Making a part twice writes the same files twice, so a retry duplicates no row."""
        numbers = range(self.settings.images)[part * PART_IMAGES :][:PART_IMAGES]
        shards = write_shards(self.folder, f"train-{part:05d}", mixer.samples(numbers))
        receipt = ShardManifest(files=checksums(shards), classes=list(self.classes), shards=shards)
        receipt.save(self.folder / f"parts/{part}")

    def finish(self) -> None:
        receipts = [ShardManifest.load(self.folder / f"parts/{n}") for n in range(self.parts)]
        shards = [shard for receipt in receipts for shard in receipt.shards]
        manifest = ShardManifest(files=checksums(shards), classes=list(self.classes), shards=shards)
        if first := list(itertools.islice(manifest.samples(self.folder, "train"), 12)):
            picture = labelled_sheet(first, self.classes)
            manifest.files |= write_files(self.folder, {SAMPLES: encode(picture)})
        manifest.save(self.folder)
