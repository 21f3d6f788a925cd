import pytest
import torch
from torchvision.ops import masks_to_boxes

from coalray.config.overrides import resolve
from coalray.detector.batches import augment, warp
from coalray.detector.job import input_size
from coalray.detector.loss import IGNORED, Targets
from coalray.detector.training import learning_rate


def lit_box(count):
    images = torch.zeros(count, 3, 80, 120)
    images[:, :, 16:32, 30:72] = 150
    box = torch.tensor([30 / 120, 16 / 80, 72 / 120, 32 / 80])
    return images, Targets(box.expand(count, 1, 4), torch.ones(count, 1, dtype=torch.long))


def test_boxes_follow_their_pixels_through_augmentation():
    images, targets = augment(*lit_box(40), torch.Generator().manual_seed(0))
    lit = images[:, 0] > images[:, 0].amax(dim=(1, 2), keepdim=True) / 2
    expected = masks_to_boxes(lit) + torch.tensor([0, 0, 1, 1])
    moved = targets.boxes[:, 0] * torch.tensor([120, 80, 120, 80])
    torch.testing.assert_close(moved, expected, atol=1.01, rtol=0)
    centres = (moved[:, 1] + moved[:, 3]) / 2
    assert (centres < 40).any() and (centres > 40).any()


def test_an_object_pushed_mostly_out_of_the_picture_is_ignored():
    shift = torch.tensor([[-0.6, 0], [-1.1, 0]])
    assert warp(*lit_box(2), torch.ones(2, 2), shift)[1].labels.tolist() == [[1], [IGNORED]]


def test_the_papers_rate_falls_tenfold_at_20000_and_30000_steps():
    paper = resolve("paper").detector
    rates = [learning_rate(step, paper) for step in (0, 19_999, 20_000, 29_999, 30_000)]
    assert rates == pytest.approx([1e-3, 1e-3, 1e-4, 1e-4, 1e-5])


@pytest.mark.parametrize("preset, size", [("cpu", (288, 160)), ("paper", (300, 300))])
def test_the_input_keeps_the_photos_shape_except_in_the_paper(preset, size):
    assert input_size([(704, 421)], resolve(preset).detector) == size
