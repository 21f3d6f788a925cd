import numpy as np
import pytest
import torch
from torchvision.ops import batched_nms

from coalray.inference.nms import nms


@pytest.mark.parametrize("iou_threshold", [0.2, 0.45, 0.7, 1.0])
def test_nms_agrees_with_torchvision(iou_threshold):
    random = np.random.default_rng(0)
    corners = random.uniform(0, 60, (200, 2))
    boxes = np.hstack([corners, corners + random.uniform(5, 40, (200, 2))])
    class_ids = random.integers(3, size=200)
    scores = torch.linspace(1, 0, 200, dtype=torch.float64)
    clusters = nms(boxes, class_ids, keepable=np.full(200, True), iou_threshold=iou_threshold)
    expected = batched_nms(torch.tensor(boxes), scores, torch.tensor(class_ids), iou_threshold)
    assert [cluster.kept for cluster in clusters] == expected.tolist()
