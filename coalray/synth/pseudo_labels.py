"""The stage that pseudo-labels unlabelled frames, for self-training (Sohn et al., 2020, STAC).

A teacher detects in each frame and in its mirror image. What it is sure of in both becomes a label,
and what it only suspects becomes an ignored region. A frame without a label is not used, since it
may hold an object that the teacher has missed.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps
from pydantic import BaseModel

from coalray.data.boxes import Box, area, intersection, iou
from coalray.data.detections import Detection
from coalray.data.drawing import labelled_sheet
from coalray.data.images import decode, encode
from coalray.data.index import DatasetIndex
from coalray.data.photo import Photo
from coalray.data.sample import PSEUDO_LABELLED, Instance, Sample
from coalray.data.shards import ShardManifest, checksums, write_shards
from coalray.inference.detector import Detector
from coalray.store.folder import Folder
from coalray.store.manifest import Manifest, write_files
from coalray.synth.job import SAMPLES, SAMPLES_SHOWN, unfinished_parts
from coalray.synth.outlines import BoxedObject

PART_FRAMES = 100
_MOST_EXAMPLES = 24
"""The most objects of a rare class that join the cut-outs and the generators' examples."""
_SUSPECTED_FRACTION = 0.5
"""From this fraction of its class's threshold, a detection may be an object."""
_SAME_OBJECT_IOU = 0.5
_PART_OVERLAP = 0.5
"""A box with this fraction of its area inside a surer label is taken for a part of that object."""


class ScoredInstance(NamedTuple):
    """A label or an ignored region, with the teacher's confidence in it."""

    instance: Instance
    confidence: float


class PseudoLabel(BaseModel):
    where: BoxedObject
    label: str
    confidence: float


class PseudoLabelManifest(ShardManifest):
    labels: list[PseudoLabel]


def pseudo_labels(teacher: Detector, picture: Image.Image) -> list[ScoredInstance]:
    """List a picture's labels, the surest first, and then its ignored regions."""
    thresholds = teacher.card.thresholds
    least = _SUSPECTED_FRACTION * min(thresholds.values())
    direct = teacher.detect(picture, least).predictions
    mirrored = [
        found.model_copy(update={"x": picture.width - found.x})
        for found in teacher.detect(ImageOps.mirror(picture), least).predictions
    ]
    labels: list[ScoredInstance] = []
    for agreed in sorted(_agreed(direct, mirrored), key=lambda each: -each.confidence):
        is_sure = agreed.confidence >= thresholds[agreed.instance.label]
        if is_sure and not _lies_within(agreed.instance.box, labels):
            labels.append(agreed)
    unsure = [
        ScoredInstance(Instance(found.label, found.box, ignored=True), found.confidence)
        for found in (*direct, *mirrored)
        if found.confidence >= _SUSPECTED_FRACTION * thresholds[found.label]
        and all(iou(found.box, label.instance.box) < _SAME_OBJECT_IOU for label in labels)
    ]
    return labels + unsure


def _agreed(direct: Sequence[Detection], mirrored: Sequence[Detection]) -> Iterator[ScoredInstance]:
    """Yield the mean of each detection and the surest one like it in the other view."""
    for found in direct:
        for twin in mirrored:
            if twin.label == found.label and iou(twin.box, found.box) >= _SAME_OBJECT_IOU:
                x0, y0, x1, y1 = np.mean([found.box, twin.box], axis=0).tolist()
                confidence = (found.confidence + twin.confidence) / 2
                yield ScoredInstance(Instance(found.label, (x0, y0, x1, y1)), confidence)
                break


def _lies_within(box: Box, labels: Sequence[ScoredInstance]) -> bool:
    overlaps = (area(intersection(box, label.instance.box)) for label in labels)
    return any(overlap >= _PART_OVERLAP * area(box) for overlap in overlaps)


def _sample_id(frame: Photo) -> str:
    return PSEUDO_LABELLED + frame.path


