"""`model.json`: all that a model folder says of itself."""

from typing import ClassVar

from pydantic import BaseModel, ConfigDict, Field

from coalray.errors import UserError
from coalray.evaluation.scores import Scores
from coalray.evaluation.thresholds import Calibration
from coalray.inference.preprocessing import Preprocessing
from coalray.store.folder import Folder
from coalray.store.manifest import Manifest, write_files
from coalray.store.snapshots import Snapshot

ONNX, WEIGHTS = "model.onnx", "model.safetensors"


class Postprocessing(BaseModel):
    """How the network's candidate boxes become detections."""

    nms_iou: float = 0.45
    box_voting: bool


class ModelCard(Manifest):
    model_config = ConfigDict(extra="allow")  # A copy of the model keeps fields that others added.

    FILE: ClassVar[str] = "model.json"

    classes: list[str]
    preprocessing: Preprocessing
    thresholds: dict[str, float]
    """By class, the least confidence that is reported unless the caller asks for another."""
    network: Snapshot
    """The settings from which the PyTorch network can be built again. Prediction reads none."""
    outputs: list[str]
    """The names of the ONNX graph's outputs."""
    postprocessing: Postprocessing
    scores: dict[str, Scores] = Field(default_factory=dict)
    """By split."""
    calibration: Calibration | None = None
    """Hits and false alarms on validation, from which other thresholds can be chosen."""
    seen_photos: list[str] = Field(default_factory=list)
    """Fingerprints of the photos that it was trained or chosen on, so that scoring avoids them."""

    def copy_model(self, source: Folder, target: Folder) -> None:
        """The files in `source`, with this card."""
        write_files(target, {name: self.read(source, name) for name in self.files})
        self.save(target)


def find_model(folder: Folder) -> tuple[Folder, ModelCard]:
    """The model in a model folder or a run folder."""
    for candidate in folder, folder / "model":
        if card := ModelCard.find(candidate):
            return candidate, card
    raise UserError(
        f"There is no model in {folder}: looked for model.json and model/model.json. "
        "Give a finished run's folder, or its model folder."
    )
