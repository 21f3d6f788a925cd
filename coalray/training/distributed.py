"""Data-parallel training: a worker's place among its peers, and the collectives between them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from coalray.store.fingerprints import checksum
from coalray.training import compat
from coalray.training.checkpoints import serialize


@dataclass(frozen=True)
class DistributedContext:
    """One worker of a trainer. The default is a single worker on the CPU."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    rank: int = 0
    world_size: int = 1

    @cached_property
    def diverged(self) -> Tensor:
        """A flag that becomes 1 on every worker once a loss or a gradient is not finite."""
        return torch.zeros((), device=self.device)

    @property
    def has_bfloat16(self) -> bool:
        """Whether the hardware has bfloat16. Emulating it is slower than using float32."""
        if self.device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return compat.cpu_has_bfloat16()

    @property
    def hardware(self) -> str:
        """What the whole trainer runs on, in words."""
        if self.device.type == "cuda":
            return f"{self.world_size} x {torch.cuda.get_device_name(self.device)}"
        cores = self.world_size * torch.get_num_threads()
        return "1 core" if cores == 1 else f"{cores} cores"

    def local_batch_size(self, batch: int) -> int:
        """Return this worker's part of a batch. Placement ensures that the batch divides."""
        return batch // self.world_size

    def step_seed(self, seed: int, step: int) -> int:
        """Seed a step's random numbers. They follow from the step, so resuming is exact."""
        return int(np.random.SeedSequence([seed, step, self.rank]).generate_state(1)[0])

    def data_parallel(self, module: nn.Module) -> nn.Module:
        """Wrap a module in DistributedDataParallel (DDP), if there are several workers.

        On GPUs its BatchNorm layers become SyncBatchNorm, in place and with the same tensors, so
        that their statistics are the whole batch's. torch has no SyncBatchNorm for CPUs.
        """
        if self.world_size == 1:
            return module
        if self.device.type == "cuda":
            # torch's own conversion would drop the activation inside timm's BatchNormAct2d.
            from timm.layers.norm_act import convert_sync_batchnorm

            convert_sync_batchnorm(module)
        # A head that a worker's batch gives nothing to learn from has no gradient there.
        return DistributedDataParallel(module, find_unused_parameters=True)

    def optimizer_step(
        self,
        loss: Tensor,
        optimizer: Optimizer,
        max_norm: float | None = None,
        *,
        through_ddp: bool = False,
    ) -> None:
        """Backpropagate, average the gradients over the workers, and step a fused optimizer.

        Once the training has diverged, the step changes nothing. A loss that came through DDP has
        its gradients averaged by that. A GAN's are averaged here, because DDP copes badly with a
        gradient inside the loss, two optimizers, and blocks that join as the networks grow.
        """
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        optimizer.zero_grad()
        torch.autograd.backward(loss, inputs=parameters)
        gradients = [p.grad for p in parameters if p.grad is not None]
        mean_loss = loss.detach().clone()
        self.all_reduce_mean([mean_loss] if through_ddp else [*gradients, mean_loss])
        norm = nn.utils.get_total_norm(gradients, foreach=True)
        self.diverged.masked_fill_(~(norm + mean_loss).isfinite(), 1)
        if max_norm is not None:
            nn.utils.clip_grads_with_norm_(parameters, max_norm, norm, foreach=True)
        compat.skip_step_if(optimizer, self.diverged)
        optimizer.step()

    def all_reduce_mean(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its mean over the workers."""
        if self.world_size == 1:
            return
        flat = torch.cat([tensor.flatten() for tensor in tensors]) / self.world_size
        dist.all_reduce(flat)
        means = flat.split([tensor.numel() for tensor in tensors])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view(tensor.shape))

    def all_reduce_max(self, value: int) -> int:
        """Return the greatest of the workers' values."""
        if self.world_size == 1:
            return value
        greatest = torch.tensor(value, device=self.device)
        dist.all_reduce(greatest, dist.ReduceOp.MAX)
        return int(greatest)

    def checksums(self, model: nn.Module) -> list[str]:
        """Return the checksum of the model's parameters on each worker, in the order of ranks."""
        everyone = [checksum(serialize(dict(model.named_parameters())))] * self.world_size
        if self.world_size > 1:
            dist.all_gather_object(everyone, everyone[0])
        return everyone
