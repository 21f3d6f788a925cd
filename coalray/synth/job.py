"""The synthetic set, in parts that workers make independently and that survive a restart."""

import itertools
import math
from dataclasses import dataclass

import torch

from coalray.config.settings import SynthSettings
from coalray.data.drawing import labelled, sheet
from coalray.data.images import encode
from coalray.data.manifest import Manifest, damage, store
from coalray.data.shards import ShardManifest, Shards, checksums, write_shards
from coalray.data.storage import Folder
from coalray.gan.stored import load_generator
from coalray.synth.composer import ObjectComposer, SceneComposer

PART_IMAGES = 100
Composer = ObjectComposer | SceneComposer


@dataclass(frozen=True)
class SynthJob:
    folder: Folder
    dataset: Shards
    classes: tuple[str, ...]
    generators: tuple[Folder, ...]
    """All of one kind."""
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
            or damage(self.folder, self.folder / f"parts/{part}")
        ]

    def composer(self, device: torch.device) -> Composer:
        loaded = map(load_generator, self.generators)
        generators = {subject: generator.to(device) for subject, generator in loaded}
        if next(iter(generators)).kind == "scene":
            return SceneComposer(generators, self.seed)
        return ObjectComposer(generators, self.dataset.samples("train"), self.settings, self.seed)

    def make(self, part: int, composer: Composer) -> None:
        """Making a part twice writes the same files twice, so a retry duplicates no row."""
        numbers = range(self.settings.images)[part * PART_IMAGES :][:PART_IMAGES]
        shards = write_shards(self.folder, f"train-{part:05d}", composer.samples(numbers))
        receipt = ShardManifest(files=checksums(shards), classes=list(self.classes), shards=shards)
        receipt.save(self.folder / f"parts/{part}")

    def finish(self) -> None:
        receipts = [ShardManifest.load(self.folder / f"parts/{n}") for n in range(self.parts)]
        shards = [shard for receipt in receipts for shard in receipt.shards]
        manifest = ShardManifest(files=checksums(shards), classes=list(self.classes), shards=shards)
        if first := list(itertools.islice(manifest.samples(self.folder, "train"), 20)):
            cell = 400, 400 * first[0].height // first[0].width
            picture = sheet([labelled(sample, self.classes) for sample in first], 4, cell)
            manifest.files |= store(self.folder, {"samples.jpg": encode(picture)})
        manifest.save(self.folder)
