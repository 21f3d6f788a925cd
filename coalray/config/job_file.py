"""`jobs/job.yaml`: a training command's arguments, for a script that is given none."""

from typing import Any, Self

from pydantic import Field, PositiveFloat, ValidationError

from coalray.config.overrides import first_fault, parse_yaml
from coalray.config.section import Section
from coalray.errors import UserError


class JobFile(Section):
    data: str
    out: str
    clear: list[str] = Field(default_factory=list)
    """The videos and folders that `--clear` would name."""
    unlabelled: list[str] = Field(default_factory=list)
    """The videos and folders that `--unlabelled` would name."""
    preset: str | None = None
    minutes: PositiveFloat | None = None
    settings: dict[str, Any] | None = None
    draw_demo: bool = False
    """Whether to draw the demo set into `data` first."""

    @classmethod
    def parse(cls, text: bytes, source: str) -> Self:
        try:
            return cls.model_validate(parse_yaml(text, source))
        except ValidationError as error:
            raise UserError(f"In {source}, {first_fault(error)}.") from error
