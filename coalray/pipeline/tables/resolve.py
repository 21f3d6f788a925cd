"""Resolving a request for tables. It reads what the run remembers, and changes none of it."""

from dataclasses import replace

from coalray.config.overrides import resolve
from coalray.config.settings import DETECTOR_STEPS, GENERATOR_STEPS
from coalray.config.synth import SAM
from coalray.data.index import DatasetIndex
from coalray.errors import UserError
from coalray.pipeline.backend import Backend
from coalray.pipeline.display import Display
from coalray.pipeline.plan import Plan
from coalray.pipeline.planning.record import record_outputs
from coalray.pipeline.planning.remembering import remembered_overrides, remembered_weights
from coalray.pipeline.planning.resolve import check_goal, choose_preset, resolve_plan
from coalray.pipeline.planning.weight_copies import copy_pretrained_models
from coalray.pipeline.request import Request
from coalray.pipeline.tables.lineup import Lineup
from coalray.pipeline.tables.models import LIKE_FOR_LIKE, model_settings, pretrained_names
from coalray.store.run_file import RunFile


def resolve_tables(
    request: Request,
    data: DatasetIndex,
    earlier: RunFile | None,
    backend: Backend,
    display: Display,
) -> tuple[Lineup, Plan]:
    """Return the models to train, and the run's own plan, from which its report is written."""
    remembered = remembered_overrides(request, earlier)
    overrides = {name: remembered[name] for name in remembered if not name.startswith("compare.")}
    overrides |= request.overrides
    _check_request(request)
    preset = choose_preset(request, earlier, backend)
    assert preset
    models = model_settings(preset, overrides)
    settings = resolve(preset, {**overrides, **LIKE_FOR_LIKE})
    plan = Plan(request.out, data, settings, goal="generators", preset=preset)
    if settings.compare.detectors:
        check_goal(replace(plan, goal="real-detector"))
    if settings.compare.generators:
        check_goal(plan)
    seeds = settings.compare.seeds if "compare.seeds" in overrides else 1
    lineup = Lineup(plan, models, range(settings.seed, settings.seed + seeds), request.minutes)
    lineup.specs()  # A misspelt class is refused before anything is downloaded or stored.

    ignored = [name for name, value in LIKE_FOR_LIKE.items() if overrides.get(name, value) != value]
    if ignored:
        display.say(f"The tables ignore {' and '.join(ignored)}, so that all models train alike.")
    names = pretrained_names(models)
    if plan.outlines:
        names.add(SAM)
    known = remembered_weights(request, earlier)
    weights = copy_pretrained_models(request.out, settings, names, known, display.say)
    plan = replace(plan, weights=weights, started=request.started)
    return replace(lineup, plan=plan), _report_plan(request, data, earlier, backend, display)


def _check_request(request: Request) -> None:
    given = request.overrides
    if given.get("compare.generated_only") or given.get("compare.amounts"):
        raise UserError(
            "--generated-only and --amount compare kinds of training data, and --detectors and "
            "--generators compare architectures. Give them in two commands."
        )
    if given.get("compare.classes") and not given.get("compare.generators"):
        raise UserError("--class chooses what the generators draw, so it needs --generators.")
    for steps, models in (DETECTOR_STEPS, "detectors"), (GENERATOR_STEPS, "generators"):
        if request.minutes and steps in given and given.get(f"compare.{models}"):
            raise UserError(
                f"--minutes gives the {models} equal time, and {steps} gives them equal steps. "
                "Leave one out."
            )


def _report_plan(
    request: Request,
    data: DatasetIndex,
    earlier: RunFile | None,
    backend: Backend,
    display: Display,
) -> Plan:
    """Plan what `coalray ingest` would do. Only a new folder records that, to become a run."""
    reading = {name: value for name, value in request.overrides.items() if name.startswith("data.")}
    ingest = replace(request, goal="ingest", preset=None, overrides=reading, minutes=None, reset=())
    plan = resolve_plan(ingest, data, earlier, backend, display)
    if not earlier:
        record_outputs(plan)
    return plan
