"""Results as text."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from coalray.evaluation.scores import Scores

T = TypeVar("T")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(Text(title), justify="right" if index else "left")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))  # Text: a class may be named `[red]`
    Console().print(table)


def print_scores(scores: "Scores") -> None:
    rows: list[list[object]] = []
    for name, row in scores.per_class.items():
        tally = scores.confusion[name]
        at = "n/a" if tally.threshold is None else f"{tally.threshold:.2f}"
        rows.append([name, row.objects, figure(row.ap50), figure(row.ap)])
        rows[-1] += [at, tally.found, scores.false_alarms(name)]
    for name, row in [*scores.per_size.items(), ("all", scores)]:
        if row.objects:
            rows.append([f"({name})", row.objects, figure(row.ap50), figure(row.ap)])
    print_table(["class", "objects", "AP50", "AP", "threshold", "found", "false alarms"], rows)


def figure(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def track(items: Sequence[T]) -> Iterable[T]:
    console = Console(stderr=True)
    return progress.track(items, "photos", console=console, disable=not console.is_terminal)
