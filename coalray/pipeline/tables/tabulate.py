"""The order of a comparison of architectures, which ends with the papers' tables."""

from dataclasses import replace

from coalray.errors import UserError
from coalray.pipeline.backend import Backend
from coalray.pipeline.display import Display, duration
from coalray.pipeline.plan import Plan
from coalray.pipeline.reporting import write_report
from coalray.pipeline.request import Outcome
from coalray.pipeline.stages import Stages
from coalray.pipeline.tables.equal_terms import equal_hardware, equal_seconds
from coalray.pipeline.tables.lineup import Lineup
from coalray.pipeline.tables.scoring import detector_table, generator_table
from coalray.report.tables import Tables, TableWork
from coalray.store import layout
from coalray.store.folder import Folder
from coalray.training.job import AnyJob


def tabulate(lineup: Lineup, report_plan: Plan, backend: Backend, display: Display) -> Outcome:
    plan, stages = lineup.plan, Stages(lineup.plan, backend, display)
    outcome = stages.outcome
    stages.write_shards()
    stages.outline()
    outcome.notes += _left_out(lineup)

    folder = plan.out / f"{layout.TABLES}/{lineup.name()}"
    work = TableWork.find(folder)
    seconds = work.seconds if work else equal_seconds(lineup, backend)
    jobs = lineup.jobs(seconds)
    _record(plan, jobs.all(), seconds, folder)
    _train(jobs.all(), stages, folder)

    dataset, tables = plan.within(plan.dataset.folder), Tables.find(folder)
    if not tables or tables.dataset != dataset:
        outcome.worked = True
        tables = Tables(
            dataset=dataset,
            detectors=detector_table(plan, jobs.detectors, display),
            generators=generator_table(plan, jobs.generators),
        )
        if not outcome.failures:
            tables.save(folder)
    if tables.detectors or tables.generators:
        tables.after(Tables.find(plan.out)).save(plan.out)
        outcome.tables = tables
    write_report(report_plan)
    return outcome


def _left_out(lineup: Lineup) -> list[str]:
    """Say which classes get no generator. Raise UserError if that leaves none."""
    plan, specs = lineup.plan, lineup.specs()
    reasons = dict(plan.skipped) if specs and not plan.settings.compare.classes else {}
    for spec in filter(plan.lacks_outlines, specs):
        reasons[spec.title] = "SAM could outline too few of its objects"
    notes = [f"No generator for {title}: {reason}." for title, reason in reasons.items()]
    if specs and all(map(plan.lacks_outlines, specs)):
        raise UserError(f"{notes[-1]} Choose another class, or add --set outlines.objects=0.")
    return notes


def _record(plan: Plan, jobs: list[AnyJob], seconds: float | None, folder: Folder) -> None:
    """Store what a resumed command must keep to, and what `coalray clean` must leave."""
    outputs = [job.folder for job in (*jobs, plan.outlines) if job]
    paths = [plan.within(output) for output in (plan.dataset.folder, *outputs)]
    paths += [f"{layout.PRETRAINED}/{name}" for name in plan.weights.values()]
    TableWork(seconds=seconds, needed=paths).save(folder)


def _train(jobs: list[AnyJob], stages: Stages, folder: Folder) -> None:
    """Train the unfinished jobs, each on what it would have if all of them were to train."""
    pending = stages.unfinished(jobs)
    if not pending:
        return
    folder.remove(Tables.FILE)
    if jobs[0].seconds:
        stages.display.say(f"Each network trains for {duration(jobs[0].seconds)}.")
    settings = stages.plan.settings
    cluster = equal_hardware(jobs, settings.cluster, stages.backend)
    plan = replace(stages.plan, settings=settings.model_copy(update={"cluster": cluster}))
    replace(stages, plan=plan).train(pending)
