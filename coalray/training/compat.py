"""Every private name of PyTorch that coalray touches, each with the reason for it."""

import torch
from torch import Tensor
from torch.optim import Optimizer


def cpu_has_bfloat16() -> bool:
    """Say whether the CPU computes in bfloat16 natively. torch 2.11 has no public way to ask."""
    return bool(torch.cpu._is_avx512_bf16_supported())


def skip_step_if(optimizer: Optimizer, flag: Tensor) -> None:
    """Make a fused optimizer's next step change nothing if `flag` is 1.

    These attributes are how `GradScaler` talks to a fused optimizer. The flag is read on the
    device, so weights are never spoilt by a NaN and the host does not wait for the GPU.
    """
    vars(optimizer).update(found_inf=flag, grad_scale=None)
