"""What the training photos say about the belt: how it looks, and where objects lie on it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from coalray.data.images import decode, encode
from coalray.data.sample import Box, Sample, area, intersection
from coalray.gan.crops import Pose, pose_of
from coalray.gan.subjects import Subject
from coalray.synth.compositing import extent

_MAX_BACKGROUNDS = 1000
_TRIES = 30
_MOST_OVERLAP = 0.1
_LEAST_INSIDE = 0.8


class Belt:
    def __init__(
        self, photos: Iterable[Sample], subjects: Sequence[Subject], max_side: int, seed: int
    ) -> None:
        random = np.random.default_rng(seed)
        self._backgrounds: list[Sample] = []
        self._poses: dict[Subject, list[Pose]] = {subject: [] for subject in subjects}
        for seen, photo in enumerate(photos):
            unit = math.sqrt(photo.width * photo.height)
            for subject, poses in self._poses.items():
                for item in subject.objects_in(photo):
                    x, y, length, breadth, angle = pose_of(item, subject.outlined)
                    place = x / photo.width, y / photo.height
                    poses.append(Pose(*place, length / unit, breadth / unit, angle))
            # A reservoir, so that memory does not grow with the dataset.
            slot = seen if seen < _MAX_BACKGROUNDS else int(random.integers(seen + 1))
            if slot < _MAX_BACKGROUNDS:
                self._backgrounds[slot : slot + 1] = [_within(photo, max_side)]
        self._places = [pose[:2] for poses in self._poses.values() for pose in poses]
        room = np.array([1 / (1 + len(photo.instances)) for photo in self._backgrounds])
        self._chances = room / room.sum()

    def background(self, random: Generator) -> Sample:
        """Emptier photos come more often."""
        return self._backgrounds[random.choice(len(self._backgrounds), p=self._chances)]

    def objects_per_background(self) -> Counter[str]:
        """By class, how many real objects a background brings along, on average."""
        expected: Counter[str] = Counter()
        for photo, chance in zip(self._backgrounds, self._chances, strict=True):
            for item in photo.objects:
                expected[item.label] += chance
        return expected

    def free_pose(
        self, subject: Subject, size: tuple[int, int], taken: Sequence[Box], random: Generator
    ) -> Pose | None:
        """About a real object's size and angle, about where one has lain, and on no other."""
        poses, unit = self._poses[subject], math.sqrt(size[0] * size[1])
        for _ in range(_TRIES):
            like = poses[random.integers(len(poses))]
            place = self._places[random.integers(len(self._places))]
            x, y = ((random.normal(place, 0.03)) * size).tolist()
            scale = unit * random.uniform(0.85, 1.15)
            # A box says nothing of how its object lies, so it cannot be turned.
            turn = random.normal(0, 0.3) if subject.outlined else 0
            angle = random.choice([-1, 1]) * like.angle + random.choice([0, math.pi]) + turn
            pose = Pose(x, y, like.length * scale, like.breadth * scale, float(angle))
            if pose.breadth >= 2 and _fits(extent(pose), size, taken):
                return pose
        return None


def _fits(box: Box, size: tuple[int, int], taken: Sequence[Box]) -> bool:
    return area(intersection(box, (0, 0, *size))) >= _LEAST_INSIDE * area(box) and all(
        area(intersection(box, other)) <= _MOST_OVERLAP * min(area(box), area(other))
        for other in taken
    )


def _within(photo: Sample, max_side: int) -> Sample:
    if (scale := max_side / max(photo.width, photo.height)) >= 1:
        return photo
    width, height = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
    instances = tuple(i.scaled(width / photo.width, height / photo.height) for i in photo.instances)
    image = encode(decode(photo.image).resize((width, height)))
    return replace(photo, image=image, width=width, height=height, instances=instances)
