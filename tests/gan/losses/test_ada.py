import torch

from coalray.gan.losses.ada import ADA
from coalray.gan.losses.adversarial import DiscriminatorScores
from coalray.training.distributed import DistributedContext


def test_p_rises_to_its_cap_while_r_t_is_high_and_falls_when_it_is_low():
    ada = ADA(max_p=0.5, examples=1, batch=100)
    ahead = DiscriminatorScores(real=torch.tensor([5.0, 6]), fake=torch.tensor([3.0, 4]))
    level = DiscriminatorScores(real=torch.tensor([3.0, 6]), fake=torch.tensor([3.0, 6]))
    tenths = []
    for scores in [ahead] * 7 + [level] * 7:
        ada.adapt(scores, DistributedContext())
        tenths.append(round(10 * ada.p.item()))
    assert tenths == [1, 2, 3, 4, 5, 5, 5, 4, 3, 2, 1, 0, 0, 0]


def test_ada_spares_some_images_keeps_masks_and_passes_gradients():
    images = torch.cat([torch.rand(400, 3, 16, 16), torch.ones(400, 1, 16, 16)], 1).requires_grad_()
    ada, random = ADA(0.8, 1, 1), torch.Generator().manual_seed(0)
    torch.testing.assert_close(ada(images, random), images)
    ada.p.fill_(0.2)
    changed = ada(images, random)
    spared = torch.isclose(changed, images, atol=1e-5).flatten(1).all(dim=1)
    assert 0.8**7 - 0.05 < spared.float().mean() < 0.5
    assert (changed[:, 3] == 1).all()
    changed.square().sum().backward()
    assert images.grad.flatten(1).any(dim=1).all()
