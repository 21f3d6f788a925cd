"""What the terminal shows of a run: a few sentences, and one live line per piece of work."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

_LOG_SECONDS = 30


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02d}:{seconds:02d}" if hours else f"{minutes}:{seconds:02d}"


class Board:
    """Redrawn in place on a terminal. In a log, a line appears when its state changes or ages."""

    def __init__(self, console: Console, titles: Sequence[str]) -> None:
        self._console = console
        self._lines = dict.fromkeys(titles, ("waiting", 0.0, ""))
        self._logged: dict[str, float] = {}

    def show(self, title: str, state: str, share: float = 0, detail: str = "") -> None:
        changed = state != self._lines[title][0]
        self._lines[title] = state, share, detail
        stale = share > 0 and time.monotonic() - self._logged.get(title, 0) > _LOG_SECONDS
        if not self._console.is_terminal and (changed or stale):
            self._logged[title] = time.monotonic()
            line = f"{title:<{max(map(len, self._lines))}}  {state:<8}  {detail}"
            self._console.print(Text(line.rstrip()), soft_wrap=True)

    def has_begun(self, title: str) -> bool:
        return self._lines[title][1] > 0

    def __rich__(self) -> Table:
        table = Table.grid(padding=(0, 2))
        for title, (state, share, detail) in self._lines.items():
            table.add_row(
                Text(title, "bold"),
                Text(f"{state:<8}", {"done": "green", "failed": "red"}.get(state, "")),
                ProgressBar(1, share, width=12),
                Text(detail, no_wrap=True, overflow="ellipsis"),
            )
        return table


class Display:
    def __init__(self, console: Console | None = None) -> None:
        self._console = console or Console(stderr=True)

    def say(self, text: str) -> None:
        self._console.print(Text(text), soft_wrap=True)

    @contextmanager
    def board(self, titles: Sequence[str]) -> Iterator[Board]:
        board = Board(self._console, titles)
        if self._console.is_terminal:
            with Live(board, console=self._console, refresh_per_second=1):
                yield board
        else:
            yield board
