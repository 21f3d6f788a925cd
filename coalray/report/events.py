"""Copies a run folder's training histories into TensorBoard's event files as they grow.

Trainers write no event files themselves: a bucket cannot be appended to, and TensorBoard does not
notice new files in one.
"""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import summary_v2 as hparams
from tensorboard.summary.writer.record_writer import RecordWriter

from coalray.data.images import peek
from coalray.gan.trials import Trial
from coalray.store.folder import Folder
from coalray.store.manifest import Manifest
from coalray.training.history import History, StepMetrics, sheet_name

_STAGES = "generators", "detectors", "sweep"
_EVENT_FILE = "events.out.tfevents.0"
_SHORT_FINGERPRINT = 6
_TRIAL_METRICS = "score", "kid", "fid", "recall", "diversity"


@dataclass
class _Copied:
    """How much of one training has been copied."""

    last_loss_step: float = 0
    last_evaluation_step: float = 0
    finished: bool = False


class EventMirror:
    def __init__(self, run: Folder, target: Path) -> None:
        self._run, self._target = run, target
        self._copied: dict[str, _Copied] = {}

    def update(self) -> None:
        for stage in _STAGES:
            files = {f"{stage}/{name}" for name in (self._run / stage).files()}
            for path, _, name in sorted(file.rpartition("/") for file in files):
                is_training = name in (History.FILE, Trial.FILE)
                if is_training and not self._copied.get(path, _Copied()).finished:
                    self._copy(path)
                    self._copied[path].finished = f"{path}/{Manifest.FILE}" in files

    def _copy(self, path: str) -> None:
        """Append whatever is new in the history of the training at `path`."""
        folder = self._run / path
        trial = Trial.find(folder)
        history = History.find(folder) or History()
        copied = self._copied.get(path, _Copied())
        parent, _, fingerprint = path.rpartition("/")
        short = fingerprint[:_SHORT_FINGERPRINT]
        name = f"{parent}/{short}"
        summaries = []
        if trial:
            name = f"{parent}/trial {trial.number} seed {trial.seed} {short}"
            if path not in self._copied:
                title = parent.partition("/")[2]
                row_name = f"{trial.number}, seed {trial.seed}, {title} {short}"
                summaries.append((0.0, self._hparams_row(trial, row_name)))
        losses = _after(copied.last_loss_step, history.losses)
        evaluations = _after(copied.last_evaluation_step, history.evaluations)
        summaries += [(point["step"], _scalars("training", point)) for point in losses]
        for point in evaluations:
            samples = folder.read(sheet_name(int(point["step"])))
            summaries.append((point["step"], _scalars("quality", point)))
            summaries.append((point["step"], _picture(samples)))
        self._append(name, summaries)
        if losses:
            copied.last_loss_step = losses[-1]["step"]
        if evaluations:
            copied.last_evaluation_step = evaluations[-1]["step"]
        self._copied[path] = copied

    def _hparams_row(self, trial: Trial, name: str) -> Any:
        """Return a trial's row of the HParams table. The first also writes the table's columns."""
        values = trial.choice.model_dump() | {"dsam": trial.choice.placement, "seed": trial.seed}
        if not (self._target / "sweep" / _EVENT_FILE).exists():
            self._append("sweep", [(0.0, _hparams_columns(list(values)))])
        return hparams.hparams_pb(values, name)

    def _append(self, name: str, summaries: list[tuple[float, Any]]) -> None:
        (self._target / name).mkdir(parents=True, exist_ok=True)
        with (self._target / name / _EVENT_FILE).open("ab") as file:
            writer = RecordWriter(file)
            for step, summary in summaries:
                event = Event(wall_time=time.time(), step=int(step), summary=summary)
                writer.write(event.SerializeToString())


def _after(step: float, points: list[StepMetrics]) -> list[StepMetrics]:
    return [point for point in points if point["step"] > step]


def _scalars(group: str, point: StepMetrics) -> Any:
    values = [
        Summary.Value(tag=f"{group}/{name}", simple_value=value)
        for name, value in point.items()
        if name != "step"
    ]
    return Summary(value=values)


def _picture(data: bytes) -> Any:
    width, height = peek(data).size
    image = Summary.Image(width=width, height=height, encoded_image_string=data)
    return Summary(value=[Summary.Value(tag="samples", image=image)])


def _hparams_columns(settings: list[str]) -> Any:
    return hparams.hparams_config_pb(
        [hparams.HParam(name) for name in settings],
        [hparams.Metric(f"quality/{name}", display_name=name) for name in _TRIAL_METRICS],
    )
