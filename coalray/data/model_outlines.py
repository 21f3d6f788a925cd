"""The stored outlines that a model drew inside the boxes of training photos.

They are model-labelled. They feed generators and cut-outs, and nothing is ever scored against them.
"""

from dataclasses import replace
from typing import Literal

from pydantic import BaseModel

from coalray.data.boxes import Polygon
from coalray.data.sample import Sample
from coalray.store.manifest import Manifest


class ModelOutline(BaseModel):
    label: str
    polygons: tuple[Polygon, ...]
    """This is empty if the model's outline failed its check."""


class OutlineManifest(Manifest):
    model: str
    model_labelled: Literal[True] = True
    outlines: dict[str, dict[int, ModelOutline]]
    """They are keyed by the photo's id, and then by the object's position in that photo."""

    def counts(self, label: str) -> tuple[int, int]:
        """Return how many of a class's boxes have an outline, and how many were tried."""
        tried = [o for photo in self.outlines.values() for o in photo.values() if o.label == label]
        return sum(bool(outline.polygons) for outline in tried), len(tried)

    def added_to(self, sample: Sample) -> Sample:
        instances = list(sample.instances)  # A shard lists the objects before any ignored region.
        for position, outline in self.outlines.get(sample.id, {}).items():
            instances[position] = replace(instances[position], polygons=outline.polygons)
        return replace(sample, instances=tuple(instances))
