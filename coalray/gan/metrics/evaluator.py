"""Generated images held against a generator's training images."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from coalray.gan.metrics.features import Extractor, Features, on_belt
from coalray.gan.metrics.quality import FidelityMetrics, Quality

FLIPS: tuple[tuple[int, ...], ...] = ((), (-1,), (-2,), (-1, -2))
_COPY_SIDE = 32
_COPY_RATIO = 1 / 3
_PEER = 4
"""A copy is held against its fourth nearest distinct image, since one or two may be much alike."""
_SAME = 0.2
"""Of the usual distance. Nearer images are frames of one object, and make all else seem far."""
_KID_PAIRS = 200_000
_AT_ONCE = 256


class Nearest(NamedTuple):
    """For each generated image, the training image that it is most like."""

    image: Tensor
    flip: Tensor
    """An index into `FLIPS`."""
    ratio: Tensor
    """Their distance, over the distance to a peer."""


class GanEvaluator:
    def __init__(self, extractor: Extractor, real: Tensor, most: int) -> None:
        """real: every training image, as bytes. At most `most` of them are the reference set."""
        self._extractor, self._thumbnails = extractor, _thumbnails(real)
        random = torch.Generator().manual_seed(0)
        chosen = torch.randperm(len(real), generator=random)[:most]
        self._real = extractor(real[chosen])
        distinct = _distinct(self._thumbnails[chosen])
        self._distinct, self._peers = self._real.vectors[distinct], chosen[distinct]
        vectors, logits = self._real
        half = len(vectors) // 2
        self._floor = likeness(Features(vectors[:half], logits), vectors[half:])

    def __call__(self, images: Tensor) -> Quality:
        features = self._extractor(images)
        return Quality(
            extractor=self._extractor.name,
            side=self._extractor.side,
            generated=likeness(features, self._real.vectors),
            floor=self._floor,
            diversity=_diversity(features.vectors, self._distinct),
            copies=(self.nearest(images).ratio < _COPY_RATIO).float().mean().item(),
        )

    def nearest(self, images: Tensor) -> Nearest:
        """By pixels, in which a copy is nearer than any image of another object."""
        ours, theirs = _thumbnails(images), self._thumbnails.flatten(1)
        by_flip = torch.stack([torch.cdist(ours.flip(axes).flatten(1), theirs) for axes in FLIPS])
        distances, flips = by_flip.min(dim=0)
        least, indices = distances.min(dim=1)
        peer = distances[:, self._peers].kthvalue(min(_PEER, len(self._peers))).values
        return Nearest(
            indices, flips.gather(1, indices[:, None])[:, 0], least / peer.clamp(min=1e-6)
        )


def likeness(features: Features, reference: Tensor) -> FidelityMetrics:
    from torch_fidelity import metric_fid, metric_isc, metric_kid, metric_prc  # a second to import

    ours, theirs = features.vectors.double(), reference.double()
    fewer = min(len(ours), len(theirs))
    subset = min(fewer, 1000)
    kid = metric_kid.kid_features_to_metric(
        ours, theirs, kid_subset_size=subset, kid_subsets=_subsets(subset), verbose=False
    )
    # Few samples span few dimensions. Distances there are the same, and FID takes far less time.
    spanned = torch.linalg.qr(torch.cat([ours, theirs]).T, mode="r").R.T
    ours, theirs = spanned[: len(ours)], spanned[len(ours) :]
    statistics = map(metric_fid.fid_features_to_statistics, (ours, theirs))
    fid = metric_fid.fid_statistics_to_metric(*statistics, verbose=False)
    prc = metric_prc.prc_features_to_metric(
        ours, theirs, prc_neighborhood=min(3, fewer - 1), verbose=False
    )
    isc = {} if features.logits is None else metric_isc.isc_features_to_metric(features.logits, 1)
    return FidelityMetrics(
        samples=len(ours),
        references=len(theirs),
        fid=fid[metric_fid.KEY_METRIC_FID],
        kid=kid[metric_kid.KEY_METRIC_KID_MEAN],
        inception_score=isc.get(metric_isc.KEY_METRIC_ISC_MEAN),
        precision=prc[metric_prc.KEY_METRIC_PRECISION],
        recall=prc[metric_prc.KEY_METRIC_RECALL],
    )


def _subsets(size: int) -> int:
    return min(100, max(5, _KID_PAIRS // size**2))


def _distinct(thumbnails: Tensor) -> Tensor:
    """Indices that leave out each image that repeats an earlier one, but never all but one."""
    distances = torch.cdist(thumbnails.flatten(1), thumbnails.flatten(1)).cpu()
    repeats = (distances < _SAME * distances.mean()).tril(-1).any(dim=1)
    return (~repeats).nonzero()[:, 0] if (~repeats).sum() > 1 else torch.arange(2)


def _diversity(ours: Tensor, theirs: Tensor) -> float:
    """Neighbours lie nearer in a larger set, so both are cut into sets of one size."""
    size = min(len(ours), len(theirs))

    def spacing(vectors: Tensor) -> float:
        sets = vectors[: len(vectors) // size * size].double().unflatten(0, (-1, size))
        return torch.cdist(sets, sets).kthvalue(2).values.median().item()

    return spacing(ours) / max(spacing(theirs), 1e-9)


def _thumbnails(images: Tensor) -> Tensor:
    side = min(_COPY_SIDE, images.shape[-1])
    return torch.cat(
        [F.adaptive_avg_pool2d(on_belt(c) / 255, side) for c in images.split(_AT_ONCE)]
    )
