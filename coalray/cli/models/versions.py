"""The commands that list a run's models, choose the live one, and free disk space."""

import shlex
from collections import Counter
from datetime import datetime
from json import dumps
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from coalray.cli.options import Json, Run
from coalray.cli.printing import format_metric, print_table, say
from coalray.errors import UserError

if TYPE_CHECKING:
    from coalray.pipeline.versions.registry import Version
    from coalray.store.folder import Folder


def models(run: Run, json: Json = False) -> None:
    """List the run's model versions, and say which one is live."""
    from coalray.pipeline.versions.registry import ModelVersions
    from coalray.store import layout

    versions = ModelVersions(_open_run(run))
    live = versions.live_number()
    rows = [
        _describe(one, versions.folder(one.number), one.number == live) for one in versions.all()
    ]
    unlisted = versions.unlisted_version()
    if unlisted:
        rows.append(_describe(unlisted, versions.run / layout.MODEL, live=True))
    if json:
        print(dumps(rows, indent=1))
    elif rows:
        _print_versions(rows, run)
    else:
        print(f"{run} has no model yet. `coalray run` trains one.")


def promote(
    run: Run, number: Annotated[int, Argument(metavar="N", help="A number from `coalray models`.")]
) -> None:
    """Make a version the live model. An older one rolls the run back."""
    from coalray.pipeline.versions.registry import ModelVersions
    from coalray.store.locking import lock

    versions = ModelVersions(_open_run(run))
    with lock(versions.run, say):
        before = versions.live(say)
        versions.promote(number)
    print(f"Version {number} is live.")
    if before and before.number != number:
        print(f"To go back: coalray promote {shlex.quote(run)} {before.number}")


def clean(
    run: Run,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be removed.")] = False,
) -> None:
    """Remove the outputs that no model version and no current stage needs."""
    from coalray.pipeline.versions.cleaning import find_removable, remove
    from coalray.store.locking import lock

    folder, freed = _open_run(run), Counter[str]()
    with lock(folder, say):
        for output in find_removable(folder):
            freed[output.kind] += output.size
            if not dry_run:
                remove(folder, output.path)
    if not freed:
        print(f"There is nothing to remove in {run}.")
        return
    parts = ", ".join(f"{_megabytes(size)} of {kind}" for kind, size in freed.most_common())
    print(f"{'This would free' if dry_run else 'Freed'} {_megabytes(freed.total())}: {parts}.")


def _open_run(address: str) -> "Folder":
    from coalray.store.address import open_folder
    from coalray.store.layout import RUN_FILE

    folder = open_folder(address)
    if not folder.has(RUN_FILE):
        raise UserError(f"{address} is not a run folder. Give the --out of a training command.")
    return folder


def _describe(version: "Version", folder: "Folder", live: bool) -> dict[str, Any]:
    from coalray.inference.card import ModelCard

    card = ModelCard.load(folder)
    return version.model_dump(mode="json", exclude={"format_version", "decided"}) | {
        "live": live,
        "folder": str(folder),
        "classes": card.classes,
        "seen_photos": len(card.seen_photos or ()),
        "scores": {split: scores.model_dump(mode="json") for split, scores in card.scores.items()},
    }


def _print_versions(rows: list[dict[str, Any]], run: str) -> None:
    def made(row: dict[str, Any]) -> str:
        return f"{datetime.fromisoformat(row['created']):%Y-%m-%d %H:%M}" if row["created"] else ""

    def ap(row: dict[str, Any], split: str) -> str:
        return format_metric(row["scores"].get(split, {}).get("ap"))

    print_table(
        ["version", "", "made (UTC)", "photos", "classes", "val AP", "test AP", "from"],
        (
            [
                row["number"],
                "live" if row["live"] else "",
                made(row),
                row["seen_photos"],
                len(row["classes"]),
                ap(row, "val"),
                ap(row, "test"),
                row["continued_from"] or "",
            ]
            for row in rows
        ),
    )
    for row in rows:
        if row["refusal"] and not row["live"]:
            print(f"Version {row['number']} did not go live: {row['refusal']}.")
    if len({row["dataset"] for row in rows}) > 1:
        print("Versions of different data were scored on different photos.")
    print(f"To make one live: coalray promote {shlex.quote(run)} N")


def _megabytes(size: int) -> str:
    return f"{size / 1e6:.1f} MB"
