"""Measuring generated images against a generator's training images."""

import torch
from torch import Tensor

from coalray.gan.metrics.diversity import diversity
from coalray.gan.metrics.features import FeatureExtractor, Features
from coalray.gan.metrics.fidelity import fidelity_metrics
from coalray.gan.metrics.memorisation import MemorisationCheck
from coalray.gan.metrics.quality import Quality


class GanEvaluator:
    def __init__(self, extractor: FeatureExtractor, real: Tensor, max_references: int) -> None:
        """Take every training image, as uint8, and choose a fixed reference set among them."""
        random = torch.Generator().manual_seed(0)
        references = torch.randperm(len(real), generator=random)[:max_references]
        vectors, logits = extractor(real[references])
        half = len(vectors) // 2

        self.memorisation = MemorisationCheck(real, references)
        self._extractor = extractor
        self._reference_vectors = vectors
        self._distinct_vectors = vectors[self.memorisation.distinct]
        self._floor = fidelity_metrics(Features(vectors[:half], logits), vectors[half:])

    def evaluate(self, images: Tensor) -> Quality:
        features = self._extractor(images)
        return Quality(
            extractor=self._extractor.name,
            side=self._extractor.side,
            generated=fidelity_metrics(features, self._reference_vectors),
            floor=self._floor,
            diversity=diversity(features.vectors, self._distinct_vectors),
            copies=self.memorisation.copied_fraction(images),
        )
