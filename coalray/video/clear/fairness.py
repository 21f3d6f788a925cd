"""Leaving out of a clear film the stretches that a model has trained on."""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import NamedTuple

from coalray.errors import UserError
from coalray.inference.card import ModelCard, SeenPhotos
from coalray.inference.predict import ShowProgress
from coalray.video.clear.film import fingerprints, split_of
from coalray.video.clear.recognition import Sightings, find_photos
from coalray.video.sources.film import Clip, Film

_MARGIN_SECONDS = 5
"""What a frame shows is taken to be in view for this long before and after it."""


class FairPart(NamedTuple):
    """The frames of a clip on which a model can be measured fairly."""

    clip: Clip
    numbers: Collection[int]
    is_chosen_on: bool
    """Whether the model or its thresholds were chosen on this clip, which flatters them."""

    @property
    def is_trained_on(self) -> bool:
        return len(self.numbers) < self.clip.length.frames

    @property
    def seconds(self) -> float:
        """Its length by the file's header, before any frame is found to be unfit."""
        return self.clip.length.seconds * len(self.numbers) / self.clip.length.frames


def fair_parts(
    films: Sequence[Film], card: ModelCard, track: ShowProgress[int] = iter
) -> list[FairPart]:
    seen = card.seen
    clips = [clip for film in films for clip in film.clips]
    parts = [_fair_part(clip, seen, card.threshold_clips, track) for clip in clips]
    if not any(part.numbers for part in parts):
        raise UserError(
            f"The model has trained on frames from all over {clips[0]}, so none of it can measure "
            "false alarms. Give --clear new film."
        )
    return parts


def on_untraced_photos(card: ModelCard) -> list[str]:
    """Say so if a model, or one that it continues, is from a release that recorded no traces."""
    if card.seen_photos is not None and card.seen.trained <= card.traces.keys():
        return []
    return [
        "The model has trained on photos whose looks it does not record. If they were cut from "
        "this film, that is not noticed, and the true rate is higher."
    ]


def _fair_part(
    clip: Clip, seen: SeenPhotos, threshold_clips: Collection[str], track: ShowProgress[int]
) -> FairPart:
    own = fingerprints(clip)
    numbers: Collection[int] = range(len(own))
    if not seen.labelled.isdisjoint(own):
        numbers = _held_out_stretches(own, seen.trained)
    # Its pseudo-labelled frames are sought too, since a model fired on them, as on `label`'s.
    elsewhere = seen.traces.keys() - (set(own) - seen.pseudo_labelled)
    others = {name: seen.traces[name] for name in sorted(elsewhere)}
    sightings = find_photos(clip, others, track)
    if not seen.trained.isdisjoint(sightings.found):
        numbers = _outside_of(sightings, seen.trained, clip).intersection(numbers)
    is_validated_on = not seen.validated.isdisjoint([*own, *sightings.found])
    return FairPart(clip, numbers, is_validated_on or clip.identity in threshold_clips)


def _held_out_stretches(own: Sequence[str | None], trained: frozenset[str]) -> set[int]:
    """Return the frames of the validation stretches in which none was trained on.

    The stretches of a folder move when it grows, and may then lie among training frames.
    """
    count = len(own)
    held_out: set[int] = set()
    for split, numbers in groupby(range(count), key=lambda number: split_of(number, count)):
        stretch = list(numbers)
        if split == "val" and trained.isdisjoint(own[number] for number in stretch):
            held_out.update(stretch)
    return held_out


def _outside_of(sightings: Sightings, trained: frozenset[str], clip: Clip) -> set[int]:
    """Return the frames before the first that was trained on, and after the last.

    Those between them are no fair test either. `label` and verdicts take the frames on which a
    model fires, so what they leave is the quietest film.
    """
    moments = [moment for name, moment in sightings.found.items() if name in trained]
    margin = _MARGIN_SECONDS if clip.length.seconds else 0
    start, end = min(moments) - margin, max(moments) + margin
    return {number for number, moment in sightings.moments.items() if not start <= moment <= end}
