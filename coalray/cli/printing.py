"""Printing results as tables."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from coalray.evaluation.comparison import ModelComparison
    from coalray.evaluation.scores import Scores

T = TypeVar("T")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table whose cells are plain text, since a class may be named `[red]`."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(Text(title), justify="right" if index else "left")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    Console().print(table)


def print_scores(scores: "Scores") -> None:
    rows: list[list[object]] = []
    for name, row in scores.per_class.items():
        tally = scores.confusion[name]
        threshold = "n/a" if tally.threshold is None else f"{tally.threshold:.2f}"
        at_threshold = [threshold, tally.found, scores.false_alarms(name)]
        rows.append(
            [name, row.objects, format_metric(row.ap50), format_metric(row.ap), *at_threshold]
        )
    for name, row in [*scores.per_size.items(), ("all", scores)]:
        if row.objects:
            rows.append([f"({name})", row.objects, format_metric(row.ap50), format_metric(row.ap)])
    print_table(["class", "objects", "AP50", "AP", "threshold", "found", "false alarms"], rows)


def print_comparison(comparison: "ModelComparison") -> None:
    rows = [
        [
            name,
            change.objects,
            format_metric(change.ap),
            format_metric(change.other_ap),
            f"{change.ap - change.other_ap:+.3f}",
            f"{change.low:+.3f} to {change.high:+.3f}",
        ]
        for name, change in [
            *comparison.per_class.items(),
            ("(other's classes)", comparison.overall),
        ]
    ]
    print_table(["class", "objects", "AP", "other's AP", "difference", "95% interval"], rows)
    if comparison.overall.low > 0:
        print("The first model is better.")
    elif comparison.overall.high < 0:
        print("The first model is worse.")
    else:
        print("There is no clear difference: the interval holds zero.")
    if comparison.forgotten:
        print(f"The first model does not know {', '.join(comparison.forgotten)}.")


def format_metric(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def track(items: Sequence[T]) -> Iterable[T]:
    console = Console(stderr=True)
    return progress.track(items, "photos", console=console, disable=not console.is_terminal)
