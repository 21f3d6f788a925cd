import torch

from coalray.gan.losses.energy_distance import EnergyDistance, descriptors


def browns(count):
    shade = torch.rand(count, 1, 1, 1) * torch.tensor([1.0, 0.7, 0.4]).view(3, 1, 1)
    return 2 * shade.expand(-1, -1, 16, 16) - 1


def test_the_energy_distance_punishes_wrong_colours_and_collapse():
    torch.manual_seed(0)
    distance, others = EnergyDistance(descriptors(browns(100))), browns(100)
    assert abs(distance(descriptors(others))) < 0.1
    assert distance(descriptors(others.flip(1))) > 0.5
    assert distance(descriptors(others.mean(dim=0).expand_as(others))) > 0.5
    distance.remember(descriptors(browns(100).flip(1)))
    assert abs(distance(descriptors(others.flip(1)))) < 0.25
