"""The model card, `model.json`, which holds all that is needed to use a model's files."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from pydantic import ConfigDict, Field

from coalray.data.frames.trace import Trace
from coalray.errors import UserError
from coalray.evaluation.scores import Scores
from coalray.evaluation.thresholds import Calibration
from coalray.inference.postprocessing import Postprocessing
from coalray.inference.preprocessing import Preprocessing
from coalray.store.folder import Folder
from coalray.store.manifest import Manifest, write_files
from coalray.store.snapshots import Snapshot

ONNX = "model.onnx"
WEIGHTS = "model.safetensors"
ONNX_INPUT = "photos"
"""The name of the graph's input, which takes preprocessed photos as (B, H, W, 3) bytes."""


class SeenPhotos(NamedTuple):
    """The fingerprints of the photos that have shaped a model, and so cannot score it fairly."""

    trained: frozenset[str] = frozenset()
    validated: frozenset[str] = frozenset()
    """These set its thresholds and chose it, but it never trained on them."""
    held_back: frozenset[str] = frozenset()
    """These were gaps between its splits, so they are the frames next to those that it saw."""
    traces: Mapping[str, Trace] = {}
    """What is recorded of each trained and validated photo, to recognise its film."""
    pseudo_labelled: frozenset[str] = frozenset()
    """Those of the trained photos that had no labels but a teacher's."""

    @property
    def labelled(self) -> frozenset[str]:
        """The trained photos that came with labels."""
        return self.trained - self.pseudo_labelled

    @property
    def all(self) -> frozenset[str]:
        return self.trained | self.validated | self.held_back

    def with_pseudo_labelled(self, traces: Mapping[str, Trace]) -> "SeenPhotos":
        """Add pseudo-labelled frames, which are given as their traces by their fingerprints."""
        added = frozenset(traces)
        return SeenPhotos(
            self.trained | added,
            self.validated - added,
            self.held_back - added,
            {**traces, **self.traces},
            self.pseudo_labelled | (added - self.trained),
        )


def model_name(version: int | None) -> str:
    return f"version {version}" if version else "an unnumbered model"


class ModelCard(Manifest):
    model_config = ConfigDict(extra="allow")  # A copy of the model keeps fields that others added.

    FILE: ClassVar[str] = "model.json"

    classes: list[str]
    preprocessing: Preprocessing
    thresholds: dict[str, float]
    """The lowest confidence that is reported for each class, unless the caller gives another."""
    network: Snapshot
    """The settings from which the PyTorch network can be built again. Prediction reads none."""
    outputs: list[str]
    """The names of the ONNX graph's outputs."""
    postprocessing: Postprocessing
    scores: dict[str, Scores] = Field(default_factory=dict)
    """The model's scores on each split that it was evaluated on."""
    calibration: Calibration | None = None
    """Hits and false alarms on validation, from which other thresholds can be chosen."""
    version: int | None = None
    """Its number in the run that made it. A detector that was never a candidate has none."""
    seen_photos: list[str] | None = Field(default_factory=list)
    """Fingerprints of the photos that it was trained or chosen on, or None if that is unknown."""
    validation_photos: list[str] = Field(default_factory=list)
    """Those among them that it was only chosen on."""
    held_back_photos: list[str] = Field(default_factory=list)
    """Those among them that it did not see itself, but that lay between its splits."""
    pseudo_labelled_photos: list[str] = Field(default_factory=list, exclude_if=lambda own: not own)
    """Those among them that it trained on with no labels but a teacher's."""
    traces: dict[str, Trace] = Field(default_factory=dict, exclude_if=lambda traces: not traces)
    """For each photo that it was trained or chosen on, what recognises the film that it is from."""
    threshold_clips: list[str] = Field(default_factory=list, exclude_if=lambda clips: not clips)
    """Fingerprints of the clips of clear film on which `thresholds` met a false-alarm budget."""

    @property
    def seen(self) -> SeenPhotos:
        validated, held_back = frozenset(self.validation_photos), frozenset(self.held_back_photos)
        trained = frozenset(self.seen_photos or ()) - validated - held_back
        return SeenPhotos(
            trained, validated, held_back, self.traces, frozenset(self.pseudo_labelled_photos)
        )

    def record_seen(self, seen: SeenPhotos) -> None:
        self.seen_photos = sorted(seen.all)
        self.validation_photos = sorted(seen.validated)
        self.held_back_photos = sorted(seen.held_back)
        self.pseudo_labelled_photos = sorted(seen.pseudo_labelled)
        self.traces = dict(sorted(seen.traces.items()))

    def copy_model(self, source: Folder, target: Folder) -> None:
        """Copy the model's files from `source` to `target`, and save this card beside them."""
        write_files(target, {name: self.read(source, name) for name in self.files})
        self.save(target)


def find_model(folder: Folder) -> tuple[Folder, ModelCard]:
    """Find the model in a model folder or a run folder, and return its own folder and its card."""
    for candidate in folder, folder / "model":
        card = ModelCard.find(candidate)
        if card:
            return candidate, card
    raise UserError(
        f"There is no model in {folder}: looked for model.json and model/model.json. "
        "Give a finished run's folder, or its model folder."
    )
