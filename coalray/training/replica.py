"""One of a trainer's data-parallel workers, and how it keeps in step with the others."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.optim import Optimizer

from coalray.store.fingerprints import checksum
from coalray.training.checkpoints import serialize


@dataclass(frozen=True)
class Replica:
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    rank: int = 0
    count: int = 1

    @cached_property
    def diverged(self) -> Tensor:
        """1 from the first loss or gradient that is not finite, on every worker alike."""
        return torch.zeros((), device=self.device)

    @property
    def has_bfloat16(self) -> bool:
        """In hardware: emulated, it is slower than float32."""
        if self.device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return bool(torch.cpu._is_avx512_bf16_supported())

    def share(self, batch: int) -> int:
        """This worker's part of a batch. Placement sees to it that the batch divides."""
        return batch // self.count

    def random(self, seed: int, step: int) -> torch.Generator:
        """All of a step's randomness. It follows from the step, so resuming is exact."""
        entropy = np.random.SeedSequence([seed, step, self.rank]).generate_state(1)
        return torch.Generator(self.device).manual_seed(int(entropy[0]))

    def descend(self, loss: Tensor, optimizer: Optimizer, max_norm: float | None = None) -> None:
        """One step of a fused optimizer on the mean of every worker's gradient, unless `diverged`.

        The mean is taken by hand because DistributedDataParallel copes badly with a GAN: a
        gradient inside the loss, two optimizers, and blocks that join as the networks grow.
        """
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        optimizer.zero_grad()
        torch.autograd.backward(loss, inputs=parameters)
        gradients = [p.grad for p in parameters if p.grad is not None]
        self.average([*gradients, loss := loss.detach().clone()])
        norm = nn.utils.get_total_norm(gradients, foreach=True)
        self.diverged.masked_fill_(~(norm + loss).isfinite(), 1)
        if max_norm is not None:
            nn.utils.clip_grads_with_norm_(parameters, max_norm, norm, foreach=True)
        # Fused optimizers read this on the device and skip the step, so the host need not wait.
        vars(optimizer).update(found_inf=self.diverged, grad_scale=None)
        optimizer.step()

    def average(self, tensors: list[Tensor]) -> None:
        """Replace each by its mean over the workers."""
        if self.count > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors]) / self.count
            distributed.all_reduce(flat)
            means = flat.split([tensor.numel() for tensor in tensors])
            for tensor, mean in zip(tensors, means, strict=True):
                tensor.copy_(mean.view(tensor.shape))

    def agree(self, value: int) -> int:
        """The greatest of every worker's value."""
        if self.count == 1:
            return value
        greatest = torch.tensor(value, device=self.device)
        distributed.all_reduce(greatest, distributed.ReduceOp.MAX)
        return int(greatest)

    def checksums(self, model: nn.Module) -> list[str]:
        """The checksum of the parameters on every worker, by rank."""
        everyone = [checksum(serialize(dict(model.named_parameters())))] * self.count
        if self.count > 1:
            distributed.all_gather_object(everyone, everyone[0])
        return everyone
