"""How closely one set of features matches another. torch-fidelity computes each metric.

The metrics are FID (Heusel et al., 2017), KID (Bińkowski et al., 2018), precision and recall
(Kynkäänniemi et al., 2019), and the Inception score (Salimans et al., 2016).
"""

import torch
from torch import Tensor

from coalray.gan.metrics.features import Features
from coalray.gan.metrics.quality import FidelityMetrics

_MAX_KID_SUBSET_SIZE = 1000
_MIN_KID_SUBSETS, _MAX_KID_SUBSETS = 5, 100
_KID_PAIRS = 200_000
"""KID is averaged over enough subsets to compare about this many pairs of images."""
_PRECISION_NEIGHBOURS = 3


def fidelity_metrics(features: Features, reference: Tensor) -> FidelityMetrics:
    # torch-fidelity takes a second to import, which a process that only generates should not pay.
    from torch_fidelity import metric_fid, metric_isc, metric_kid, metric_prc

    samples, reference = features.vectors.double(), reference.double()
    smaller_count = min(len(samples), len(reference))

    subset_size = min(smaller_count, _MAX_KID_SUBSET_SIZE)
    subsets = min(_MAX_KID_SUBSETS, max(_MIN_KID_SUBSETS, _KID_PAIRS // subset_size**2))
    kid = metric_kid.kid_features_to_metric(
        samples, reference, kid_subset_size=subset_size, kid_subsets=subsets, verbose=False
    )

    samples, reference = _project_onto_span(samples, reference)
    fid = metric_fid.fid_statistics_to_metric(
        metric_fid.fid_features_to_statistics(samples),
        metric_fid.fid_features_to_statistics(reference),
        verbose=False,
    )
    neighbours = min(_PRECISION_NEIGHBOURS, smaller_count - 1)
    precision_recall = metric_prc.prc_features_to_metric(
        samples, reference, prc_neighborhood=neighbours, verbose=False
    )

    inception_score = None
    if features.logits is not None:
        scores = metric_isc.isc_features_to_metric(features.logits, splits=1)
        inception_score = scores[metric_isc.KEY_METRIC_ISC_MEAN]

    return FidelityMetrics(
        samples=len(samples),
        references=len(reference),
        fid=fid[metric_fid.KEY_METRIC_FID],
        kid=kid[metric_kid.KEY_METRIC_KID_MEAN],
        inception_score=inception_score,
        precision=precision_recall[metric_prc.KEY_METRIC_PRECISION],
        recall=precision_recall[metric_prc.KEY_METRIC_RECALL],
    )


def _project_onto_span(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Express two sets of vectors in an orthonormal basis of the space that they span.

    Few vectors span few dimensions. Their distances stay the same, and FID takes far less time.
    """
    coordinates = torch.linalg.qr(torch.cat([first, second]).T, mode="r").R.T
    return coordinates[: len(first)], coordinates[len(first) :]
