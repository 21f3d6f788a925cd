"""What the `cpu` and `gpu` presets add to the paper's losses."""

import pytest
import torch

from coalray.config.overrides import resolve
from coalray.data.storage import open_folder
from coalray.gan.energy import EnergyDistance
from coalray.gan.feature_critic import FeatureCritic
from coalray.gan.training import GanTraining
from coalray.training.checkpoints import Checkpoints
from coalray.training.replica import Replica

NETWORK = "test_resnet"  # timm's smallest, here with random weights


def browns(count):
    shade = torch.rand(count, 1, 1, 1) * torch.tensor([1.0, 0.7, 0.4]).view(3, 1, 1)
    return 2 * shade.expand(-1, -1, 16, 16) - 1


def test_the_energy_distance_punishes_wrong_colours_and_collapse():
    torch.manual_seed(0)
    distance, others = EnergyDistance(browns(100)), browns(100)
    assert abs(distance(others)) < 0.1
    assert distance(others.flip(1)) > 0.5
    assert distance(others.mean(dim=0).expand_as(others)) > 0.5


def test_the_feature_critic_learns_to_prefer_real_images_and_passes_gradients_to_fakes():
    torch.manual_seed(0)
    real, fake = browns(8), torch.randn(8, 3, 16, 16, requires_grad=True)
    critic = FeatureCritic(NETWORK, None, real, Replica())
    optimizer = torch.optim.Adam(critic.heads.parameters(), 0.01)
    ours, theirs = critic.features(real), critic.features(fake)
    for _ in range(10):
        Replica().descend(critic.discriminator_loss(ours, theirs), optimizer)
    assert critic.generator_loss(ours) < 0 < critic.generator_loss(theirs)
    critic.generator_loss(theirs).backward()
    assert fake.grad.any()


@pytest.mark.parametrize("channels", [3, 4])
def test_the_default_recipe_resumes_exactly(tmp_path, channels):
    small = {"feature_critic": NETWORK, "max_width": 8, "final_width": 4, "batch": 4, "steps": 4}
    settings = resolve("cpu", {f"generator.{k}": v for k, v in small.items()}).generator
    images = torch.randint(256, (6, channels, 32, 32)).byte()
    unbroken, resumed = (GanTraining(settings, images, 0, Replica()) for _ in range(2))
    checkpoints = Checkpoints(open_folder(tmp_path))
    for step in 0, 1:
        unbroken.step(step)
    checkpoints.save(2, unbroken.parts, [])
    checkpoints.restore(resumed.parts)
    for step in 2, 3:
        assert unbroken.step(step) == resumed.step(step)
    assert Replica().checksums(unbroken.model) == Replica().checksums(resumed.model)
