"""Frames per second of the paper's detector in PyTorch, one frame at a time."""

import time
from collections.abc import Callable

import torch

from coalray.config.overrides import resolve
from coalray.detector.models.build import build_detector
from coalray.detector.models.protocol import as_module

_SIDE, _CLASSES = 300, 5
_WARM_UP_FRAMES, _PLAIN_FRAMES, _REPLAYED_FRAMES = 10, 200, 1000


@torch.inference_mode()
def frame_rates(device: torch.device) -> dict[str, float]:
    """Time the untrained network at float16, with the copies to the GPU and back."""
    network = build_detector(resolve("paper").detector, _CLASSES, size=(_SIDE, _SIDE))
    as_module(network).eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    photo = torch.randint(256, (1, _SIDE, _SIDE, 3), dtype=torch.uint8)
    on_gpu = photo.to(device)
    outputs: list[torch.Tensor] = []

    def run() -> None:
        with torch.autocast(device.type, torch.float16, cache_enabled=False):
            outputs[:] = network.detect(on_gpu.permute(0, 3, 1, 2).float())

    def rate(detect: Callable[[], None], frames: int) -> float:
        started = time.perf_counter()
        for _ in range(frames):
            on_gpu.copy_(photo)
            detect()
            for output in outputs:
                output.cpu()
        return round(frames / (time.perf_counter() - started), 1)

    rate(run, _WARM_UP_FRAMES)
    plain = rate(run, _PLAIN_FRAMES)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    return {
        "paper_network_fps": plain,
        "paper_network_fps_with_a_cuda_graph": rate(graph.replay, _REPLAYED_FRAMES),
    }
