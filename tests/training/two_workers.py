"""One of two data-parallel workers: `python two_workers.py RANK FOLDER`."""

import os
import sys
from pathlib import Path
from unittest import mock

import torch
from torch.optim import Optimizer

from coalray.config.overrides import resolve
from coalray.pipeline.doctor.rehearsal import detector_training, generator_training
from coalray.training.distributed import DistributedContext


def first_gradients(distributed):
    """Return each optimizer's gradients in the first step, unclipped and in float32."""
    # The generator's gradient would depend on the step that the discriminator takes before it.
    still = {"generator.lr_discriminator": 1e-30, "mixed_precision": False}
    settings, gradients = resolve("smoke", still), {}
    for training in (
        generator_training(settings.generator, distributed),
        detector_training(settings.detector, distributed),
    ):
        with mock.patch("coalray.detector.training._MAX_GRADIENT_NORM", None):
            training.step(0, 1)
        for name, part in training.state.items():
            if isinstance(part, Optimizer):
                own = [p.grad for group in part.param_groups for p in group["params"]]
                gradients[name] = torch.cat([g.flatten() for g in own if g is not None])
    return gradients


if __name__ == "__main__":
    rank, folder = int(sys.argv[1]), Path(sys.argv[2])
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    torch.set_num_threads(1)
    rendezvous = (folder / "group").as_uri()
    torch.distributed.init_process_group("gloo", rendezvous, rank=rank, world_size=2)
    torch.save(first_gradients(DistributedContext(rank=rank, world_size=2)), folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()
