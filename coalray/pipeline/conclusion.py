"""What a command makes of its finished trainers."""

from collections.abc import Sequence

from coalray.pipeline.agenda import Agenda
from coalray.pipeline.arms import MAIN, REAL
from coalray.pipeline.comparing import Detectors, compare, inputs_of
from coalray.pipeline.delivery import deliver, folders_of, standing, validation_ap
from coalray.pipeline.display import Display
from coalray.pipeline.plan import Plan
from coalray.pipeline.request import Outcome
from coalray.report.results import BASELINE, Comparison
from coalray.training.history import Trained
from coalray.training.job import AnyJob


def conclude(agenda: Agenda, detectors: Detectors, outcome: Outcome, display: Display) -> None:
    if not detectors:
        return
    if agenda.goal != "compare":
        _deliver_the_better(agenda, detectors, outcome, display)
    elif BASELINE in detectors:
        _compare(agenda.plan, detectors, outcome, display)


def mishaps(jobs: Sequence[AnyJob]) -> list[str]:
    records = {job.title: Trained.load(job.folder).training for job in jobs if job.finished}
    thinned = [f"{title} {r.skipped}/{r.steps}" for title, r in records.items() if r.skipped]
    notes = [f"Steps left out to keep to --minutes: {', '.join(thinned)}."] if thinned else []
    for title, record in records.items():
        if record.diverged_after is not None:
            notes.append(
                f"{title} diverged after step {record.diverged_after} of {record.steps}, and "
                "keeps its best checkpoint from before. Lower its rates."
            )
        notes += [
            f"{title} passed over the damaged checkpoint {name}."
            for name in record.damaged_checkpoints
        ]
    return notes


def _deliver_the_better(
    agenda: Agenda, detectors: Detectors, outcome: Outcome, display: Display
) -> None:
    plan, single = agenda.plan, {arm: job for arm, (job,) in detectors.items()}
    outcome.metrics = before = standing(plan, display.say)
    if before and before.detectors == folders_of(plan, single):
        return
    ours = max(map(validation_ap, single.values()))
    if before and (theirs := before.val[before.delivered].ap or 0) > ours:
        lead = f"`{before.delivered}` model (validation AP {theirs:.3f} against {ours:.3f})"
        if agenda.goal == "model" and REAL.name in before.val and before.recipe == plan.recipe:
            outcome.notes.append(f"The run keeps the comparison's {lead}.")
            return
        outcome.notes.append(f"This replaces a {lead}. Its own command brings it back.")
    outcome.worked, outcome.metrics = True, deliver(plan, single)


def _compare(plan: Plan, detectors: Detectors, outcome: Outcome, display: Display) -> None:
    """Its detectors may be shorter than a run's, so the winner replaces only a worse model."""
    comparison = Comparison.find(plan.out)
    if not comparison or comparison.inputs != inputs_of(plan, detectors):
        outcome.worked, comparison = True, compare(plan, detectors, display)
        comparison.save(plan.out)
    outcome.comparison, winner = comparison, comparison.winner
    best = {a.name: max(detectors[a.name], key=validation_ap) for a in MAIN if a.name in detectors}
    before = standing(plan, display.say)
    if not before or (before.val[before.delivered].ap or 0) < validation_ap(best[winner]):
        outcome.worked, before = True, deliver(plan, best, winner)
    own = before.detectors[before.delivered] == plan.within(best[winner].folder)
    outcome.notes.append(
        f"The model is the best seed of `{winner}`."
        if own
        else f"The earlier `{before.delivered}` model stays, since it is no worse on validation."
    )
