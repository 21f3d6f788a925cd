"""AFM, the attention fusion module (section 3.3.2, Figure 6)."""

from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

from coalray.detector.models.layers import crop_like

_SQUEEZE_RATIO, _MIN_SQUEEZED_CHANNELS = 16, 8


class AFM(nn.Module):
    """Adds the next coarser CLFF map to a map (B, C, H, W), and keeps that shape.

    The coarser map is upsampled by a deconvolution. Squeeze-and-excitation (Hu et al., 2018) then
    weighs the channels of the sum.
    """

    def __init__(self, channels: int, coarser_channels: int) -> None:
        super().__init__()
        self.deconv = nn.ConvTranspose2d(coarser_channels, channels, 2, stride=2, bias=False)
        self.norm = nn.BatchNorm2d(channels)
        squeezed = max(_MIN_SQUEEZED_CHANNELS, channels // _SQUEEZE_RATIO)
        self.excite = nn.Sequential(
            nn.Conv2d(channels, squeezed, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(squeezed, channels, 1),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor, coarser: Tensor) -> Tensor:
        fused = F.relu(x + crop_like(self.norm(self.deconv(coarser)), x))
        weights: Tensor = self.excite(fused.mean(dim=(2, 3), keepdim=True))
        return fused * weights

    def fuse_batch_norm(self) -> None:
        """Fold the BatchNorm into the deconvolution. The module must be in evaluation mode."""
        self.deconv = fuse_conv_bn_eval(self.deconv, self.norm, transpose=True)
        self.add_module("norm", nn.Identity())
