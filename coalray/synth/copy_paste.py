"""Objects on real training photos, whose own objects keep their labels."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from coalray.config.settings import SynthSettings
from coalray.data.images import decode, encode
from coalray.data.sample import Instance, Sample, Source
from coalray.gan.crops import Pose
from coalray.synth.canvas import Canvas
from coalray.synth.object_sources import CutOuts
from coalray.synth.placement import PlacementPrior

_BACKGROUND_TRIES, _SAMPLE_TRIES, _PLACE_TRIES = 10, 3, 10
_LEAST_SHARE = 0.25
"""Of an even share: what the commonest class still gets."""


class ObjectComposer:
    def __init__(
        self,
        belt: PlacementPrior,
        stocks: Sequence[CutOuts],
        source: Source,
        settings: SynthSettings,
    ) -> None:
        self._belt, self._stocks, self._source, self._settings = belt, stocks, source, settings
        present = belt.objects_per_background()
        self._shares = balancing_shares(
            np.array([present[stock.spec.label or ""] for stock in stocks], dtype=float),
            (1 + settings.objects_per_image) / 2,
        )

    def __call__(self, random: Generator) -> Sample | None:
        """None if no photo had room, or every sample was bad."""
        count = random.integers(self._settings.objects_per_image) + 1
        for _ in range(_BACKGROUND_TRIES):
            background = self._belt.background(random)
            real = background.instances
            if not self._settings.real_objects:
                real = tuple(replace(item, ignored=True) for item in real)
            canvas = Canvas(decode(background.image), real)
            for index in random.choice(len(self._stocks), count, p=self._shares):
                self._add(canvas, self._stocks[index], random)
            if len(canvas.instances) > len(real):
                image, instances = encode(canvas.photo), tuple(canvas.instances)
                return replace(background, image=image, instances=instances, source=self._source)
        return None

    def _add(self, canvas: Canvas, stock: CutOuts, random: Generator) -> None:
        size, outlined = canvas.photo.size, stock.spec.outlined
        if not (
            taken := next(
                filter(None, (stock.take(size, random) for _ in range(_SAMPLE_TRIES))), None
            )
        ):
            return
        piece, lying = taken
        others = [item for item in canvas.instances if item.polygons and outlined]
        stacks = others and random.random() < self._settings.stacked_share
        for _ in range(_PLACE_TRIES):
            if stacks:
                pose = _against(others[random.integers(len(others))], lying, random)
            else:
                pose = self._belt.where_one_lay(lying, size, outlined, random)
            if self._belt.holds(pose, size) and canvas.add(piece, pose, random):
                return


def _against(other: Instance, pose: Pose, random: Generator) -> Pose:
    """At any angle, with a point near its own rim on the other's outline."""
    points = np.concatenate([np.reshape(polygon, (-1, 2)) for polygon in other.polygons]) @ [1, 1j]
    first = random.integers(len(points))
    contact = points[first] + random.random() * (points[first - 1] - points[first])
    angle, towards = random.uniform(0, math.tau, 2)
    rim = complex(pose.length * math.cos(towards), pose.breadth * math.sin(towards)) / 2
    centre = contact + random.uniform(0.4, 1) * rim * np.exp(1j * angle)
    return pose._replace(x=float(centre.real), y=float(centre.imag), angle=float(angle))


def balancing_shares(present: NDArray[np.float64], added: float) -> NDArray[np.float64]:
    """How to share `added` objects per image so that, with those `present`, classes come level."""
    least = _LEAST_SHARE * added / len(present)
    low, high = 0.0, present.max() + added
    for _ in range(40):
        level = (low + high) / 2
        amounts = (level - present).clip(min=least)
        low, high = (low, level) if amounts.sum() > added else (level, high)
    return amounts / amounts.sum()
