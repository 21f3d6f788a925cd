"""Synthetic images by number: image `n` of a seed is the same on any worker, in any order."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from coalray.config.settings import SynthSettings
from coalray.data.sample import Sample
from coalray.gan.models.stylegan_dsad.generator import Generator
from coalray.gan.spec import GeneratorSpec
from coalray.inference.detector import Detector
from coalray.synth.copy_paste import ObjectComposer
from coalray.synth.object_sources import CutOuts, Generated
from coalray.synth.placement import PlacementPrior
from coalray.synth.pseudo_labels import draw_scene, model_labelled


class Mixer:
    def __init__(
        self,
        generators: Mapping[GeneratorSpec, Generator],
        belt: PlacementPrior | None,
        labeller: Detector | None,
        settings: SynthSettings,
        seed: int,
    ) -> None:
        """belt: None for class folders, which give unlabelled scenes of each class in turn."""
        self._labeller, self._settings, self._seed = labeller, settings, seed
        self._scenes = [pair for pair in generators.items() if pair[0].kind == "scene"]
        self._pasted = self._generated = None
        if belt and "paste" in settings.mix:
            real = [CutOuts(spec, belt.examples(spec)) for spec in belt.specs()]
            self._pasted = ObjectComposer(belt, real, "paste", settings)
        if belt and (objects := [spec for spec in generators if spec.kind == "object"]):
            drawn = [
                Generated(s, belt.examples(s), generators[s], settings.filter) for s in objects
            ]
            self._generated = ObjectComposer(belt, drawn, "gan-object", settings)

    def samples(self, numbers: Iterable[int]) -> Iterator[Sample]:
        """A number may give nothing: no room on a photo, bad samples, or a doubtful scene."""
        for number in numbers:
            if sample := self._make(number, np.random.default_rng([self._seed, number])):
                yield replace(sample, id=f"{sample.source}/{number:07d}")

    def _make(self, number: int, random: np.random.Generator) -> Sample | None:
        if self._pasted and (number % 2 or self._settings.mix == "paste"):
            return self._pasted(random)
        if self._scenes and (not self._generated or random.random() < self._settings.scene_share):
            turn = number // (2 if self._pasted else 1)
            scene = draw_scene(*self._scenes[turn % len(self._scenes)], random)
            if kept := model_labelled(scene, self._labeller) if self._labeller else scene:
                return kept
        return self._generated(random) if self._generated else None
