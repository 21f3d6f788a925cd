import pytest
import torch

from coalray.config.overrides import resolve
from coalray.detector.export import check, to_onnx
from coalray.detector.models.build import build_detector
from coalray.errors import StageError


def test_a_graph_that_disagrees_with_the_network_is_refused():
    network = build_detector(resolve("smoke").detector, 3, (96, 96))
    photos = torch.randint(100, (3, 96, 96, 3), dtype=torch.uint8)
    graph, _ = to_onnx(network)
    check(graph, network, photos)
    network.heads.layers[0].bias.data[0] += 1
    with pytest.raises(StageError, match="boxes differ from PyTorch's"):
        check(graph, network, photos)
