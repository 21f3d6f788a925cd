"""The blender against the paper's description in library calls, and the choice of points."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torchvision.ops import roi_align

from coalray.detector.losses.masks import blend, mask_loss, sample_masks
from coalray.detector.losses.task_aligned import Assignment
from coalray.inference import outlines

SIZE = 12
BOXES = torch.tensor([[[0.0, 0, 60, 40], [10.3, 5.5, 14, 33]], [[30, 20, 59, 39.5], [1, 2, 3, 4]]])


@pytest.fixture
def parts():
    torch.manual_seed(0)
    return torch.randn(2, 3, 10, 15), 2 * torch.randn(2, 2, 3, 5, 5)


def test_blending_is_roi_align_weighed_by_the_softmax_of_the_enlarged_attention(parts):
    bases, attention = parts
    crops = roi_align(bases, list(BOXES), SIZE, 1 / 4, sampling_ratio=1, aligned=True)
    weights = F.interpolate(attention.flatten(0, 1), SIZE, mode="bilinear").softmax(dim=1)
    expected = (crops * weights).sum(dim=1).unflatten(0, (2, 2))
    torch.testing.assert_close(blend(bases, attention, BOXES, SIZE), expected, atol=1e-4, rtol=0)


def test_prediction_blends_as_training_does(parts):
    bases, attention = parts
    expected = blend(bases, attention, BOXES, SIZE)
    for image, row in np.ndindex(2, 2):
        box = BOXES[image, row].tolist()
        mask = outlines.blend(bases[image].numpy(), attention[image, row].numpy(), box, SIZE)
        np.testing.assert_allclose(mask, expected[image, row], atol=1e-4)


def samples_of(quality, masks):
    """Sample one image, in which object i tries the points 100 i, 100 i + 1 and so on."""
    rows, tried = quality.shape
    points = 100 * torch.arange(rows)[:, None] + torch.arange(tried)
    boxes = torch.arange(rows)[:, None] + torch.tensor([0.0, 0, 9, 9])
    return sample_masks(Assignment(points[None], quality[None], None), boxes[None], masks[None])


def test_an_object_with_a_mask_learns_it_at_its_three_best_assigned_points():
    quality = torch.tensor([[0.1, 0.5, 0.9, 0.3], [0.5] * 4, [0, 0, 0, 0.2]])
    masks = torch.tensor([1.0, 0, 0.5])[:, None, None].expand(3, SIZE, SIZE)
    samples = samples_of(quality, masks)
    assert samples.candidates[samples.is_used].tolist() == [2, 203, 1, 3]
    assert samples.boxes[samples.is_used][:, 0].tolist() == [0, 2, 0, 0]
    assert samples.masks[samples.is_used][:, 0, 0].tolist() == [1, 0.5, 1, 1]


def test_in_a_crowd_every_object_gets_a_point_before_any_gets_two():
    samples = samples_of(torch.rand(30, 4) + 0.1, torch.ones(30, SIZE, SIZE))
    assert samples.is_used.sum() == 32
    assert set((samples.candidates[0] // 100).tolist()) == set(range(30))


def test_objects_without_a_polygon_give_no_loss():
    samples = samples_of(torch.ones(2, 4), torch.zeros(2, SIZE, SIZE))
    bases = torch.randn(1, 3, 10, 15, requires_grad=True)
    loss = mask_loss(bases, torch.randn(1, 6, 3, 5, 5), samples)
    loss.backward()
    assert loss == 0
    assert not bases.grad.any()
