"""Which generators a dataset gets, and which examples each one learns from."""

from collections.abc import Mapping, Sequence
from typing import Literal, Protocol

from pydantic import BaseModel, ConfigDict

from coalray.config.generator import GeneratorSettings
from coalray.data.sample import Instance, class_key
from coalray.errors import UserError

MULTI = "multi"
"""The title of the generator of whole photos that hold several objects."""
_OUTLINED_POOL = "all classes"
_BOXED_POOL = "all boxed classes"


class Labelled(Protocol):
    """A photo's labels, whether it is in the user's dataset or in a shard."""

    @property
    def objects(self) -> tuple[Instance, ...]: ...

    @property
    def category(self) -> str | None: ...


class GeneratorSpec(BaseModel):
    """What one generator draws."""

    model_config = ConfigDict(frozen=True)

    label: str | None
    """The class. It is None for a generator of photos with several objects, and for a pool."""
    kind: Literal["object", "scene"]
    outlined: bool = False
    """Whether it draws the object's mask too."""
    shaped: bool = False
    """Whether bent objects are straightened, and its images have the shape of its objects."""
    pool: tuple[str, ...] = ()
    """The classes that a shared generator is pretrained on. Their own generators start from it."""

    @property
    def channels(self) -> int:
        return 4 if self.outlined else 3

    @property
    def classes(self) -> tuple[str | None, ...]:
        """The classes that it draws, in the order of the labels that its networks are given."""
        return self.pool or (self.label,)

    @property
    def title(self) -> str:
        """Its name for display. A class that is named like another kind of job is marked."""
        if self.pool:
            return _OUTLINED_POOL if self.outlined else _BOXED_POOL
        if self.label is None:
            return MULTI
        if self.label.casefold() in (MULTI, _OUTLINED_POOL, _BOXED_POOL) or ": " in self.label:
            return f"{self.label} (the class)"
        return self.label

    @property
    def identity(self) -> dict[str, object]:
        """The form in which it enters fingerprints. The keys are stored, so they never change."""
        identity: dict[str, object] = {
            "label": self.label,
            "kind": self.kind,
            "outlined": self.outlined,
            "pool": self.pool,
        }
        if self.shaped:  # Fingerprints from before this field existed must stay the same.
            identity["shaped"] = True
        return identity

    def objects_in(self, photo: Labelled) -> list[Instance]:
        """List the objects of its classes. A generator of masks needs objects with outlines."""
        own = [item for item in photo.objects if item.label in self.classes]
        return [item for item in own if item.polygons or not self.outlined]

    def examples_in(self, photo: Labelled) -> int:
        """Count the training images that a photo gives."""
        if self.kind == "object":
            return len(self.objects_in(photo))
        if self.label is None:
            return int(len(photo.objects) > 1)
        return int(photo.category == self.label or bool(self.objects_in(photo)))

    def pooled_with(self, specs: Sequence["GeneratorSpec"]) -> "GeneratorSpec | None":
        """Return the pool of all classes that are drawn as this one is, if there are several."""
        alike = [s.label for s in specs if (s.kind, s.outlined) == (self.kind, self.outlined)]
        pool = tuple(label for label in alike if label is not None)
        # Generators of whole photos gained nothing from pretraining on a pool.
        if self.kind == "scene" or len(pool) < 2:
            return None
        return self.model_copy(update={"label": None, "pool": pool})


def choose_specs(
    training_photos: Sequence[Labelled], classes: Sequence[str], settings: GeneratorSettings
) -> tuple[list[GeneratorSpec], dict[str, str]]:
    """Return the generators to train and, by title, the reason for each that is skipped."""
    boxed = any(photo.objects for photo in training_photos)

    def examples(spec: GeneratorSpec) -> int:
        return sum(spec.examples_in(photo) for photo in training_photos)

    def for_class(label: str) -> GeneratorSpec:
        if settings.kind == "scene" or not boxed:
            return GeneratorSpec(label=label, kind="scene")
        plain = GeneratorSpec(label=label, kind="object", shaped=settings.follow_shape)
        outlined = plain.model_copy(update={"outlined": True})
        return outlined if examples(outlined) >= settings.min_examples else plain

    candidates = [for_class(label) for label in classes]
    if boxed:
        candidates.append(GeneratorSpec(label=None, kind="scene"))
    skipped = {}
    for spec in candidates:
        count, needed = examples(spec), settings.min_examples
        if count < needed:
            skipped[spec.title] = f"it needs {needed} training examples and has {count}"
    return [spec for spec in candidates if spec.title not in skipped], skipped


def find_spec(
    name: str, specs: Sequence[GeneratorSpec], skipped: Mapping[str, str]
) -> GeneratorSpec:
    """Return the spec of the class that a user names, or say why there is none."""
    for spec in specs:
        if class_key(name) == class_key(spec.label or spec.title):
            return spec
    for title, reason in skipped.items():
        if class_key(name) == class_key(title):
            raise UserError(f"There is no generator for {title}: {reason}.")
    titles = ", ".join(spec.title for spec in specs)
    raise UserError(f"There is no class '{name}'. Choose from {titles}.")
