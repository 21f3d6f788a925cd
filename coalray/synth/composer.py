"""Synthetic images by number: image `n` of a seed is the same on any worker, in any order."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from coalray.config.settings import SynthSettings
from coalray.data.images import decode, encode
from coalray.data.sample import Sample
from coalray.gan.generator import Generator
from coalray.gan.sheets import as_picture
from coalray.gan.subjects import Subject
from coalray.synth.belt import Belt
from coalray.synth.compositing import paste

_BACKGROUND_TRIES = 20
_LEAST_SHARE = 0.25
"""Of an even share: what the commonest class still gets."""


class ObjectComposer:
    """Generated objects on real training photos, whose own objects keep their labels."""

    def __init__(
        self,
        generators: Mapping[Subject, Generator],
        training_photos: Iterable[Sample],
        settings: SynthSettings,
        seed: int,
    ) -> None:
        self._generators, self._subjects = generators, list(generators)
        self._settings, self._seed = settings, seed
        self._belt = Belt(training_photos, self._subjects, settings.max_side, seed)
        present = self._belt.objects_per_background()
        self._shares = balancing_shares(
            np.array([present[subject.label or ""] for subject in self._subjects], dtype=float),
            (1 + settings.objects_per_image) / 2,
        )

    def samples(self, numbers: Iterable[int]) -> Iterator[Sample]:
        """A number gives nothing if no photo has room for another object."""
        for number in numbers:
            random = np.random.default_rng([self._seed, number])
            count = random.integers(self._settings.objects_per_image) + 1
            wanted = random.choice(len(self._subjects), count, p=self._shares)
            for _ in range(_BACKGROUND_TRIES):
                if sample := self._compose([self._subjects[index] for index in wanted], random):
                    yield replace(sample, id=f"gan-object/{number:07d}")
                    break

    def _compose(self, subjects: list[Subject], random: np.random.Generator) -> Sample | None:
        background = self._belt.background(random)
        photo, instances = decode(background.image), list(background.instances)
        for subject in subjects:
            taken = [item.box for item in instances]
            if pose := self._belt.free_pose(subject, photo.size, taken, random):
                crop = as_picture(self._generators[subject].draw(1, int(random.integers(2**62)))[0])
                crop = ImageOps.mirror(crop) if random.random() < 0.5 else crop
                if pasted := paste(photo, crop, pose, subject.label or ""):
                    instances.append(pasted)
        if len(instances) == len(background.instances):
            return None
        return replace(
            background, image=encode(photo), instances=tuple(instances), source="gan-object"
        )


def balancing_shares(present: NDArray[np.float64], added: float) -> NDArray[np.float64]:
    """How to share `added` objects per image so that, with those `present`, classes come level."""
    least = _LEAST_SHARE * added / len(present)
    low, high = 0.0, present.max() + added
    for _ in range(40):
        level = (low + high) / 2
        amounts = (level - present).clip(min=least)
        low, high = (low, level) if amounts.sum() > added else (level, high)
    return amounts / amounts.sum()


class SceneComposer:
    """Whole generated photos, each class in turn, for a dataset of class folders."""

    def __init__(self, generators: Mapping[Subject, Generator], seed: int) -> None:
        self._generators, self._seed = list(generators.items()), seed

    def samples(self, numbers: Iterable[int]) -> Iterator[Sample]:
        for number in numbers:
            subject, generator = self._generators[number % len(self._generators)]
            seed = int(np.random.default_rng([self._seed, number]).integers(2**62))
            scene = as_picture(generator.draw(1, seed)[0])
            yield Sample(
                id=f"gan-scene/{number:07d}",
                image=encode(scene),
                width=scene.width,
                height=scene.height,
                split="train",
                source="gan-scene",
                category=subject.label,
            )
