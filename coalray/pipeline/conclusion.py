"""What a command makes of its finished detectors."""

from coalray.pipeline.agenda import Agenda
from coalray.pipeline.arms import MAIN
from coalray.pipeline.comparing import Detectors, compare, inputs_of
from coalray.pipeline.delivery import deliver, folders_of, standing, validation_ap
from coalray.pipeline.display import Display
from coalray.pipeline.plan import Plan
from coalray.pipeline.request import Outcome
from coalray.report.results import Comparison


def conclude(agenda: Agenda, detectors: Detectors, outcome: Outcome, display: Display) -> None:
    if not detectors:
        return
    if agenda.goal != "compare":
        _deliver_the_better(agenda.plan, detectors, outcome, display)
    elif not outcome.failures:
        _compare(agenda.plan, detectors, outcome, display)


def _deliver_the_better(
    plan: Plan, detectors: Detectors, outcome: Outcome, display: Display
) -> None:
    single = {arm: job for arm, (job,) in detectors.items()}
    outcome.metrics = before = standing(plan, display.say)
    if before and before.detectors == folders_of(plan, single):
        return
    outcome.worked, outcome.metrics = True, deliver(plan, single)
    if before and before.delivered not in single:
        outcome.notes.append(
            f"This replaces a `{before.delivered}` model, which its own command brings back."
        )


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
