"""The two adversarial losses, WGAN-GP and R1. A higher score means a more real image."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

ScoreFunction = Callable[[Tensor], Tensor]
"""A discriminator, as a function from images to one score for each."""

_DRIFT_WEIGHT = 0.001


class DiscriminatorScores(NamedTuple):
    """A discriminator's score for each real and each generated image of a batch."""

    real: Tensor
    fake: Tensor


class AdversarialLoss(Protocol):
    def generator(self, fake_scores: Tensor) -> Tensor: ...

    def discriminator(self, scores: DiscriminatorScores) -> Tensor: ...

    def penalty(self, score: ScoreFunction, real: Tensor, fake: Tensor, epsilon: Tensor) -> Tensor:
        """Compute the unweighted gradient penalty. `epsilon` has a uniform number per image."""


class WganGp:
    """The Wasserstein loss with a gradient penalty (Gulrajani et al., 2017).

    These are Eqs. 3 and 4 of the StyleGAN-DSAD paper. Eq. 4 as printed lacks the norm and the real
    end of the interpolation, and both are restored here.
    """

    def generator(self, fake_scores: Tensor) -> Tensor:
        """Compute Eq. 3."""
        return -fake_scores.mean()

    def discriminator(self, scores: DiscriminatorScores) -> Tensor:
        """Compute Eq. 4's first two terms, plus the drift term of Karras et al. (2018).

        The two terms leave the level of the scores free. The drift term pulls it weakly to 0.
        """
        wasserstein = scores.fake.mean() - scores.real.mean()
        return wasserstein + _DRIFT_WEIGHT * scores.real.square().mean()

    def penalty(self, score: ScoreFunction, real: Tensor, fake: Tensor, epsilon: Tensor) -> Tensor:
        """Compute Eq. 4's last term without lambda, at epsilon * real + (1 - epsilon) * fake."""
        between = fake.lerp(real, epsilon[:, None, None, None])
        return (gradient_norm(score, between) - 1).square().mean()


class R1:
    """The non-saturating loss, with the R1 penalty on real images (Mescheder et al., 2018)."""

    def generator(self, fake_scores: Tensor) -> Tensor:
        return F.softplus(-fake_scores).mean()

    def discriminator(self, scores: DiscriminatorScores) -> Tensor:
        return F.softplus(-scores.real).mean() + F.softplus(scores.fake).mean()

    def penalty(self, score: ScoreFunction, real: Tensor, fake: Tensor, epsilon: Tensor) -> Tensor:
        return gradient_norm(score, real).square().mean() / 2


def gradient_norm(score: ScoreFunction, images: Tensor) -> Tensor:
    """Compute the norm of each score's gradient with respect to its image, differentiably."""
    x = images.detach().requires_grad_()
    (gradient,) = torch.autograd.grad(score(x).sum(), x, create_graph=True)
    return torch.linalg.vector_norm(gradient, dim=(1, 2, 3))
