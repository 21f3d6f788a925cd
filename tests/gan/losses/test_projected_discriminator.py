import torch

from coalray.gan.losses.projected_discriminator import ProjectedDiscriminator
from coalray.training.distributed import DistributedContext

NETWORK = "test_resnet"  # timm's smallest, here with random weights


def test_the_projected_discriminator_learns_to_prefer_real_images_and_passes_gradients_to_fakes():
    torch.manual_seed(0)
    real = torch.rand(8, 3, 1, 1).expand(-1, -1, 16, 16)
    fake = torch.randn(8, 3, 16, 16, requires_grad=True)
    projected = ProjectedDiscriminator(NETWORK, None, real, bfloat16=False)
    optimizer = torch.optim.Adam(projected.heads.parameters(), 0.01, fused=True)
    ours, theirs = projected.features(real), projected.features(fake)
    for _ in range(10):
        DistributedContext().optimizer_step(
            projected.discriminator_loss(ours, theirs)[0], optimizer
        )
    assert projected.generator_loss(ours) < 0 < projected.generator_loss(theirs)
    projected.generator_loss(theirs).backward()
    assert fake.grad.any()
