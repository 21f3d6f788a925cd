"""The stage that outlines boxed training objects, in parts that workers make independently."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from coalray.config.synth import SAM
from coalray.data.drawing import labelled_sheet
from coalray.data.images import decode, encode
from coalray.data.model_outlines import ModelOutline, OutlineManifest
from coalray.data.photo import Photo
from coalray.data.sample import Instance, Sample
from coalray.data.shards import Shards
from coalray.store.folder import Folder
from coalray.store.manifest import Manifest, write_files
from coalray.synth.job import SAMPLES, SAMPLES_SHOWN, unfinished_parts
from coalray.synth.sam import Outliner
from coalray.training.distributed import DistributedContext
from coalray.training.timm_models import load_weights

_LEAST_PER_CLASS = 16
"""Fewer outlines would be of no use to a class, once some have failed their check."""
_LEAST_PART_OBJECTS, _MOST_PARTS = 8, 16
"""There are few parts, because each reads through the shards, and on a GPU loads SAM again."""
_MIN_SIDE = 8
"""A box with a side of fewer pixels holds no outline worth having."""


class BoxedObject(NamedTuple):
    photo_id: str
    position: int
    """Its position among the photo's objects."""


def choose_objects(photos: Sequence[Photo], most: int) -> list[BoxedObject]:
    """Choose up to `most` boxes of the classes that lack outlines, the rarest classes' first.

    Each class gets an equal part of what the rarer ones have left, spread evenly over its photos.
    """
    bare: dict[str, list[BoxedObject]] = defaultdict(list)
    outlined = Counter[str]()
    for photo in photos:
        for position, instance in enumerate(photo.objects):
            if instance.polygons:
                outlined[instance.label] += 1
            elif _is_large_enough(instance):
                bare[instance.label].append(BoxedObject(photo.sample_id, position))
    lacking = sorted((own for label, own in bare.items() if len(own) > outlined[label]), key=len)
    chosen: list[BoxedObject] = []
    for done, own in enumerate(lacking):
        left = most - len(chosen)
        count = min(len(own), left, max(_LEAST_PER_CLASS, left // (len(lacking) - done)))
        chosen += [own[index] for index in np.linspace(0, len(own) - 1, count).astype(int)]
    return sorted(chosen)


def every_object(samples: Iterable[Sample]) -> list[BoxedObject]:
    """List all the boxes that are large enough to be outlined."""
    return [
        BoxedObject(sample.id, position)
        for sample in samples
        for position, instance in enumerate(sample.objects)
        if _is_large_enough(instance)
    ]


def _is_large_enough(instance: Instance) -> bool:
    x0, y0, x1, y1 = instance.box
    return min(x1 - x0, y1 - y0) >= _MIN_SIDE


@dataclass(frozen=True)
class OutlineJob:
    folder: Folder
    dataset: Shards
    classes: tuple[str, ...]
    objects: tuple[BoxedObject, ...]
    weights: Folder | None
    mixed_precision: bool

    @property
    def finished(self) -> bool:
        return self.folder.has(Manifest.FILE)

    @property
    def parts(self) -> int:
        return math.ceil(len(self.objects) / self.part_objects)

    @property
    def part_objects(self) -> int:
        return max(_LEAST_PART_OBJECTS, math.ceil(len(self.objects) / _MOST_PARTS))

    @cached_property
    def manifest(self) -> OutlineManifest:
        """The finished job's result."""
        return OutlineManifest.load(self.folder)

    def missing_parts(self) -> list[int]:
        return unfinished_parts(self.folder, self.parts)

    def outliner(self, device: torch.device) -> Outliner:
        """Load the model. A worker does this once."""
        bfloat16 = self.mixed_precision and DistributedContext(device).has_bfloat16
        return Outliner(load_weights(self.weights) or {}, device, bfloat16)

    def make(self, part: int, outliner: Outliner) -> None:
        first, positions = part * self.part_objects, defaultdict(list)
        for photo_id, position in self.objects[first : first + self.part_objects]:
            positions[photo_id].append(position)
        outlines: dict[str, dict[int, ModelOutline]] = defaultdict(dict)
        for sample in self.dataset.samples("train"):
            if sample.id in positions:
                photo = decode(sample.image)
                for position in positions[sample.id]:
                    instance = sample.objects[position]
                    polygons = outliner.outline(photo, instance.box)
                    outline = ModelOutline(label=instance.label, polygons=polygons)
                    outlines[sample.id][position] = outline
            if len(outlines) == len(positions):
                break
        OutlineManifest(files={}, model=SAM, outlines=outlines).save(self.folder / f"parts/{part}")

    def finish(self) -> None:
        """Join the parts into one manifest, and draw a sheet of some outlined photos."""
        outlines: dict[str, dict[int, ModelOutline]] = defaultdict(dict)
        for part in range(self.parts):
            for photo, own in OutlineManifest.load(self.folder / f"parts/{part}").outlines.items():
                outlines[photo] |= own
        manifest = OutlineManifest(files={}, model=SAM, outlines=outlines)
        if outlines:
            wanted = set(list(outlines)[:: math.ceil(len(outlines) / SAMPLES_SHOWN)])
            shown = [manifest.added_to(s) for s in self.dataset.samples("train") if s.id in wanted]
            picture = labelled_sheet(shown, self.classes)
            manifest.files = write_files(self.folder, {SAMPLES: encode(picture)})
        manifest.save(self.folder)
        (self.folder / "parts").clear()
