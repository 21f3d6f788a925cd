"""Selecting a command's best detector, keeping it as a version, and making it live if no worse."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from coalray.detector.job import DetectorJob
from coalray.evaluation.bootstrap import difference, resample
from coalray.evaluation.comparison import Predictions, compare_models
from coalray.evaluation.thresholds import LEAST_OBJECTS
from coalray.inference.card import ModelCard
from coalray.pipeline.display import Display
from coalray.pipeline.jobs.later import Detectors
from coalray.pipeline.plan import Plan
from coalray.pipeline.request import Outcome
from coalray.pipeline.versions.cleaning import drop_superseded_datasets
from coalray.pipeline.versions.held_out import detections_on, evaluate_held_out
from coalray.pipeline.versions.registry import Labels, ModelVersions, Version
from coalray.report.results import BASELINE, RunMetrics
from coalray.store import layout
from coalray.store.folder import Folder
from coalray.store.manifest import find_damage
from coalray.store.snapshots import snapshot
from coalray.training.history import Trained


class Candidate(NamedTuple):
    by_arm: Mapping[str, DetectorJob]
    """Each arm's best seed."""
    arm: str
    """The arm that won."""

    @property
    def job(self) -> DetectorJob:
        return self.by_arm[self.arm]


def select_model(detectors: Detectors, arm: str | None = None) -> Candidate:
    """Select the detector with the highest AP on validation, within `arm` if that is given."""
    by_arm = {name: max(jobs, key=validation_ap) for name, jobs in detectors.items()}
    return Candidate(by_arm, arm or max(by_arm, key=lambda name: validation_ap(by_arm[name])))


def validation_ap(job: DetectorJob) -> float:
    return ModelCard.load(job.model).scores["val"].ap or 0


def publish(plan: Plan, candidate: Candidate, outcome: Outcome, display: Display) -> None:
    """Keep the candidate under a number. It goes live only if it is no worse than the live model.

    That is decided once, so repeating a command never undoes a `coalray promote`.
    """
    versions = ModelVersions(plan.out)
    live = versions.live(display.say)
    version = _keep(plan, candidate, versions, live)
    folder = versions.folder(version.number)
    if not live or not version.decided:
        if live and live.number != version.number:
            version.refusal = (
                _refusal_as_a_repeat(versions, version, live)
                or _refusal_as_worse(plan, candidate.job, versions.folder(live.number))
                or _refusal_for_chosen_thresholds(versions, version, live)
            )
        if not live or not version.refusal:
            versions.promote(version.number)
            outcome.worked, live = True, version
        version.decided = True
        version.save(folder)
        outcome.refusal = version.refusal
        drop_superseded_datasets(plan.out)
    outcome.metrics = RunMetrics.load(folder)
    outcome.version, outcome.live_version = version.number, live.number
    _warn_of_scarce_classes(ModelCard.load(folder), outcome)


def _warn_of_scarce_classes(card: ModelCard, outcome: Outcome) -> None:
    per_class = card.scores["val"].per_class
    scarce = [name for name in card.classes if per_class[name].objects < LEAST_OBJECTS]
    if scarce:
        outcome.notes.append(
            f"Warning: validation has fewer than {LEAST_OBJECTS} objects of {', '.join(scarce)}, "
            "too few to set a threshold by or to trust a score. Such a class gets the threshold of "
            "all classes together. Add photos of it."
        )


def _keep(
    plan: Plan, candidate: Candidate, versions: ModelVersions, live: Version | None
) -> Version:
    """Return the version that holds this candidate, storing it first if it is new."""
    source, dataset = candidate.job.model, plan.within(plan.dataset.folder)
    card = ModelCard.load(source)
    detectors = {arm: plan.within(job.folder) for arm, job in candidate.by_arm.items()}
    damaged = None
    for stored in versions.all():
        folder = versions.folder(stored.number)
        metrics = RunMetrics.find(folder)
        if not metrics or stored.dataset != dataset:
            continue
        if metrics.detectors[metrics.delivered] != detectors[candidate.arm]:
            continue
        if find_damage(folder, kind=ModelCard):
            damaged = damaged or stored
        elif ModelCard.load(folder).files == card.files:
            has_new_arms = not detectors.items() <= metrics.detectors.items()
            if has_new_arms and plan.goal != "compare":  # A comparison has a file of its own.
                _metrics(plan, candidate, ModelCard.load(folder)).save(folder)
                if live and live.number == stored.number:
                    RunMetrics.load(folder).save(plan.out)
            return stored

    version = damaged or Version(
        number=versions.next_number(),
        created=datetime.now(UTC).replace(microsecond=0),
        data=[str(folder) for folder in plan.data.folders],
        dataset=dataset,
        preset=plan.preset,
        minutes=plan.minutes,
        settings=snapshot(plan.settings),
        continued_from=plan.start.title if plan.start else None,
    )
    _store(plan, candidate, version, versions.folder(version.number))
    return version


