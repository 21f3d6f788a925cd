import pytest
import torch

from coalray.gan.losses.adversarial import R1, DiscriminatorScores, WganGp


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_losses_are_eqs_3_and_4():
    real, fake = torch.tensor([1.0, 3.0]), torch.tensor([-1.0, 0.0])
    assert WganGp().generator(fake) == 0.5
    assert WganGp().discriminator(DiscriminatorScores(real, fake)) == pytest.approx(
        -0.5 - 2 + 0.001 * 5
    )


def test_the_penalty_is_taken_between_real_and_fake():
    real, fake, epsilon = torch.randn(2, 3, 2, 2), torch.randn(2, 3, 2, 2), torch.tensor([0.2, 0.9])
    # The gradient of |x|^2 / 2 is x itself.
    penalty = WganGp().penalty(lambda x: x.square().sum(dim=(1, 2, 3)) / 2, real, fake, epsilon)
    between = [e * r + (1 - e) * f for e, r, f in zip(epsilon, real, fake, strict=True)]
    torch.testing.assert_close(penalty, sum((x.norm() - 1) ** 2 for x in between) / 2)


def test_r1_is_the_logistic_loss_with_half_the_squared_gradient_at_real_images():
    real, fake = torch.tensor([1.0, 3.0]), torch.tensor([-2.0, 1.0])
    assert R1().generator(fake) == pytest.approx(-fake.sigmoid().log().mean())
    likelihood = real.sigmoid().log().mean() + (1 - fake.sigmoid()).log().mean()
    assert R1().discriminator(DiscriminatorScores(real, fake)) == pytest.approx(-likelihood)
    images = torch.randn(3, 2, 4, 4)
    penalty = R1().penalty(lambda x: x.square().sum(dim=(1, 2, 3)) / 2, images, -images / 3, None)
    assert penalty.item() == pytest.approx(images.square().sum().item() / 3 / 2)
