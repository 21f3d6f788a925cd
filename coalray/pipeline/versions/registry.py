"""The numbered models in `RUN/models`, and the copy of the live one in `RUN/model`."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import ClassVar

from pydantic import Field

from coalray.data.images import decode
from coalray.data.photo import pixel_fingerprint
from coalray.data.shards import ShardManifest, Shards
from coalray.errors import UserError
from coalray.inference.card import ModelCard, find_model
from coalray.report.results import RunMetrics
from coalray.store import layout
from coalray.store.address import open_folder
from coalray.store.folder import Folder
from coalray.store.manifest import DamagedError, Document, find_damage
from coalray.store.run_file import RunFile
from coalray.store.snapshots import Snapshot
from coalray.training.history import Trained


class Version(Document):
    """Where a numbered model came from. This file is written last, so it completes the version."""

    FILE: ClassVar[str] = "version.json"

    number: int
    created: datetime | None = None
    data: list[str] = Field(default_factory=list)
    """The addresses of the dataset's folders."""
    dataset: str | None = None
    """The folder of its shards within the run. A model that came from elsewhere has none."""
    preset: str | None = None
    minutes: float | None = None
    settings: Snapshot = Field(default_factory=dict)
    continued_from: str | None = None
    decided: bool = False
    """Whether it has been compared with the live model. That happens once."""
    refusal: str | None = None
    """Why it did not go live then."""


class Labels(Document):
    """The data that a version was made from: each photo's name, split and labels."""

    FILE: ClassVar[str] = "labels.json"

    photos: dict[str, Snapshot]
    """The photos, by the fingerprints of their pixels."""


class _Live(Document):
    """The version from which a damaged `RUN/model` is restored."""

    FILE: ClassVar[str] = "live.json"

    number: int


def find_starting_model(address: str) -> tuple[Folder, ModelCard]:
    """Find the model to continue from, and all that its run knows of the photos it has seen."""
    folder, card = find_model(open_folder(address))
    run = open_folder(str(folder).removesuffix(f"/{layout.MODEL}"))
    if run.has(layout.RUN_FILE):
        card = ModelVersions(run).complete_live_card() or card
    return folder, card


@dataclass(frozen=True)
class ModelVersions:
    run: Folder

    def folder(self, number: int) -> Folder:
        return self.run / f"{layout.MODELS}/{number}"

    def all(self) -> list[Version]:
        """List the stored versions, the oldest first."""
        names = [name.partition("/") for name in (self.run / layout.MODELS).files()]
        numbers = [int(n) for n, _, file in names if n.isdecimal() and file == Version.FILE]
        return [Version.load(self.folder(number)) for number in sorted(numbers)]

    def next_number(self) -> int:
        return 1 + max((version.number for version in self.all()), default=0)

    def live_number(self) -> int | None:
        """Return the number of the stored version that `RUN/model` is a copy of, if any."""
        card = self._live_card()
        if not card or card.version is None:
            return None
        folder = self.folder(card.version)
        stored = ModelCard.find(folder) if folder.has(Version.FILE) else None
        if stored and (stored.files, stored.thresholds) == (card.files, card.thresholds):
            return card.version
        return None

    def unlisted_version(self) -> Version | None:
        """Describe the model in `RUN/model`, if it is not yet among the stored versions."""
        card = self._live_card()
        if not card or self.live_number():
            return None
        version = Version(number=self.next_number(), decided=True)
        metrics = RunMetrics.find(self.run)
        if not metrics:
            return version
        detector = self.run / metrics.detectors[metrics.delivered]
        source = ModelCard.find(detector / layout.MODEL)
        if source and source.files == card.files:  # This run made it.
            run_file, manifest = RunFile.load(self.run), _DetectorRecord.load(detector)
            version.data, version.dataset = [run_file.data], metrics.dataset
            version.preset, version.settings = run_file.preset, {"detector": manifest.settings}
            version.created = datetime.fromtimestamp(round(manifest.training.ended), UTC)
        return version

    def live(self, say: Callable[[str], None]) -> Version | None:
        """Return the live version, having first put `RUN/model` and `RUN/models` in step.

        A model with no number, from the first release or copied in by the user, is given one. A
        damaged or missing `RUN/model` is restored. The caller must hold the run's lock.
        """
        unlisted = self.unlisted_version()
        if unlisted:
            self._adopt(unlisted)
        elif self._live_card() is None:
            was_live = _Live.find(self.run / layout.MODELS)
            if was_live:
                finding = find_damage(self.run / layout.MODEL, kind=ModelCard)
                finding = finding or f"{self.run}/{layout.MODEL} is missing"
                say(f"{finding}. It is restored from version {was_live.number}.")
                self.promote(was_live.number)
        number = self.live_number()
        if not number:
            return None
        if _Live.find(self.run / layout.MODELS) != _Live(number=number):
            _Live(number=number).save(self.run / layout.MODELS)
        return Version.load(self.folder(number))

    def complete_live_card(self) -> ModelCard | None:
        """Return the live model's card, with its validation photos even if format 1 stored it."""
        number, unlisted = self.live_number(), self.unlisted_version()
        card = ModelCard.load(self.folder(number)) if number else self._live_card()
        if card and unlisted and unlisted.dataset and not card.validation_photos:
            card.validation_photos = self._validation_photos(card, unlisted.dataset)
        return card

    def promote(self, number: int) -> None:
        """Make a version live. Its card comes last, so a server never takes up half a model."""
        folder = self.folder(number)
        if not folder.has(Version.FILE):
            raise UserError(f"{self.run} has no version {number}. `coalray models` lists them.")
        ModelCard.load(folder).copy_model(folder, self.run / layout.MODEL)
        _Live(number=number).save(self.run / layout.MODELS)
        metrics = RunMetrics.find(folder)
        if metrics:
            metrics.save(self.run)
        else:
            self.run.remove(RunMetrics.FILE)

    def _live_card(self) -> ModelCard | None:
        """Return the card in `RUN/model`, if that folder holds a whole model."""
        try:
            card = ModelCard.find(self.run / layout.MODEL)
        except DamagedError:
            return None
        return None if find_damage(self.run / layout.MODEL, kind=ModelCard) else card

    def _adopt(self, version: Version) -> None:
        live, target = self.run / layout.MODEL, self.folder(version.number)
        card = self.complete_live_card() or ModelCard.load(live)
        renumbered = card.version != version.number
        card.version = version.number
        if version.dataset:
            metrics = RunMetrics.load(self.run)
            metrics.version = version.number
            metrics.save(target)
        card.copy_model(live, target)
        version.save(target)
        if renumbered:
            self.promote(version.number)

    def _validation_photos(self, card: ModelCard, dataset: str) -> list[str]:
        """Tell apart the seen photos that only validated a model, which format 1 did not record."""
        shards, run_file = Shards(self.run / dataset), RunFile.load(self.run)
        held: set[str] = set()
        if shards.folder.has(ShardManifest.FILE) and not find_damage(shards.folder):
            held = {pixel_fingerprint(decode(sample.image)) for sample in shards.samples("val")}
        if run_file.outputs[layout.DATASET] == dataset:
            held |= {pixels for pixels, split in run_file.splits.items() if split == "val"}
        return sorted(held.intersection(card.seen_photos or ()))


class _DetectorRecord(Trained):
    """The part of a detector's manifest that can be read without torch."""

    settings: Snapshot
