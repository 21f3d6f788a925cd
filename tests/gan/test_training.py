"""The training step, with all that the `cpu` and `gpu` presets add to the paper's losses."""

import pytest
import torch

from coalray.config.overrides import resolve
from coalray.gan.training import GanTraining
from coalray.store.address import open_folder
from coalray.training.checkpoints import Checkpoints
from coalray.training.distributed import DistributedContext
from coalray.training.history import History
from tests.training.operations import Operations

NETWORK = "test_resnet"  # timm's smallest, here with random weights


def small(channels=4, **changes):
    values = {"feature_critic": NETWORK, "max_width": 8, "final_width": 4, "batch": 4, "steps": 4}
    values |= {"augment_cap": 0.5} | changes
    settings = resolve("cpu", {f"generator.{k}": v for k, v in values.items()}).generator
    size = 6, channels, settings.resolution, settings.resolution
    images = torch.randint(256, size, generator=torch.Generator().manual_seed(0)).byte()
    return GanTraining(settings, images, 0, DistributedContext())


@pytest.mark.parametrize("channels, loss", [(3, "r1"), (4, "wgan-gp")])
def test_the_whole_recipe_resumes_exactly(tmp_path, channels, loss):
    unbroken, resumed = (small(channels, loss=loss) for _ in range(2))
    checkpoints = Checkpoints(open_folder(tmp_path))
    unbroken.ada.p.fill_(0.3)
    for step in 0, 1:
        unbroken.step(step, unbroken.steps)
    checkpoints.save(2, unbroken.state, History())
    checkpoints.restore(resumed.state)
    for step in 2, 3:
        assert unbroken.step(step, unbroken.steps) == resumed.step(step, resumed.steps)
    assert DistributedContext().checksums(unbroken.model) == DistributedContext().checksums(
        resumed.model
    )


def test_a_step_never_makes_the_host_wait_for_the_device():
    training = small()
    with Operations() as operations:
        training.step(0, training.steps)
    assert "_fused_adam_" in operations.names
    assert operations.waits == set()


@pytest.mark.parametrize("mixed_precision", [False, True])
def test_nothing_computes_in_bfloat16_without_mixed_precision(monkeypatch, mixed_precision):
    monkeypatch.setattr(DistributedContext, "has_bfloat16", True)
    training = small(mixed_precision=mixed_precision)
    with Operations() as operations:
        training.step(0, training.steps)
    assert (torch.bfloat16 in operations.dtypes) == mixed_precision


def test_the_mapping_network_and_the_discriminators_last_block_stay_in_float32():
    training, dtypes = small(), {}
    training.bfloat16 = True  # as on a GPU
    generator, discriminator = training.generator, training.discriminator
    parts = generator.mapping, discriminator.blocks[0], discriminator.score, discriminator.blocks[1]
    for part in parts:
        part.register_forward_hook(lambda part, _, output: dtypes.update({part: output.dtype}))
    training.step(0, training.steps)
    assert [dtypes[part] for part in parts] == [torch.float32] * 3 + [torch.bfloat16]


def test_mixed_precision_gives_the_losses_and_gradients_of_full_precision():
    fading = {"start_resolution": 32, "growth_share": 0.3}
    full, mixed = small(**fading), small(**fading)
    mixed.bfloat16 = True  # as on a GPU
    ours, theirs = mixed.step(0, mixed.steps), full.step(0, full.steps)
    assert ours["D"] != theirs["D"]
    assert ours["D"].item() == pytest.approx(theirs["D"].item(), abs=0.05)
    gradients = [
        torch.cat([p.grad.flatten() for p in t.discriminator.parameters() if p.grad is not None])
        for t in (full, mixed)
    ]
    assert torch.cosine_similarity(*gradients, dim=0) > 0.95


@pytest.mark.parametrize("before, after", [([], [8, 32]), ([16], []), ([8], [8])])
def test_a_warm_start_draws_the_same_images_wherever_dsam_moves(before, after):
    source, target = small(dsam=before), small(dsam=after, feature_critic=None)
    with torch.no_grad():
        for weight in source.discriminator.parameters():
            weight.add_(1)
    target.start_from(source.model.state_dict(), source.discriminators.state_dict())
    difference = target.model.draw(4, 1).int() - source.model.draw(4, 1)
    assert difference.abs().max() <= 1
    assert DistributedContext().checksums(target.discriminator) == DistributedContext().checksums(
        source.discriminator
    )
