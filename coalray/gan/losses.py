"""WGAN-GP: Eqs. 3 and 4, with the norm and the interpolate that the printed Eq. 4 has lost."""

from collections.abc import Callable

import torch
from torch import Tensor

_DRIFT = 0.001


def generator_loss(fake_scores: Tensor) -> Tensor:
    """Eq. 3."""
    return -fake_scores.mean()


def discriminator_loss(real_scores: Tensor, fake_scores: Tensor) -> Tensor:
    """Eq. 4's first two terms, which leave the scores' level free, and a weak pull towards 0."""
    return fake_scores.mean() - real_scores.mean() + _DRIFT * real_scores.square().mean()


def gradient_penalty(
    critic: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor, epsilon: Tensor
) -> Tensor:
    """Eq. 4's last term without lambda, at x = epsilon * real + (1 - epsilon) * fake."""
    x = fake.lerp(real, epsilon[:, None, None, None]).detach().requires_grad_()
    (gradient,) = torch.autograd.grad(critic(x).sum(), x, create_graph=True)
    norm: Tensor = torch.linalg.vector_norm(gradient, dim=(1, 2, 3))
    return (norm - 1).square().mean()
