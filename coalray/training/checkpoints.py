"""Checkpoints whose names hold their checksums. Two are kept, in case the newest is damaged."""

import re
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Self

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from coalray.store.fingerprints import checksum
from coalray.store.folder import Folder
from coalray.training.history import History

TrainingState = Mapping[str, nn.Module | Optimizer]
"""All that a training changes. The keys are stored in checkpoints, so they never change."""

_NAME = re.compile(r"(?P<step>\d{9})-(?P<checksum>[0-9a-f]{16})\.safetensors")
_KEPT = 2
_HISTORY_KEY = "journal"


def serialize(tensors: Mapping[str, Tensor]) -> bytes:
    return safetensors.torch.save({k: v.detach().cpu().contiguous() for k, v in tensors.items()})


class Restored(NamedTuple):
    steps_done: int
    history: History
    damaged: list[str]
    """The newer checkpoints that were passed over."""


@dataclass(frozen=True)
class Checkpoints:
    folder: Folder

    def save(self, step: int, state: TrainingState, history: History) -> None:
        self.upload(step, _serialize_state(state, history))

    def upload(self, step: int, data: bytes) -> None:
        self.folder.write(f"{step:09d}-{checksum(data)[:16]}.safetensors", data)
        # A later checkpoint than this one is damaged, or training would have resumed from it.
        sound = [match[0] for match in self._stored() if int(match["step"]) <= step][:_KEPT]
        for name in set(self.folder.files()) - set(sound):  # This removes half-written files too.
            self.folder.remove(name)

    def restore(self, state: TrainingState) -> Restored:
        """Load the newest sound checkpoint, if there is one."""
        damaged = []
        for match in self._stored():
            data = self.folder.read(match[0])
            if not checksum(data).startswith(match["checksum"]):
                damaged.append(match[0])
                continue
            tensors = safetensors.torch.load(data)
            for name, part in state.items():
                _load_into(part, _with_prefix(tensors, f"{name}/"))
            text = tensors[_HISTORY_KEY].numpy().tobytes()
            history = History.parse(text, f"{self.folder}/{match[0]}")
            return Restored(int(match["step"]), history, damaged)
        return Restored(0, History(), damaged)

    def _stored(self) -> list[re.Match[str]]:
        """List the checkpoints, the newest first."""
        matches = map(_NAME.fullmatch, reversed(self.folder.files()))
        return [match for match in matches if match]


class BackgroundSaver:
    """Uploads checkpoints one at a time, while the training goes on.

    An upload that fails raises its error at the next save, or at the end of the block.
    """

    def __init__(self, checkpoints: Checkpoints) -> None:
        self._checkpoints = checkpoints
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._upload: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._thread.shutdown()
        if error_type is None:
            self._wait()

    def save(self, step: int, state: TrainingState, history: History) -> None:
        """Copy the state, which the next step may change, and start to upload the copy."""
        self._wait()
        data = _serialize_state(state, history)
        self._upload = self._thread.submit(self._checkpoints.upload, step, data)

    def _wait(self) -> None:
        if self._upload:
            self._upload.result()


def _serialize_state(state: TrainingState, history: History) -> bytes:
    text = bytearray(history.model_dump_json().encode())
    tensors = {_HISTORY_KEY: torch.frombuffer(text, dtype=torch.uint8)}
    for name, part in state.items():
        tensors |= {f"{name}/{key}": value for key, value in _tensors_of(part).items()}
    return serialize(tensors)


def _tensors_of(part: nn.Module | Optimizer) -> dict[str, Tensor]:
    if isinstance(part, nn.Module):
        return part.state_dict()
    # The learning rates are not stored, because they follow from the settings and the step.
    state = part.state_dict()["state"]
    return {f"{index}.{key}": value for index in state for key, value in state[index].items()}


def _with_prefix(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Take the tensors whose names start with a prefix, and remove it from their names."""
    return {key.removeprefix(prefix): tensors[key] for key in tensors if key.startswith(prefix)}


def _load_into(part: nn.Module | Optimizer, tensors: dict[str, Tensor]) -> None:
    if isinstance(part, nn.Module):
        part.load_state_dict(tensors)
        return
    parameters = [parameter for group in part.param_groups for parameter in group["params"]]
    state: dict[int, dict[str, Tensor]] = {}
    for name, value in tensors.items():
        index, key = name.split(".")
        # A fused optimizer walks a parameter and its moments as flat memory, so they must have
        # the same layout.
        laid_out = torch.empty_like(parameters[int(index)]).copy_(value) if value.ndim else value
        state.setdefault(int(index), {})[key] = laid_out
    part.load_state_dict({**part.state_dict(), "state": state})
