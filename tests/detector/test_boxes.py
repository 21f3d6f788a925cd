import torch
from torchvision.ops import box_iou, generalized_box_iou

from coalray.detector.boxes import generalized_iou, overlap


def test_iou_and_giou_agree_with_torchvision():
    torch.manual_seed(0)
    corners = 60 * torch.rand(2, 30, 2)
    a, b = torch.cat([corners, corners + 1 + 40 * torch.rand(2, 30, 2)], dim=2)
    torch.testing.assert_close(overlap(a[:, None], b).iou, box_iou(a, b))
    torch.testing.assert_close(generalized_iou(a[:, None], b), generalized_box_iou(a, b))


def test_empty_boxes_give_finite_values_and_gradients_where_torchvision_gives_nan():
    padding = torch.zeros(1, 4)
    line = torch.tensor([[5.0, 2, 5, 9]], requires_grad=True)
    assert box_iou(padding, line).isnan().all()
    assert overlap(padding, line).iou.item() == 0
    generalized_iou(line, padding).sum().backward()
    assert line.grad.isfinite().all()
