"""Sharing out a stretch of time among jobs that train side by side.

Nothing is timed in advance. Each job is told its seconds as it starts, from the time that is then
left, so a slow start or a busy machine shortens the later jobs and never moves the end.
"""

import heapq
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from coalray.training.job import AnyJob

_BISECTIONS = 40
_SHORTEST_JOB = 1e-3


@dataclass
class Timetable:
    end: float
    """The `time.monotonic` at which the last job should have finished."""
    slots: int
    turns: Mapping[str, float]
    """The length of each job by its id, relative to the others."""
    overhead: Mapping[str, float]
    """The seconds that each job needs after its last step."""
    least_turn: float = 0
    """A turn lasts at least so many seconds, because late is better than untrained."""
    exact: frozenset[str] = frozenset()
    """The jobs that take only their turns, even if their slot then stands idle."""
    _ends: dict[str, float] = field(default_factory=dict)
    _turn: float = 0
    """The length of a turn when the last job started."""

    def seconds_for(
        self, job: AnyJob, running: Sequence[AnyJob], waiting: Sequence[AnyJob]
    ) -> float | None:
        """Return how long a job that starts now may train, or None if it has a number of steps.

        A job that starts again after a failure keeps the end that it was given.
        """
        if not job.timed:
            return None
        now = time.monotonic()
        if job.id not in self._ends:
            turn = self._longest_turn(now, [job, *running], waiting)
            if job.id in self.exact:
                turn = min(turn, self._turn or turn)
            self._turn = turn
            self._ends[job.id] = now + self._duration(job, turn)
            free_slots = self.slots - 1 - len(running)
            is_awaited = any(job.id in other.dependencies for other in waiting)
            if len(waiting) <= free_slots and not is_awaited and job.id not in self.exact:
                self._ends[job.id] = max(self._ends[job.id], self.end)
        return max(0, self._ends[job.id] - now - self.overhead[job.id])

    def least_seconds(self, job: AnyJob) -> float:
        return self.least_turn * self.turns[job.id]

    def length_in_turns(self, jobs: Sequence[AnyJob]) -> float:
        """Return how many turns pass before all these jobs have finished, overheads aside."""
        bare = Timetable(0, self.slots, self.turns, dict.fromkeys(self.turns, 0))
        return bare._finish(0, 1, [], jobs)

    def _longest_turn(
        self, now: float, running: Sequence[AnyJob], waiting: Sequence[AnyJob]
    ) -> float:
        """Find by bisection the longest turn with which every job finishes in time."""
        short = 0.0
        long = max(short, (self.end - now) / max(self.turns[running[0].id], _SHORTEST_JOB))
        for _ in range(_BISECTIONS):
            turn = (short + long) / 2
            if self._finish(now, turn, running, waiting) <= self.end:
                short = turn
            else:
                long = turn
        return short

    def _duration(self, job: AnyJob, turn: float) -> float:
        return self.turns[job.id] * turn + self.overhead[job.id]

    def _finish(
        self, now: float, turn: float, running: Sequence[AnyJob], waiting: Sequence[AnyJob]
    ) -> float:
        """Play the queue through, and return when the last job whose end is still open finishes."""
        ends = {job.id: self._ends.get(job.id, now + self._duration(job, turn)) for job in running}
        free_at = [max(now, end) for end in ends.values()]
        free_at += [now] * (self.slots - len(free_at))
        heapq.heapify(free_at)
        for job in waiting:
            begins = max([free_at[0], *(ends.get(other, now) for other in job.dependencies)])
            ends[job.id] = begins + self._duration(job, turn)
            heapq.heapreplace(free_at, ends[job.id])
        return max((end for id_, end in ends.items() if id_ not in self._ends), default=now)
