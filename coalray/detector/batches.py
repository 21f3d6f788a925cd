"""Training photos, decoded once, and the augmented batches that are drawn from them."""

import tempfile
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from coalray.data.images import decode
from coalray.data.sample import Sample
from coalray.detector.detections import as_input
from coalray.detector.loss import BACKGROUND, IGNORED, Targets

_ZOOM = 1.35
_SHIFT = 0.25
_LIGHT = 1.5
_TINT = 1.06
_LEAST_VISIBLE = 0.25


class PhotoBank:
    """Photos at the input's size, in a mapped file, so that a large set cannot exhaust memory."""

    def __init__(
        self, samples: Iterable[Sample], classes: Sequence[str], size: tuple[int, int]
    ) -> None:
        self._rows: list[Tensor] = []
        with tempfile.TemporaryFile() as file:
            for sample in samples:
                file.write(as_input(decode(sample.image), size).tobytes())
                self._rows.append(_rows(sample, classes))
            file.flush()
            self._pixels = np.memmap(file, np.uint8, "r").reshape(-1, size[1], size[0], 3)

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, indices: list[int]) -> list[tuple[Tensor, Tensor]]:
        return [(torch.tensor(self._pixels[index]), self._rows[index]) for index in indices]


def _rows(sample: Sample, classes: Sequence[str]) -> Tensor:
    """Rows of x0, y0, x1, y1, label. A photo with no object has one row of padding."""
    rows = [
        [
            *item.scaled(1 / sample.width, 1 / sample.height).box,
            IGNORED if item.ignored else classes.index(item.label) + 1,
        ]
        for item in sample.instances
    ]
    return torch.tensor(rows or [[0.0, 0, 0, 0, BACKGROUND]])


def collate(photos: list[tuple[Tensor, Tensor]], device: torch.device) -> tuple[Tensor, Targets]:
    images = torch.stack([pixels for pixels, _ in photos]).to(device).movedim(-1, 1).float()
    rows = pad_sequence([rows for _, rows in photos], batch_first=True).to(device)
    return images, Targets(rows[..., :4], rows[..., 4].long())


def augment(images: Tensor, targets: Targets, random: torch.Generator) -> tuple[Tensor, Targets]:
    """What varies on a belt seen from above: which way things lie, their size, place and light."""

    def spread(*shape: int) -> Tensor:
        return 2 * torch.rand(len(images), *shape, generator=random, device=random.device) - 1

    zoom = _ZOOM ** (spread(1) + 0.3 * spread(2)) * torch.where(spread(2) < 0, -1, 1)
    light = _LIGHT ** spread(1, 1, 1) * _TINT ** spread(3, 1, 1)
    images, targets = warp(images, targets, zoom, _SHIFT * spread(2))
    return (images * light).clamp_(0, 255), targets


def warp(images: Tensor, targets: Targets, zoom: Tensor, shift: Tensor) -> tuple[Tensor, Targets]:
    """Move each point p, with the image spanning -1 to 1, to zoom * p + shift. Both are (B, 2)."""
    inverse = torch.cat([torch.diag_embed(1 / zoom), (-shift / zoom)[..., None]], dim=2)
    grid = F.affine_grid(inverse, list(images.shape), align_corners=False)
    level = images.mean(dim=(2, 3), keepdim=True)
    moved = F.grid_sample(images - level, grid, align_corners=False) + level

    corners = 2 * targets.boxes.unflatten(-1, (2, 2)) - 1
    corners = ((corners * zoom[:, None, None] + shift[:, None, None] + 1) / 2).sort(dim=2).values
    inside = corners.clamp(0, 1)
    visible, whole = ((c[:, :, 1] - c[:, :, 0]).prod(dim=-1) for c in (inside, corners))
    labels = torch.where(visible < _LEAST_VISIBLE * whole, IGNORED, targets.labels)
    return moved.contiguous(memory_format=torch.channels_last), Targets(inside.flatten(2), labels)
