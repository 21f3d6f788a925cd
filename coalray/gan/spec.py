"""Which generators a dataset gets, and what each one learns from."""

from collections.abc import Iterable, Sequence
from typing import Literal, Protocol

from PIL import Image
from pydantic import BaseModel, ConfigDict

from coalray.config.settings import GeneratorSettings
from coalray.data.images import decode
from coalray.data.sample import Instance, Sample
from coalray.gan.crops import cut, facing_one_way, pose_of

MULTI = "multi"
POOL_TITLES = "all classes", "all boxed classes"


class Labelled(Protocol):
    @property
    def objects(self) -> tuple[Instance, ...]: ...

    @property
    def category(self) -> str | None: ...


class GeneratorSpec(BaseModel):
    """What one generator draws."""

    model_config = ConfigDict(frozen=True)

    label: str | None
    """The class; None for photos that hold several objects, and for a pool."""
    kind: Literal["object", "scene"]
    outlined: bool = False
    """Whether it draws the object's mask too."""
    pool: tuple[str, ...] = ()
    """The classes that it draws together, so that each one's generator can start from it."""

    @property
    def title(self) -> str:
        if self.pool:
            return POOL_TITLES[not self.outlined]
        if self.label is None:
            return MULTI
        taken = self.label.casefold() in (MULTI, *POOL_TITLES) or ": " in self.label
        return f"{self.label} (the class)" if taken else self.label

    @property
    def identity(self) -> dict[str, object]:
        """The form in which it enters fingerprints. The keys are stored, so they never change."""
        keys = "label", "kind", "outlined", "pool"
        return dict(zip(keys, (self.label, self.kind, self.outlined, self.pool), strict=True))

    def objects_in(self, photo: Labelled) -> list[Instance]:
        own = [item for item in photo.objects if item.label in (self.pool or [self.label])]
        return [item for item in own if item.polygons or not self.outlined]

    def examples_in(self, photo: Labelled) -> int:
        if self.kind == "object":
            return len(self.objects_in(photo))
        if self.label is None:
            return int(len(photo.objects) > 1)
        return int(photo.category == self.label or bool(self.objects_in(photo)))

    def pictures(self, samples: Iterable[Sample], side: int) -> Iterable[tuple[Image.Image, float]]:
        """The square images that the generator is trained on, each with its true height / width."""
        for sample in samples:
            if not self.examples_in(sample):
                continue
            photo = decode(sample.image)
            if self.kind == "scene":
                yield (
                    photo.resize((side, side), Image.Resampling.BICUBIC),
                    photo.height / photo.width,
                )
                continue
            for item in self.objects_in(sample):
                pose = pose_of(item, self.outlined)
                yield (
                    facing_one_way(cut(photo, item, side, self.outlined)),
                    pose.breadth / pose.length,
                )

    def pooled_with(self, specs: Sequence["GeneratorSpec"]) -> "GeneratorSpec | None":
        """The pool of this class and any others that are drawn in the same way."""
        alike = [s.label for s in specs if (s.kind, s.outlined) == (self.kind, self.outlined)]
        pool = tuple(label for label in alike if label is not None)
        if self.kind == "scene" or len(pool) < 2:  # whole photos gained nothing from it
            return None
        return GeneratorSpec(label=None, kind=self.kind, outlined=self.outlined, pool=pool)


def choose_specs(
    training_photos: Sequence[Labelled], classes: Sequence[str], settings: GeneratorSettings
) -> tuple[list[GeneratorSpec], dict[str, str]]:
    """The generators to train, and by title the reason for each that is skipped."""

    def examples(spec: GeneratorSpec) -> int:
        return sum(spec.examples_in(photo) for photo in training_photos)

    def for_class(label: str) -> GeneratorSpec:
        if settings.kind == "scene" or not boxed:
            return GeneratorSpec(label=label, kind="scene")
        outlined = GeneratorSpec(label=label, kind="object", outlined=True)
        enough = examples(outlined) >= settings.min_examples
        return outlined if enough else GeneratorSpec(label=label, kind="object")

    boxed = any(photo.objects for photo in training_photos)
    candidates = [for_class(label) for label in classes]
    if boxed:
        candidates.append(GeneratorSpec(label=None, kind="scene"))
    skipped = {
        spec.title: f"it needs {settings.min_examples} training examples and has {count}"
        for spec in candidates
        if (count := examples(spec)) < settings.min_examples
    }
    return [spec for spec in candidates if spec.title not in skipped], skipped
