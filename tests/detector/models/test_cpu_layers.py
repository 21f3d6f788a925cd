import copy

import pytest
import timm
import torch
from torch import nn

from coalray.detector.models.cpu_layers import speed_up_on_cpu


def outputs_and_gradients(module, x):
    y = module(x)
    direction = torch.randn(y.shape, generator=torch.Generator().manual_seed(0))
    return y, torch.autograd.grad((y * direction).sum(), [x, *module.parameters()])


def assert_same_when_sped_up(module, *shape):
    faster = copy.deepcopy(module)
    speed_up_on_cpu(faster)
    assert type(faster) is not type(module)
    x = torch.randn(2, *shape).to(memory_format=torch.channels_last).requires_grad_()
    expected, actual = (outputs_and_gradients(one, x) for one in (module, faster))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kernel, stride", [(3, 2), (5, 1), (5, 2), (7, 1), (7, 2)])
@pytest.mark.parametrize("height, width", [(1, 1), (2, 3), (7, 8), (14, 15)])
def test_a_depthwise_layer_keeps_its_output_and_gradients(kernel, stride, height, width):
    layer = nn.Conv2d(8, 8, kernel, stride, kernel // 2, groups=8, bias=False)
    assert_same_when_sped_up(layer, 8, height, width)


def test_squeeze_and_excitation_keeps_its_output_and_gradients():
    assert_same_when_sped_up(timm.create_model("mobilenetv3_large_100").blocks[2][0].se, 72, 5, 6)


def test_other_convolutions_are_left_alone():
    layers = nn.Sequential(
        nn.Conv2d(8, 8, 5, padding=2, groups=2, bias=False),
        nn.Conv2d(8, 8, 5, padding=4, dilation=2, groups=8, bias=False),
        nn.Conv2d(8, 8, 5, padding=2, groups=8),
    )
    speed_up_on_cpu(layers)
    assert {type(layer) for layer in layers} == {nn.Conv2d}
