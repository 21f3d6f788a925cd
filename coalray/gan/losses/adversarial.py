"""The two adversarial losses. A higher score is more real."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

Critic = Callable[[Tensor], Tensor]
_DRIFT = 0.001


class WganGp:
    """Eqs. 3 and 4, with the norm and the interpolate that the printed Eq. 4 has lost."""

    def generator(self, fake_scores: Tensor) -> Tensor:
        """Eq. 3."""
        return -fake_scores.mean()

    def discriminator(self, real_scores: Tensor, fake_scores: Tensor) -> Tensor:
        """Eq. 4's first two terms, which leave the scores' level free, and a weak pull to 0."""
        return fake_scores.mean() - real_scores.mean() + _DRIFT * real_scores.square().mean()

    def penalty(self, critic: Critic, real: Tensor, fake: Tensor, epsilon: Tensor) -> Tensor:
        """Eq. 4's last term without lambda, at x = epsilon * real + (1 - epsilon) * fake."""
        return (
            (gradient_norm(critic, fake.lerp(real, epsilon[:, None, None, None])) - 1)
            .square()
            .mean()
        )


class R1:
    """The non-saturating loss, with the critic's slope penalised at real images."""

    def generator(self, fake_scores: Tensor) -> Tensor:
        return F.softplus(-fake_scores).mean()

    def discriminator(self, real_scores: Tensor, fake_scores: Tensor) -> Tensor:
        return F.softplus(-real_scores).mean() + F.softplus(fake_scores).mean()

    def penalty(self, critic: Critic, real: Tensor, fake: Tensor, epsilon: Tensor) -> Tensor:
        return gradient_norm(critic, real).square().mean() / 2


def gradient_norm(critic: Critic, images: Tensor) -> Tensor:
    """The length of each score's gradient by its image."""
    x = images.detach().requires_grad_()
    (gradient,) = torch.autograd.grad(critic(x).sum(), x, create_graph=True)
    return torch.linalg.vector_norm(gradient, dim=(1, 2, 3))
