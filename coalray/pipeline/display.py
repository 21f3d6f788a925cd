"""What the terminal shows of a run: a few sentences, and one live line for each piece of work."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

_LOG_SECONDS = 30
_COLOURS = {"done": "green", "failed": "red"}


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02d}:{seconds:02d}" if hours else f"{minutes}:{seconds:02d}"


class _Line(NamedTuple):
    state: str = "waiting"
    fraction: float = 0
    detail: str = ""


class Board:
    """Progress lines, which a terminal redraws in place.

    In a log, a line is printed when its state changes, and every half minute while it advances.
    """

    def __init__(self, console: Console, titles: Mapping[str, str]) -> None:
        self._console, self._titles = console, titles
        self._lines = dict.fromkeys(titles, _Line())
        self._logged_at: dict[str, float] = {}

    def show(self, key: str, state: str, fraction: float = 0, detail: str = "") -> None:
        changed = state != self._lines[key].state
        self._lines[key] = _Line(state, fraction, detail)
        stale = fraction > 0 and time.monotonic() - self._logged_at.get(key, 0) > _LOG_SECONDS
        if not self._console.is_terminal and (changed or stale):
            self._logged_at[key] = time.monotonic()
            width = max(map(len, self._titles.values()))
            line = f"{self._titles[key]:<{width}}  {state:<8}  {detail}"
            self._console.print(Text(line.rstrip()), soft_wrap=True)

    def __rich__(self) -> Table:
        table = Table.grid(padding=(0, 2))
        for key, line in self._lines.items():
            table.add_row(
                Text(self._titles[key], "bold"),
                Text(f"{line.state:<8}", _COLOURS.get(line.state, "")),
                ProgressBar(1, line.fraction, width=12),
                Text(line.detail, no_wrap=True, overflow="ellipsis"),
            )
        return table


class Display:
    def __init__(self, console: Console | None = None) -> None:
        self._console = console or Console(stderr=True)

    def say(self, text: str) -> None:
        self._console.print(Text(text), soft_wrap=True)

    @contextmanager
    def board(self, titles: Mapping[str, str]) -> Iterator[Board]:
        """Show a line for each piece of work, whose title is given by its key."""
        board = Board(self._console, titles)
        if self._console.is_terminal:
            with Live(board, console=self._console, refresh_per_second=1):
                yield board
        else:
            yield board
