"""AdaIN, through which a style sets the scale and the bias of each of a map's channels."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from coalray.gan.models.layers import SMALL_INIT_STD, Linear


class AdaIN(nn.Module):
    """Adaptive instance normalisation, Eq. 2: y_s * (x - mean(x)) / std(x) + y_b.

    The scale y_s and the bias y_b are an affine map of w. The scale is offset by 1.
    """

    def __init__(self, latent: int, channels: int) -> None:
        super().__init__()
        self.affine = Linear(latent, 2 * channels, gain=1)
        nn.init.normal_(self.affine.weight, std=SMALL_INIT_STD)

    def forward(self, x: Tensor, w: Tensor) -> Tensor:  # (B, C, H, W), (B, latent)
        y_s, y_b = self.affine(w)[:, :, None, None].chunk(2, dim=1)
        # One group per channel is instance normalisation. Only a CPU's kernel keeps channels-last.
        normalised = F.group_norm(x, x.shape[1]).to(x.dtype, memory_format=torch.channels_last)
        return torch.addcmul(y_b, normalised, 1 + y_s)
