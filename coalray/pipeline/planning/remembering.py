"""The settings and weights that a run keeps from one command to the next, and `--reset`."""

import difflib
from collections.abc import Sequence
from typing import Any

from coalray.config.overrides import flatten, resolve
from coalray.config.settings import Settings
from coalray.errors import UserError
from coalray.pipeline.request import Request
from coalray.store.run_file import RunFile
from coalray.store.snapshots import snapshot

EVERYTHING, MINUTES, FILMS = "all", "minutes", ("clear", "unlabelled")
"""`--reset` takes these words, beside the name of any setting or section."""


def is_reset(name: str, request: Request) -> bool:
    return any(key in (EVERYTHING, name, name.partition(".")[0]) for key in request.reset)


def remembered_overrides(request: Request, earlier: RunFile | None) -> dict[str, Any]:
    """Return the settings of earlier commands that this one neither names nor resets."""
    known = flatten(snapshot(Settings()))
    _check_resets(request.reset, [*known, *Settings.model_fields, EVERYTHING, MINUTES, *FILMS])
    if not earlier:
        return {}
    overrides = {name: value for name, value in earlier.overrides.items() if name in known}

    # Any other difference from today's preset is kept too. It is a value of an earlier release's
    # preset, a setting that was given to the first release, which did not list them, or the
    # default of a setting that did not exist yet.
    today = flatten(snapshot(resolve(earlier.preset or "cpu", overrides)))
    from_budgets = [pair for budget in earlier.budgets for pair in budget.steps.items()]
    for name, value in (known | flatten(earlier.settings)).items():
        if name in known and value != today[name] and (name, value) not in from_budgets:
            overrides[name] = value
    return {
        name: value
        for name, value in overrides.items()
        if name not in request.overrides and not is_reset(name, request)
    }


def remembered_weights(request: Request, earlier: RunFile | None) -> dict[str, str]:
    """Return the run's copies of pretrained weights, unless the command names a folder of them."""
    return earlier.pretrained if earlier and not request.overrides.get("weights") else {}


def _check_resets(names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1, cutoff=0.5)
            hint = f"Did you mean '{close[0]}'?" if close else "`coalray settings` lists them."
            raise UserError(f"--reset takes a setting's name, and there is no '{name}'. {hint}")
