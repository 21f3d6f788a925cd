"""`model.json`: all that a model folder says of itself."""

from typing import ClassVar, Literal

from pydantic import BaseModel, Field

from coalray.config.settings import NetworkSettings
from coalray.data.manifest import Manifest
from coalray.data.storage import Folder
from coalray.detector.scoring import Scores
from coalray.errors import UserError

ONNX, WEIGHTS = "model.onnx", "model.safetensors"


class Preprocessing(BaseModel):
    """The upright RGB photo is stretched to this size. The network normalises it itself."""

    width: int
    height: int
    resample: Literal["bilinear"] = "bilinear"

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height


class ModelCard(Manifest):
    FILE: ClassVar[str] = "model.json"

    classes: list[str]
    preprocessing: Preprocessing
    thresholds: dict[str, float]
    """By class, the least confidence that is reported unless the caller asks for another."""
    network: NetworkSettings
    scores: dict[str, Scores] = Field(default_factory=dict)
    """By split."""
    seen_photos: list[str] = Field(default_factory=list)
    """Fingerprints of the photos that it was trained or chosen on, so that scoring avoids them."""


def find_model(folder: Folder) -> tuple[Folder, ModelCard]:
    """The model in a model folder or a run folder."""
    for candidate in folder, folder / "model":
        if card := ModelCard.find(candidate):
            return candidate, card
    raise UserError(
        f"There is no model in {folder}: looked for model.json and model/model.json. "
        "Give a finished run's folder, or its model folder."
    )
