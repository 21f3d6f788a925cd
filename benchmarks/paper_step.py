"""One training step of the `paper` generator at 512 px, and its four variants' parameters.

python -m benchmarks.paper_step [--batch 2]
"""

import argparse
import resource
import time

import torch

from coalray.config.overrides import resolve
from coalray.gan.discriminator import Discriminator
from coalray.gan.generator import Generator
from coalray.gan.training import GanTraining
from coalray.training.replica import Replica

VARIANTS: dict[str, dict[str, object]] = {
    "StyleGAN": {"generator.dsam": [], "generator.dsc": False},
    "StyleGAN-DSAM": {"generator.dsc": False},
    "StyleGAN-DSC": {"generator.dsam": []},
    "StyleGAN-DSAD": {},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=2)
    batch = parser.parse_args().batch

    for name, overrides in VARIANTS.items():
        settings = resolve("paper", overrides).generator
        with torch.device("meta"):
            networks = torch.nn.ModuleList([Generator(settings, 3), Discriminator(settings, 3)])
        print(f"{name}: {sum(p.numel() for p in networks.parameters()):,} parameters")

    settings = resolve("paper", {"generator.batch": batch}).generator
    images = torch.randint(256, (batch, 3, 512, 512), dtype=torch.uint8)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    training = GanTraining(settings, images, 0, Replica(device))
    for step in settings.steps - 2, settings.steps - 1:  # the first warms up
        started = time.perf_counter()
        losses = {name: round(loss.item(), 2) for name, loss in training.step(step).items()}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    seconds = time.perf_counter() - started
    print(f"A step of {batch} images on {device}: {seconds:.1f} s, {peak:.1f} GB of RAM, {losses}")


if __name__ == "__main__":
    main()
