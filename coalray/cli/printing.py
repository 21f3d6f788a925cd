"""Printing results on standard output, and notices and progress on standard error."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from coalray.evaluation.comparison import Changes, ModelComparison
    from coalray.evaluation.scores import AveragePrecision, Scores
    from coalray.video.sources.film import Film

T = TypeVar("T")


def say(text: str) -> None:
    """Print a notice on standard error, so that it stays out of any JSON that a command prints."""
    print(text, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table whose cells are plain text, since a class may be named `[red]`."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(Text(title), justify="right" if index else "left")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    Console().print(table)


def print_scores(scores: "Scores") -> None:
    from coalray.evaluation import wording

    rows = []
    for name, row in scores.per_class.items():
        tally = scores.confusion[name]
        threshold = "n/a" if tally.threshold is None else f"{tally.threshold:.2f}"
        rows.append([*_ap_cells(name, row), threshold, tally.found, scores.false_alarms(name)])
    rows.append(_ap_cells("(all)", scores))
    print_table(["class", "objects", "AP50", "AP", "threshold", "found", "false alarms"], rows)
    if scores.masks:
        outlined = [*scores.masks.per_class.items(), ("(all)", scores.masks)]
        header = ["class", "outlines", "mask AP50", "mask AP"]
        print_table(header, (_ap_cells(*pair) for pair in outlined))
    sizes = wording.size_rows(scores)
    if sizes:
        print_table(["size", "objects", "AP50", "AP"], (_ap_cells(*pair) for pair in sizes.items()))
    for describe in wording.on_outlines, wording.on_false_alarms, wording.on_stray_boxes:
        for sentence in describe(scores):
            print(sentence)


def _ap_cells(title: str, row: "AveragePrecision") -> list[object]:
    return [title, row.objects, format_metric(row.ap50), format_metric(row.ap)]


def print_comparison(comparison: "ModelComparison") -> None:
    _print_changes(comparison, "AP")
    if comparison.overall.low > 0:
        print("The first model is better.")
    elif comparison.overall.high < 0:
        print("The first model is worse.")
    else:
        print("There is no clear difference: the interval includes zero.")
    if comparison.forgotten:
        print(f"The first model does not know {', '.join(comparison.forgotten)}.")
    if comparison.masks:
        _print_changes(comparison.masks, "mask AP")


def _print_changes(changes: "Changes", measure: str) -> None:
    rows = [
        [
            name,
            change.objects,
            format_metric(change.ap),
            format_metric(change.other_ap),
            f"{change.ap - change.other_ap:+.3f}",
            f"{change.low:+.3f} to {change.high:+.3f}",
        ]
        for name, change in [*changes.per_class.items(), ("(other's classes)", changes.overall)]
    ]
    print_table(["class", "objects", measure, "other's", "difference", "95% interval"], rows)


def print_omissions(film: "Film") -> None:
    for fault in film.faults():
        say(fault)
    for group in film.unused():
        print(group)


def format_metric(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def track(items: Sequence[T]) -> Iterable[T]:
    """Show a progress bar while the photos are gone through, if this is a terminal."""
    console = Console(stderr=True)
    return progress.track(items, "photos", console=console, disable=not console.is_terminal)
