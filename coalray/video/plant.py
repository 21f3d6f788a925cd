"""The plant file, which names the cameras, their rules and the outputs of one watch."""

import socket
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    ValidationError,
    field_validator,
    model_validator,
)

from coalray.config.section import Section
from coalray.errors import UserError
from coalray.video.region import Region

AlarmLevel = Literal["warn", "stop"]
Text = Annotated[str, Field(min_length=1)]


def _check_coordinate(value: float) -> float:
    # A belt may be wider than the frame, so a corner may lie up to one frame outside it.
    if not -1 <= value <= 2:
        raise ValueError("Give a fraction of the frame, such as 0.25, and not pixels")
    return value


Coordinate = Annotated[float, AfterValidator(_check_coordinate)]


class ClassRule(Section):
    level: AlarmLevel = "warn"
    min_size_mm: NonNegativeFloat | None = None
    """This replaces the camera's least size."""

    @model_validator(mode="before")
    @classmethod
    def _accept_level_alone(cls, value: object) -> object:
        return {"level": value} if isinstance(value, str) else value


class CameraSettings(Section):
    name: Text
    video: str
    model: str | None = None
    """This replaces the plant's model."""
    fps: Annotated[float, Field(ge=0.001, le=1000)] | None = None
    """The frame rate of a folder of frames."""
    region: list[tuple[Coordinate, Coordinate]] = Field(
        default=[(0, 0), (1, 0), (1, 1), (0, 1)], min_length=3
    )
    """The corners of the belt in order, as x and y in fractions of the frame."""
    alarms: dict[str, ClassRule] | None = Field(default=None, min_length=1)
    """The classes that raise alarms. By default all but coal do, at the level `warn`."""
    belt_width_mm: PositiveFloat | None = None
    belt_angle: Annotated[float, Field(ge=-360, le=360)] | None = None
    """The direction of the belt in the picture, in degrees anticlockwise from horizontal."""
    min_size_mm: NonNegativeFloat = 0
    min_size_px: NonNegativeFloat = 0
    fault_level: AlarmLevel = "warn"
    max_lag: PositiveFloat = 1
    """It is a fault if the belt passes unexamined for more seconds than this."""
    annotated: Path | None = None

    @field_validator("alarms", mode="before")
    @classmethod
    def _accept_classes_alone(cls, value: object) -> object:
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            return dict.fromkeys(value, "warn")
        return value

    @field_validator("region")
    @classmethod
    def _check_region(cls, corners: list[tuple[float, float]]) -> list[tuple[float, float]]:
        Region(corners).check()
        return corners

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        sizes = [self.min_size_mm, *(rule.min_size_mm for rule in (self.alarms or {}).values())]
        if any(sizes) and self.belt_width_mm is None:
            raise ValueError("min_size_mm needs belt_width_mm")
        if self.belt_width_mm and self.belt_angle is None:
            raise ValueError(
                "belt_width_mm needs belt_angle, which is 90 if the belt runs up or down the "
                "picture, and 0 if it runs sideways"
            )
        return self

    @property
    def live(self) -> bool:
        return "://" in self.video


class Plant(Section):
    name: Text
    """Events and MQTT topics carry this name, and undelivered events wait under it."""
    model: str | None = None
    cameras: list[CameraSettings] = Field(min_length=1)
    history: Path = Path("alarms")
    """The folder of the history and the evidence."""
    evidence_mb: NonNegativeFloat = 500
    webhook: str | None = None
    mqtt: str | None = None
    metrics: str | None = None
    """Where Prometheus metrics are served, as PORT or HOST:PORT."""
    heartbeat: Annotated[float, Field(ge=0, le=86_400)] = 5
    """The seconds between two heartbeats. 0 sends none."""
    late_after: PositiveFloat = 10
    """An event that is sent more than this many seconds after it was raised is marked as late."""
    _is_named_by_file: bool = False

    @model_validator(mode="after")
    def _check_cameras(self) -> Self:
        names = [camera.name for camera in self.cameras]
        for camera in self.cameras:
            if names.count(camera.name) > 1:
                raise ValueError(f"two cameras are named '{camera.name}'")
            if not (camera.model or self.model):
                raise ValueError(f"there is no `model` for the camera '{camera.name}'")
        return self

    @property
    def live(self) -> bool:
        return any(camera.live for camera in self.cameras)

    @property
    def topic_name(self) -> str:
        """Its name in MQTT topics. Many machines on one broker may each have a plant.yaml."""
        return f"{socket.gethostname()}-{self.name}" if self._is_named_by_file else self.name

    def model_of(self, camera: CameraSettings) -> str:
        model = camera.model or self.model
        assert model
        return model

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a plant file. Its messages quote no value, since a value may hold a password."""
        tree = _read_yaml(path)
        try:
            plant = cls.model_validate({"name": path.stem} | tree)
        except ValidationError as error:
            raise UserError(f"In {path}, {first_fault_without_value(error)}.") from None
        plant._is_named_by_file = "name" not in tree
        return plant._relative_to(path.parent)

    def _relative_to(self, folder: Path) -> Self:
        """Start relative paths at the plant file's folder, since a service starts anywhere."""

        def locate(address: str | None) -> str | None:
            if not address or "://" in address:
                return address
            return str(folder / Path(address).expanduser())

        cameras = []
        for camera in self.cameras:
            annotated = camera.annotated and folder / camera.annotated.expanduser()
            paths = {"video": locate(camera.video), "model": locate(camera.model)}
            cameras.append(camera.model_copy(update=paths | {"annotated": annotated}))
        history = folder / self.history.expanduser()
        return self.model_copy(
            update={"cameras": cameras, "model": locate(self.model), "history": history}
        )


class _TextLoader(yaml.BaseLoader):
    """Reads every value as text, so that a camera named `01` or a class named `no` keeps its name.

    It refuses a key that is given twice, where YAML would drop the first without a word.
    """

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                problem = f"`{key.value}` is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return mapping


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        tree = yaml.load(path.read_bytes(), _TextLoader)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"In {path}, line {line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise UserError(f"{path} is not text in UTF-8. Save it in that encoding.") from None
    if not isinstance(tree, dict):
        raise UserError(f"{path} must hold 'name: value' lines, with a list of `cameras`.")
    return tree


def first_fault_without_value(error: ValidationError) -> str:
    """Say where the first fault is, and what is wrong there, without quoting the value."""
    # A misspelt key also causes a missing one, and it is the misspelling that helps.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        message = "there is no such setting"
    place = ", ".join(
        f"item {part + 1}" if isinstance(part, int) else part for part in fault["loc"]
    )
    return f"{place}: {message}" if place else message
