"""One step of a detector's training, whatever its architecture."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from coalray.config.detector import DetectorSettings
from coalray.detector.augmentation.batch import BatchSpec, augment
from coalray.detector.augmentation.mosaic import mosaic_grid
from coalray.detector.data.hard_negatives import HardNegatives
from coalray.detector.data.image_cache import move_to_gpu_if_room
from coalray.detector.data.prefetching import Batch, Prefetcher, spare_cores
from coalray.detector.data.sampler import ClassBalancedSampler, TrainingSample
from coalray.detector.models.backbones import add_stochastic_depth
from coalray.detector.models.protocol import DetectorNetwork, as_module
from coalray.detector.optimizer import build_optimizer, learning_rate
from coalray.detector.outputs import Losses, LossesWithMask
from coalray.detector.setup import DetectorSetup
from coalray.detector.targets import Targets
from coalray.training.checkpoints import TrainingState
from coalray.training.cuda_graphs import GraphedStep
from coalray.training.distributed import DistributedContext
from coalray.training.ema import EMA
from coalray.training.loop import Training

_MAX_GRADIENT_NORM = 10.0
_FINAL_PHASE_FRACTION = 0.15
"""This last fraction of the steps has half as many mosaics, because a camera never sends one."""
_SYNTHETIC_IN_FINISH = 0.25
"""The steps of `detector.real_finish` have this fraction of the usual synthetic images."""


class _NetworkLosses(nn.Module):
    """A network's losses as a forward pass, which is the only call that DDP follows."""

    def __init__(self, network: DetectorNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor, targets: Targets) -> Losses | LossesWithMask:
        return self.network.losses(images, targets)


