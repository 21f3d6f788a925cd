"""Checkpoints that carry their own checksum. The newest two are kept, so one may be damaged."""

import json
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from coalray.data.manifest import checksum
from coalray.data.storage import Folder

Parts = Mapping[str, nn.Module | Optimizer]
History = list[dict[str, float]]

_NAME = re.compile(r"(?P<step>\d{9})-(?P<checksum>[0-9a-f]{16})\.safetensors")
_KEPT = 2
logger = logging.getLogger(__name__)


def serialize(tensors: Mapping[str, Tensor]) -> bytes:
    return safetensors.torch.save({k: v.detach().cpu().contiguous() for k, v in tensors.items()})


@dataclass(frozen=True)
class Checkpoints:
    folder: Folder

    def save(self, step: int, parts: Parts, history: History) -> None:
        text = bytearray(json.dumps(history).encode())
        tensors = {"history": torch.frombuffer(text, dtype=torch.uint8)}
        for name, part in parts.items():
            tensors |= {f"{name}/{key}": value for key, value in _tensors_of(part).items()}
        data = serialize(tensors)
        self.folder.write(f"{step:09d}-{checksum(data)[:16]}.safetensors", data)
        # A later one than this can only be damaged, or training would have resumed from it.
        sound = [match[0] for match in self._stored() if int(match["step"]) <= step][:_KEPT]
        for match in self._stored():
            if match[0] not in sound:
                self.folder.remove(match[0])

    def restore(self, parts: Parts) -> tuple[int, History]:
        """Load the newest sound checkpoint. Gives the steps done, which is 0 if there is none."""
        for match in self._stored():
            data = self.folder.read(match[0])
            if not checksum(data).startswith(match["checksum"]):
                logger.warning("Passing over the damaged checkpoint %s/%s", self.folder, match[0])
                continue
            tensors = safetensors.torch.load(data)
            for name, part in parts.items():
                own = {k: v for k, v in tensors.items() if k.startswith(f"{name}/")}
                _load_into(part, {k.removeprefix(f"{name}/"): v for k, v in own.items()})
            return int(match["step"]), json.loads(tensors["history"].numpy().tobytes())
        return 0, []

    def _stored(self) -> list[re.Match[str]]:
        """Newest first."""
        return [match for name in self.folder.files()[::-1] if (match := _NAME.fullmatch(name))]


def _tensors_of(part: nn.Module | Optimizer) -> dict[str, Tensor]:
    if isinstance(part, nn.Module):
        return part.state_dict()
    # An optimizer's other half, its rates, follows from the settings and the step.
    state = part.state_dict()["state"]
    return {f"{index}.{key}": value for index in state for key, value in state[index].items()}


def _load_into(part: nn.Module | Optimizer, tensors: dict[str, Tensor]) -> None:
    if isinstance(part, nn.Module):
        part.load_state_dict(tensors)
        return
    parameters = [parameter for group in part.param_groups for parameter in group["params"]]
    state: dict[int, dict[str, Tensor]] = {}
    for name, value in tensors.items():
        index, key = name.split(".")
        # Fused optimizers walk a parameter and its moments as flat memory: layouts must agree.
        laid_out = torch.empty_like(parameters[int(index)]).copy_(value) if value.ndim else value
        state.setdefault(int(index), {})[key] = laid_out
    part.load_state_dict({**part.state_dict(), "state": state})