def _store(plan: Plan, candidate: Candidate, version: Version, folder: Folder) -> None:
    source = candidate.job.model
    card = ModelCard.load(source)
    card.version = version.number
    card.record_seen(candidate.job.seen)
    if plan.held_out == "test":
        card.scores["test"] = evaluate_held_out(plan, source).scores()
    card.copy_model(source, folder)
    _metrics(plan, candidate, card).save(folder)
    photos = {
        photo.pixels: {
            "path": photo.path,
            "split": photo.split,
            "instances": [instance.identity for instance in photo.instances],
        }
        for photo in plan.data.photos
        if photo.split
    }
    Labels(photos=photos).save(folder)
    version.save(folder)


def _metrics(plan: Plan, candidate: Candidate, card: ModelCard) -> RunMetrics:
    by_arm = candidate.by_arm
    gain, synthetic = None, [job for job in by_arm.values() if job.synthetic]
    if synthetic and BASELINE in by_arm and not plan.builds_one_detector:
        best = max(synthetic, key=validation_ap)
        gain = difference([resample(best.validation())], [resample(by_arm[BASELINE].validation())])
    return RunMetrics(
        version=card.version,
        dataset=plan.within(plan.dataset.folder),
        detectors={arm: plan.within(job.folder) for arm, job in by_arm.items()},
        steps={arm: Trained.load(job.folder).training.steps for arm, job in by_arm.items()},
        recipe=plan.recipe,
        delivered=candidate.arm,
        one_detector=plan.builds_one_detector,
        val={arm: ModelCard.load(job.model).scores["val"] for arm, job in by_arm.items()},
        synthetic_gain=gain,
        test=card.scores.get("test"),
    )


def _refusal_as_a_repeat(versions: ModelVersions, version: Version, live: Version) -> str | None:
    """Refuse weights that an earlier version already had, as when only test photos changed.

    They may go live only in place of themselves, so that they never undo a `coalray promote`.
    """
    card, live_card = (ModelCard.load(versions.folder(one.number)) for one in (version, live))
    if (card.files, card.thresholds) == (live_card.files, live_card.thresholds):
        return None
    for earlier in versions.all():
        stored = ModelCard.find(versions.folder(earlier.number))
        if earlier.decided and stored and stored.files == card.files:
            return f"it has the same weights as version {earlier.number}"
    return None


def _refusal_for_chosen_thresholds(
    versions: ModelVersions, version: Version, live: Version
) -> str | None:
    """Refuse to end a limit on misses or false alarms that the user gave the live model.

    Its thresholds are the user's if they met a budget, if its weights first came with others, or
    if training would not have chosen them. Only the last shows in a model from another run.
    """
    card = ModelCard.load(versions.folder(live.number))
    stored = (ModelCard.find(versions.folder(one.number)) for one in versions.all())
    first = next(other for other in stored if other and other.files == card.files)
    balanced = not card.calibration or card.calibration.is_balanced(card.thresholds)
    if balanced and first.thresholds == card.thresholds and not card.threshold_clips:
        return None
    return (
        "it is no worse, but lacks the thresholds that you chose for the live model. Choose them "
        f"again with `coalray thresholds {versions.folder(version.number)}`, and copy that model "
        f"into {versions.run / layout.MODEL}"
    )


def _refusal_as_worse(plan: Plan, candidate: DetectorJob, live: Folder) -> str | None:
    """Say why the candidate must not replace the live model, or return None if it may."""
    card, photos = ModelCard.load(live), plan.data.split("val")
    trained = card.seen.trained | candidate.seen.trained
    fair = [index for index, photo in enumerate(photos) if photo.pixels not in trained]
    if not any(photos[index].objects for index in fair):
        return (
            "the live model has trained on every validation object, so no fair comparison is left"
        )
    ours, theirs = candidate.validation_detections(), detections_on(plan, live, "val")
    comparison = compare_models(
        [photos[index].instances for index in fair],
        Predictions(candidate.classes, [ours[index] for index in fair]),
        Predictions(card.classes, [theirs[index] for index in fair]),
    )
    regressions = comparison.regressions()
    if not regressions:
        return None
    reasons = ", and ".join(regressions)
    return f"on the {len(fair)} validation photos that neither has trained on, it {reasons}"
