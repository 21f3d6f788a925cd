"""What a generator will learn from, worked out before SAM has outlined anything."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from coalray.data.boxes import corners
from coalray.data.photo import Photo
from coalray.gan.spec import GeneratorSpec
from coalray.synth.outlines import BoxedObject


@dataclass(frozen=True)
class Examples:
    labelled: Sequence[Photo]
    """The training photos, as the user labelled them."""
    to_outline: Sequence[BoxedObject]
    """The boxes among them that SAM is to outline."""

    @cached_property
    def photos(self) -> list[Photo]:
        """The training photos, in which a box stands in for each outline that SAM is to draw."""
        chosen = set(self.to_outline)

        def with_stand_ins(photo: Photo) -> Photo:
            objects = [
                replace(item, polygons=(corners(item.box),))
                if (photo.sample_id, position) in chosen
                else item
                for position, item in enumerate(photo.objects)
            ]
            return replace(photo, instances=tuple(objects))

        return list(map(with_stand_ins, self.labelled))

    def count(self, spec: GeneratorSpec) -> int:
        return sum(map(spec.examples_in, self.photos))

    def need_sam(self, spec: GeneratorSpec) -> bool:
        """Say whether SAM is to outline any of this generator's examples."""
        return self.count(spec) != sum(map(spec.examples_in, self.labelled))

    def identity(self, spec: GeneratorSpec) -> list[object]:
        """Identify a generator's examples, so that no other photo or label redoes it."""
        examples: list[object] = []
        for photo in self.photos:
            if spec.examples_in(photo):
                objects = spec.objects_in(photo) if spec.kind == "object" else []
                examples.append((photo.path, photo.pixels, [item.identity for item in objects]))
        return examples

    def boxes_identity(self) -> list[object]:
        """Identify the boxes that SAM is to outline."""
        photos = {photo.sample_id: photo for photo in self.labelled}
        return [
            (id_, photos[id_].pixels, position, photos[id_].objects[position].identity)
            for id_, position in self.to_outline
        ]
