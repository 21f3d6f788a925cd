"""A run folder's journals, copied into TensorBoard's event files as they grow.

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
_TRIAL_FIGURES = "score", "kid", "fid", "recall", "diversity"


@dataclass
class _Copied:
    """How far one training has been copied."""

    losses: float = 0
    reviews: float = 0
    """Both the last step."""
    finished: bool = False


class EventMirror:
    def __init__(self, run: Folder, target: Path) -> None:
        self._run, self._target = run, target
        self._copied: dict[str, _Copied] = {}

    def update(self) -> None:
        for stage in _STAGES:
            files = {f"{stage}/{name}" for name in (self._run / stage).files()}
            for path, _, name in sorted(file.rpartition("/") for file in files):
                if (
                    name in (History.FILE, Trial.FILE)
                    and not self._copied.get(path, _Copied()).finished
                ):
                    self._copy(path)
                    self._copied[path].finished = f"{path}/{Manifest.FILE}" in files

    def _copy(self, path: str) -> None:
        folder, trial = self._run / path, Trial.find(self._run / path)
        history = History.find(folder) or History()
        copied, summaries = self._copied.get(path, _Copied()), []
        stage, _, fingerprint = path.rpartition("/")
        name = f"{stage}/{fingerprint[:6]}"
        if trial:
            name = f"{stage}/trial {trial.number} seed {trial.seed} {fingerprint[:6]}"
        if trial and path not in self._copied:
            values = trial.choice.model_dump() | {
                "dsam": trial.choice.placement,
                "seed": trial.seed,
            }
            row = f"{trial.number}, seed {trial.seed}, {stage.partition('/')[2]} {fingerprint[:6]}"
            if not (self._target / "sweep/events.out.tfevents.0").exists():
                self._append("sweep", [(0.0, _columns(list(values)))])
            summaries.append((0.0, hparams.hparams_pb(values, row)))
        losses = [point for point in history.losses if point["step"] > copied.losses]
        reviews = [point for point in history.evaluations if point["step"] > copied.reviews]
        summaries += [(point["step"], _scalars("training", point)) for point in losses]
        for point in reviews:
            summaries.append((point["step"], _scalars("quality", point)))
            summaries.append((point["step"], _picture(folder.read(sheet_name(int(point["step"]))))))
        self._append(name, summaries)
        self._copied[path] = _Copied(
            losses[-1]["step"] if losses else copied.losses,
            reviews[-1]["step"] if reviews else copied.reviews,
        )

    def _append(self, name: str, summaries: list[tuple[float, Any]]) -> None:
        (self._target / name).mkdir(parents=True, exist_ok=True)
        with (self._target / name / "events.out.tfevents.0").open("ab") as file:
            writer = RecordWriter(file)
            for step, summary in summaries:
                event = Event(wall_time=time.time(), step=int(step), summary=summary)
                writer.write(event.SerializeToString())


def _scalars(group: str, point: StepMetrics) -> Any:
    figures = {f"{group}/{name}": value for name, value in point.items() if name != "step"}
    return Summary(value=[Summary.Value(tag=t, simple_value=v) for t, v in figures.items()])


def _picture(data: bytes) -> Any:
    width, height = peek(data).size
    image = Summary.Image(width=width, height=height, encoded_image_string=data)
    return Summary(value=[Summary.Value(tag="samples", image=image)])


def _columns(settings: list[str]) -> Any:
    return hparams.hparams_config_pb(
        [hparams.HParam(name) for name in settings],
        [hparams.Metric(f"quality/{name}", display_name=name) for name in _TRIAL_FIGURES],
    )
