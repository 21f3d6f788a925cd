"""Settings as they are stored: a plain record of values, which outlives the settings classes.

What users write is validated strictly, so that a misspelt name is refused. What a run has stored
must open in a release that has more settings, or fewer.
"""

from typing import Any, TypeVar

from pydantic import BaseModel

Snapshot = dict[str, Any]
S = TypeVar("S", bound=BaseModel)


def snapshot(settings: BaseModel, kind: type[BaseModel] | None = None) -> Snapshot:
    """Record the settings, or only those that the base class `kind` declares."""
    return settings.model_dump(mode="json", include=set(kind.model_fields) if kind else None)


def restore(kind: type[S], stored: Snapshot) -> S:
    """Rebuild settings. Unknown names are ignored, and missing ones take their defaults."""
    return kind.model_validate(stored, extra="ignore")
