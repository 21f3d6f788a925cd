"""Divides time into a plant's shifts, by this machine's clock."""

from bisect import bisect_right
from datetime import datetime, timedelta
from typing import NamedTuple

from coalray.errors import UserError


class Shift(NamedTuple):
    since: float
    until: float

    @property
    def title(self) -> str:
        start, end = map(datetime.fromtimestamp, self)
        return f"{start:%a %Y-%m-%d, %H:%M} to {end:%H:%M}"


class Shifts:
    def __init__(self, starts: str) -> None:
        """Take the times of day at which shifts start, such as `06:00,14:00,22:00`."""
        try:
            self._starts = [datetime.strptime(s.strip(), "%H:%M").time() for s in starts.split(",")]
        except ValueError:
            raise UserError(
                f"--shifts takes the times at which they start, as in 06:00,18:00, not '{starts}'."
            ) from None

    def at(self, seconds: float) -> Shift:
        """Return the shift in which a Unix time lies."""
        today = datetime.fromtimestamp(seconds).date()
        days = [today + timedelta(days=offset) for offset in (-1, 0, 1)]
        changes = sorted(
            datetime.combine(day, start).timestamp() for day in days for start in self._starts
        )
        following = bisect_right(changes, seconds)
        return Shift(changes[following - 1], changes[following])
