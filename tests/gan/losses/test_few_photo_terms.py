"""What the `cpu` and `gpu` presets add to the paper's losses."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from coalray.config.overrides import resolve
from coalray.gan.losses.ada import ADA
from coalray.gan.losses.energy_distance import EnergyDistance, describe
from coalray.gan.losses.projected_discriminator import ProjectedDiscriminator
from coalray.gan.training import GanTraining
from coalray.store.address import open_folder
from coalray.training.checkpoints import Checkpoints
from coalray.training.distributed import DistributedContext
from coalray.training.history import History

NETWORK = "test_resnet"  # timm's smallest, here with random weights


def browns(count):
    shade = torch.rand(count, 1, 1, 1) * torch.tensor([1.0, 0.7, 0.4]).view(3, 1, 1)
    return 2 * shade.expand(-1, -1, 16, 16) - 1


def test_the_energy_distance_punishes_wrong_colours_and_collapse():
    torch.manual_seed(0)
    distance, others = EnergyDistance(describe(browns(100))), browns(100)
    assert abs(distance(describe(others))) < 0.1
    assert distance(describe(others.flip(1))) > 0.5
    assert distance(describe(others.mean(dim=0).expand_as(others))) > 0.5
    distance.remember(describe(browns(100).flip(1)))
    assert abs(distance(describe(others.flip(1)))) < 0.25


def test_the_feature_critic_learns_to_prefer_real_images_and_passes_gradients_to_fakes():
    torch.manual_seed(0)
    real, fake = browns(8), torch.randn(8, 3, 16, 16, requires_grad=True)
    critic = ProjectedDiscriminator(NETWORK, None, real, DistributedContext())
    optimizer = torch.optim.Adam(critic.heads.parameters(), 0.01, fused=True)
    ours, theirs = critic.features(real), critic.features(fake)
    for _ in range(10):
        DistributedContext().optimizer_step(critic.discriminator_loss(ours, theirs)[0], optimizer)
    assert critic.generator_loss(ours) < 0 < critic.generator_loss(theirs)
    critic.generator_loss(theirs).backward()
    assert fake.grad.any()


def test_augmentation_follows_the_discriminators_lead_up_to_its_cap():
    augmentation = ADA(cap=0.5, examples=1, batch=100)
    ahead, level = (torch.tensor([5.0, 6]), torch.tensor([3.0, 4])), (torch.tensor([3.0, 6]),) * 2
    strengths = []
    for scores in [ahead] * 7 + [level] * 7:
        augmentation.adapt(*scores, DistributedContext())
        strengths.append(round(10 * augmentation.strength.item()))
    assert strengths == [1, 2, 3, 4, 5, 5, 5, 4, 3, 2, 1, 0, 0, 0]


def test_augmentation_spares_some_images_keeps_masks_and_passes_gradients():
    images = torch.cat([torch.rand(400, 3, 16, 16), torch.ones(400, 1, 16, 16)], 1).requires_grad_()
    augmentation, random = ADA(0.8, 1, 1), torch.Generator().manual_seed(0)
    torch.testing.assert_close(augmentation(images, random), images)
    augmentation.strength.fill_(0.2)
    changed = augmentation(images, random)
    spared = torch.isclose(changed, images, atol=1e-5).flatten(1).all(dim=1)
    assert 0.8**7 - 0.05 < spared.float().mean() < 0.5
    assert (changed[:, 3] == 1).all()
    changed.square().sum().backward()
    assert images.grad.flatten(1).any(dim=1).all()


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
    unbroken.augmentation.strength.fill_(0.3)
    for step in 0, 1:
        unbroken.step(step)
    checkpoints.save(2, unbroken.state, History())
    checkpoints.restore(resumed.state)
    for step in 2, 3:
        assert unbroken.step(step) == resumed.step(step)
    assert DistributedContext().checksums(unbroken.model) == DistributedContext().checksums(
        resumed.model
    )


def test_a_step_never_makes_the_host_wait_for_the_device():
    class Reads(TorchDispatchMode):
        def __torch_dispatch__(self, function, _types, arguments=(), keywords=None):
            called.add(function.overloadpacket.__name__)
            return function(*arguments, **(keywords or {}))

    training, called = small(), set()
    with Reads():
        training.step(0)
    assert "_fused_adam_" in called
    assert called & {"_local_scalar_dense", "nonzero", "masked_select", "equal"} == set()


def test_mixed_precision_gives_the_losses_and_gradients_of_full_precision():
    fading = {"start_resolution": 32, "growth_share": 0.3}
    full, mixed = small(**fading), small(**fading)
    mixed.bfloat16 = True  # as on a GPU
    ours, theirs = mixed.step(0), full.step(0)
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
    target.start_from(source.model.state_dict(), source.critics.state_dict())
    difference = target.model.draw(4, 1).int() - source.model.draw(4, 1)
    assert difference.abs().max() <= 1
    assert DistributedContext().checksums(target.discriminator) == DistributedContext().checksums(
        source.discriminator
    )
