"""What a detector found in a photo. Scoring, video and the endpoint all use this type."""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field

from coalray.data.boxes import Box, Polygon

MAX_DETECTIONS = 300
"""The most detections that are reported for one photo."""
MIN_CORNERS = 3
"""An outline with fewer corners encloses nothing."""


# Scoring holds millions of these, and a pydantic model would take five times the memory.
@dataclass(slots=True)
class Point:
    x: float
    y: float


class Detection(BaseModel):
    """A found object. `x` and `y` are its box's centre, in the upright photo's pixels."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    x: float
    y: float
    width: float
    height: float
    confidence: float
    label: str = Field(alias="class")
    class_id: int
    points: list[Point] | None = Field(default=None, exclude_if=lambda points: points is None)
    """The corners of the object's outline, if the model draws outlines."""

    @property
    def box(self) -> Box:
        half_width, half_height = self.width / 2, self.height / 2
        return self.x - half_width, self.y - half_height, self.x + half_width, self.y + half_height

    @property
    def polygons(self) -> tuple[Polygon, ...]:
        """The outline in the form that labels have. It is empty if `points` encloses nothing."""
        if not self.points or len(self.points) < MIN_CORNERS:
            return ()
        return (tuple([value for point in self.points for value in (point.x, point.y)]),)


class ImageSize(BaseModel):
    width: int
    height: int


class Detections(BaseModel):
    """What was found in one photo, most confident first."""

    image: ImageSize
    predictions: list[Detection]
