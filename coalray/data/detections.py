"""What a detector found in a photo: the one type from the network to the endpoint's reply."""

from pydantic import BaseModel, ConfigDict, Field

from coalray.data.boxes import Box

MAX_DETECTIONS = 300


class Detection(BaseModel):
    """`x` and `y` are the box's centre, in the upright photo's pixels."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    x: float
    y: float
    width: float
    height: float
    confidence: float
    label: str = Field(alias="class")
    class_id: int

    @property
    def box(self) -> Box:
        across, down = self.width / 2, self.height / 2
        return self.x - across, self.y - down, self.x + across, self.y + down


class ImageSize(BaseModel):
    width: int
    height: int


class Detections(BaseModel):
    """What was found in one photo, most confident first."""

    image: ImageSize
    predictions: list[Detection]