@dataclass(frozen=True)
class PseudoLabelJob:
    folder: Folder
    frames: DatasetIndex
    teacher: Folder
    """The folder of the model that labels them."""
    classes: tuple[str, ...]
    rare_classes: tuple[str, ...]

    @property
    def finished(self) -> bool:
        return self.folder.has(Manifest.FILE)

    @property
    def parts(self) -> int:
        return math.ceil(len(self.frames.photos) / PART_FRAMES)

    @property
    def examples(self) -> Folder:
        """Shards in which only the surest objects of the rare classes are labelled."""
        return self.folder / "examples"

    def labelled_frames(self) -> list[Photo]:
        """List the frames in which the finished job has found an object."""
        ids = {label.where.photo_id for label in PseudoLabelManifest.load(self.folder).labels}
        return [frame for frame in self.frames.photos if _sample_id(frame) in ids]

    def missing_parts(self) -> list[int]:
        return unfinished_parts(self.folder, self.parts)

    def make(self, part: int) -> None:
        teacher, first = Detector.load(self.teacher, threads=1), part * PART_FRAMES
        labels: list[PseudoLabel] = []

        def samples() -> Iterator[Sample]:
            photos = self.frames.photos[first : first + PART_FRAMES]
            for photo, frame in zip(photos, self.frames.samples(photos), strict=True):
                scored = pseudo_labels(teacher, decode(frame.image))
                instances = tuple(each.instance for each in scored)
                sample = replace(frame, id=_sample_id(photo), instances=instances)
                for position, item in enumerate(sample.objects):
                    where = BoxedObject(sample.id, position)
                    confidence = scored[position].confidence
                    labels.append(PseudoLabel(where=where, label=item.label, confidence=confidence))
                if sample.objects:
                    yield sample

        shards = write_shards(self.folder, f"train-{part:05d}", samples())
        PseudoLabelManifest(
            files=checksums(shards), classes=list(self.classes), shards=shards, labels=labels
        ).save(self.folder / f"parts/{part}")

    def finish(self) -> None:
        """Join the parts' manifests into one, choose the examples, and draw some frames."""
        parts = [PseudoLabelManifest.load(self.folder / f"parts/{n}") for n in range(self.parts)]
        shards = [shard for part in parts for shard in part.shards]
        manifest = PseudoLabelManifest(
            files=checksums(shards),
            classes=list(self.classes),
            shards=shards,
            labels=[label for part in parts for label in part.labels],
        )
        manifest.files |= self._write_examples(manifest)
        rows = manifest.rows("train")
        if rows:
            stride = math.ceil(rows / SAMPLES_SHOWN)
            shown = itertools.islice(manifest.samples(self.folder, "train"), 0, None, stride)
            picture = labelled_sheet(shown, self.classes)
            manifest.files |= write_files(self.folder, {SAMPLES: encode(picture)})
        manifest.save(self.folder)

    def summary(self) -> str:
        """Say what the finished job has found."""
        manifest, frames = PseudoLabelManifest.load(self.folder), len(self.frames.photos)
        if not manifest.labels:
            return f"The detector was sure of no object in the {frames} unlabelled frames."
        counts = Counter(each.label for each in manifest.labels)
        found = ", ".join(f"{name} {count}" for name, count in sorted(counts.items()))
        return (
            f"The detector labelled {manifest.rows('train')} of the {frames} unlabelled frames: "
            f"{found}. These are model-labelled, and are used only for training. "
            f"See {self.folder}/{SAMPLES}."
        )

    def _write_examples(self, manifest: PseudoLabelManifest) -> dict[str, str]:
        """Take each rare class's examples from the more confident half of its labels."""
        chosen: set[BoxedObject] = set()
        for name in self.rare_classes:
            own = [each for each in manifest.labels if each.label == name]
            own.sort(key=lambda each: -each.confidence)
            chosen.update(each.where for each in own[: min(_MOST_EXAMPLES, len(own) // 2)])

        def with_chosen_objects(sample: Sample) -> Sample:
            instances = [
                replace(item, ignored=(sample.id, position) not in chosen)
                for position, item in enumerate(sample.instances)
            ]
            return replace(sample, instances=tuple(instances))

        samples = map(with_chosen_objects, manifest.samples(self.folder, "train"))
        self.examples.clear()
        shards = write_shards(self.examples, "train", (one for one in samples if one.objects))
        files = checksums(shards)
        ShardManifest(files=files, classes=list(self.classes), shards=shards).save(self.examples)
        return {f"examples/{name}": checksum for name, checksum in files.items()}