class DetectorTraining(Training):
    def __init__(
        self,
        settings: DetectorSettings,
        network: DetectorNetwork,
        *,
        real: ClassBalancedSampler,
        synthetic: ClassBalancedSampler | None,
        seed: int,
        setup: DetectorSetup,
        distributed: DistributedContext,
    ) -> None:
        self.settings = settings
        self.steps = settings.steps
        self.network = network
        self.real = real
        self.synthetic = synthetic
        self.seed = seed
        self.setup = setup
        self.hard_negatives = HardNegatives() if settings.hard_negatives else None
        self.distributed = distributed
        if settings.drop_path:
            add_stochastic_depth(network.backbone, settings.drop_path)
        module = as_module(network)
        module.to(distributed.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.ema = EMA(module, settings.average_share)
        # This follows the EMA's copy, which is exported and so must keep plain BatchNorm.
        self._losses = distributed.data_parallel(_NetworkLosses(network))
        caches = [sampler.cache for sampler in (real, synthetic) if sampler]
        # Photos on the GPU are augmented there, where no worker can read them.
        on_gpu = move_to_gpu_if_room(caches, distributed.device)
        workers = 0 if on_gpu else spare_cores(distributed.device)
        self.prefetcher = Prefetcher(workers, distributed.device) if workers else None
        self.optimizer = build_optimizer(network, settings)
        self._lr_factors = [group["lr"] / settings.lr for group in self.optimizer.param_groups]
        self._graphed = GraphedStep(distributed, [self.optimizer])

    @property
    def model(self) -> nn.Module:
        return self.ema.model

    @property
    def ema_network(self) -> DetectorNetwork:
        """The same object as `model`, typed as a detector."""
        return cast(DetectorNetwork, self.ema.model)

    @property
    def state(self) -> TrainingState:
        state: dict[str, nn.Module | torch.optim.Optimizer] = {
            "network": as_module(self.network),
            "average": self.model,
            "optimizer": self.optimizer,
        }
        if self.hard_negatives:
            state["hard_negatives"] = self.hard_negatives
        return state

    def step(self, step: int, steps: float) -> dict[str, Tensor]:
        if self.hard_negatives:
            self._mine_if_due(self.hard_negatives, step, steps)
        images, targets = self.batch(step, steps)
        if self.settings.drop_path:  # timm draws from the global state, and resuming must be exact.
            torch.manual_seed(self.distributed.step_seed(self.seed, step))
        for group, factor in zip(self.optimizer.param_groups, self._lr_factors, strict=True):
            group["lr"] = factor * learning_rate(step, steps, self.settings)
        if self._graphed.enabled:  # Each number of rows takes a graph of its own.
            targets = targets.padded()
        tensors = [images, *(tensor for tensor in targets if tensor is not None)]
        losses = self._graphed(self._update, tensors)
        self.ema.update(step)
        return losses

    def batch(self, step: int, steps: float) -> Batch:
        """Make this worker's batch, from the seed, the step, its rank and the hard negatives."""
        spec = self._batch_spec(step, steps)
        synthetic_fraction = self.synthetic_fraction(step, steps)
        if self.prefetcher is None:
            return self._augment(spec, synthetic_fraction, step)
        on_the_cpu = partial(
            self._augment, replace(spec, device=torch.device("cpu")), synthetic_fraction
        )
        mined = self.hard_negatives.progress.tolist() if self.hard_negatives else None
        return self.prefetcher.batch(on_the_cpu, step, inputs=(spec, synthetic_fraction, mined))

    def synthetic_fraction(self, step: int, steps: float) -> float:
        """Say how much of a step's batch is synthetic, if the detector has synthetic images."""
        settings = self.settings
        fraction = settings.synthetic_share
        if settings.scarce_objects:
            fraction *= min(1, settings.scarce_objects / self.real.objects_per_class)
        if settings.synthetic_share < 1 and step >= (1 - settings.real_finish) * steps:
            fraction *= _SYNTHETIC_IN_FINISH
        return fraction

    def _update(self, images: Tensor, *targets: Tensor) -> dict[str, Tensor]:
        with self._autocast():
            losses: Losses | LossesWithMask = self._losses(images, Targets(*targets))
        self.distributed.optimizer_step(
            losses.total, self.optimizer, _MAX_GRADIENT_NORM, through_ddp=True
        )
        return {name: loss.detach() for name, loss in losses._asdict().items()}

    def _augment(self, spec: BatchSpec, synthetic_fraction: float, step: int) -> Batch:
        random = np.random.default_rng([self.seed, step, self.distributed.rank])
        return augment(partial(self._draw, synthetic_fraction, random), spec, random)

    def _autocast(self) -> torch.autocast:
        enabled = self.settings.mixed_precision and self.distributed.has_bfloat16
        return torch.autocast(self.distributed.device.type, torch.bfloat16, enabled)

    def _mine_if_due(self, negatives: HardNegatives, step: int, steps: float) -> None:
        """Every worker mines the same windows, because only the first one's finds are saved."""
        batch = self.distributed.local_batch_size(self.settings.batch)
        windows = negatives.windows_due(step, steps, batch)
        if windows:
            random = np.random.default_rng([self.seed, step])
            with self._autocast():
                negatives.mine(self.ema_network, self.real, windows, step, random)
        if windows or not self.real.hard_negatives:  # A resumed training has just restored them.
            self.real.hard_negatives = negatives.places

    def _batch_spec(self, step: int, steps: float) -> BatchSpec:
        images = self.distributed.local_batch_size(self.settings.batch)
        mosaic_fraction = self.settings.mosaic_share
        if step >= (1 - _FINAL_PHASE_FRACTION) * steps:
            mosaic_fraction /= 2
        mosaics = round(images * mosaic_fraction)
        return BatchSpec(
            size=self.network.size,
            plain_images=images - mosaics,
            mosaics=mosaics,
            grid=mosaic_grid(self.network.size, np.array(self.setup.typical_object)),
            rotation_probability=self.settings.turn_share,
            jitter=self.settings.jitter,
            perspective=self.setup.perspective,
            mask_size=self.settings.mask_size if self.settings.masks else None,
            device=self.distributed.device,
        )

    def _draw(
        self, synthetic_fraction: float, random: np.random.Generator, count: int
    ) -> list[TrainingSample]:
        """Draw real samples, shuffled together with synthetic ones if there are any."""
        if self.synthetic is None:
            return self.real.sample(count, random)
        synthetic_count = random.binomial(count, synthetic_fraction)
        samples = self.real.sample_objects(count - synthetic_count, random)
        samples += self.synthetic.sample_objects(synthetic_count, random)
        # The background is real, with all of its hard negatives, unless no real photo may be seen.
        background = self.real if self.settings.synthetic_share < 1 else self.synthetic
        background.add_background(samples, random)
        return [samples[index] for index in random.permutation(count)]
