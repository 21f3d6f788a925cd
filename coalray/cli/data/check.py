"""The `check` command, which describes a dataset and its problems."""

from json import dumps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Option

from coalray.cli.options import Clear, DataAssignments, DataConfig, Datasets, Json, data_settings
from coalray.cli.printing import print_table, say, track
from coalray.errors import UserError

if TYPE_CHECKING:
    from coalray.data.formats.problems import Problem
    from coalray.data.index import DatasetSummary

_SHOWN_PER_KIND = 5
_CAMERA_SETTINGS = [
    f"detector.{name}"
    for name in ("size", "object_pixels", "max_size", "keep_shape", "follow_camera", "masks")
]
"""These decide what `check` says of the detector."""


def check(
    data: Datasets,
    clear: Clear = None,
    json: Json = False,
    config: DataConfig = None,
    assignments: DataAssignments = None,
    sheet: Annotated[
        Path | None, Option(metavar="FILE", help="A new JPEG of some photos with their labels.")
    ] = None,
) -> None:
    """Say what a dataset holds and what is wrong with it. Changes nothing."""
    from coalray.data.drawing import caption_key
    from coalray.data.images import encode_illustration
    from coalray.data.index import index_dataset
    from coalray.data.photo import folder_prefix
    from coalray.detector.setup import set_up
    from coalray.report.overview import overview
    from coalray.store.address import open_folder
    from coalray.video.clear.film import open_films
    from coalray.video.keeping.films import keep_films, with_kept_films

    if sheet and sheet.exists():
        raise UserError(f"{sheet} exists. Give --sheet a new name.")
    settings = data_settings(config, assignments, *_CAMERA_SETTINGS)
    films = open_films(clear or ())
    labelled = index_dataset([open_folder(address) for address in data], settings.data)
    with TemporaryDirectory() as scratch:
        run = open_folder(scratch)
        kept = keep_films(films, [], labelled, run, say, track)
        index = with_kept_films(labelled, kept, run)
        if sheet:
            open_folder(sheet.parent).write(sheet.name, encode_illustration(overview(index)))
    summary = index.summary()
    if json:
        # JSON's own escapes keep the document valid in any console's code page.
        print(dumps(summary.model_dump(mode="json"), indent=1))
    else:
        for folder_index, folder in enumerate(labelled.folders[1:], start=1):
            print(f"Paths that begin with {folder_prefix(folder_index)} are in {folder}.")
        _print_summary(summary)
        if index.boxed and index.split("train"):
            print(*set_up(index.split("train"), settings.detector).describe(), sep="\n")
        if sheet:
            print(f"See {sheet}.", *caption_key(index.classes))
        else:
            print("To see the labels drawn, add --sheet labels.jpg.")


def _print_summary(summary: "DatasetSummary") -> None:
    print(f"{summary.images} photos, labelled as {summary.format}. {_describe_sizes(summary)}.")
    _print_class_table(summary)
    for note in summary.notes:
        print(note)
    if summary.ignored_regions:
        print(f"{summary.ignored_regions} regions are ignored: neither objects nor background.")
    if summary.boxes and not summary.negatives:
        print("No photo shows a clear belt, so false alarms on one will be unmeasured.")
    elif summary.boxes and summary.negatives == summary.negatives_by_split["train"]:
        print("No held-out photo shows a clear belt, so false alarms on one will be unmeasured.")
    _print_files(summary)
    _print_problems(summary.problems)


def _print_files(summary: "DatasetSummary") -> None:
    unused = sum(len(group.files) for group in summary.left_out)
    if not unused:
        print(f"All {summary.files} files are used.")
        return
    print(f"{summary.files - unused} of {summary.files} files are used. Left out:")
    for group in summary.left_out:
        print(f"  {group}")


def _describe_sizes(summary: "DatasetSummary") -> str:
    (commonest, count), *others = summary.sizes.items()
    if len(others) == 1:
        return f"{count} are {commonest}, and the rest are {others[0][0]}"
    if others:
        return f"{count} are {commonest}, and the rest have {len(others)} other sizes"
    return f"All are {commonest}"


def _print_class_table(summary: "DatasetSummary") -> None:
    header = ["class", *summary.splits, "all"]
    if summary.object_sizes:
        header.append("of a photo's side")
    rows = []
    for name, total in (summary.boxes or summary.categories).items():
        per_split = [counts.get(name, 0) for counts in summary.by_split.values()]
        row = [name, *per_split, total]
        if name in summary.object_sizes:
            row.append(f"{summary.object_sizes[name]:.0%}")
        rows.append(row)
    rows.append(["(photos)", *summary.splits.values(), summary.images])
    print_table(header, rows)


def _print_problems(problems: "list[Problem]") -> None:
    if not problems:
        print("No problems found.")
    for kind in sorted({problem.kind for problem in problems}):
        of_kind = [problem for problem in problems if problem.kind == kind]
        print(f"\n{kind} ({len(of_kind)})")
        for problem in of_kind[:_SHOWN_PER_KIND]:
            print(f"  {problem.file}: {problem.message}")
        if len(of_kind) > _SHOWN_PER_KIND:
            print(f"  and {len(of_kind) - _SHOWN_PER_KIND} more, which --json lists")
