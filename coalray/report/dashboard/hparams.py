"""TensorBoard's HParams table of a sweep, which shows the ranking that the terminal prints."""

from dataclasses import dataclass
from typing import Any

from tensorboard.plugins.hparams import summary_v2

from coalray.gan.stored import GeneratorManifest
from coalray.gan.trials import Choice, Ranking, Standing, Trial
from coalray.store.folder import Folder
from coalray.training.history import History

RANKING = "ranking"
"""The group of the scalars that come from the ranking."""
_RESULT = "Result"
"""TensorBoard shows the first five settings by name, and the capital puts this one first."""
_RANKING_METRICS = "rank", "score", "score outside the final"
_LATEST_METRICS = "score", "kid", "fid", "recall", "diversity"


@dataclass(frozen=True)
class Place:
    """A trial's place in the ranking of a sweep that has ended."""

    ranking: Ranking
    rank: int
    """The winner has rank 1."""

    @property
    def standing(self) -> Standing:
        return self.ranking.standings[self.rank - 1]

    @property
    def result(self) -> str:
        return f"winner, {self.standing.remark}" if self.rank == 1 else self.standing.remark

    @property
    def title(self) -> str:
        return f"rank {self.rank} of {len(self.ranking.standings)}, {self.result}"

    @property
    def row_name(self) -> str:
        """TensorBoard orders rows by name wherever the sorted column does not decide."""
        digits = len(str(len(self.ranking.standings)))
        return f"{self.rank:0{digits}}. {self.ranking.label}, trial {self.standing.number}"

    @property
    def metrics(self) -> dict[str, float]:
        """Only the winner's peers have a `score`, so that sorting by it gives the ranking.

        Any other trial ranks below them even if its score is better, as after one lucky seed.
        """
        ours, winner = self.standing, self.ranking.standings[0]
        is_peer = (ours.remark, len(ours.qualities)) == (winner.remark, len(winner.qualities))
        rank, score, other_score = _RANKING_METRICS
        if ours.score is None:
            return {rank: self.rank}
        return {rank: self.rank, score if is_peer else other_score: ours.score}


def find_place(
    folder: Folder, trial: Trial, history: History, ranking: Ranking | None
) -> Place | None:
    """Find the place of the trial in this folder, if the ranking is of its sweep.

    The sweeps of one run share their trials' numbers and settings, so the figures must agree too.
    """
    if not ranking:
        return None
    for rank, standing in enumerate(ranking.standings, start=1):
        if (standing.number, standing.choice) != (trial.number, trial.choice):
            continue
        manifest = GeneratorManifest.find(folder)
        if manifest:
            agrees = manifest.quality in standing.qualities
        else:
            last_score = history.evaluations[-1]["score"] if history.evaluations else None
            agrees = last_score == standing.last_score
        if agrees:
            return Place(ranking, rank)
    return None


def columns() -> Any:
    metrics = {f"{RANKING}/{name}": name for name in _RANKING_METRICS}
    metrics |= {f"quality/{name}": f"latest {name}" for name in _LATEST_METRICS}
    return summary_v2.hparams_config_pb(
        [summary_v2.HParam(name) for name in (_RESULT, *Choice.model_fields)],
        [summary_v2.Metric(tag, display_name=title) for tag, title in metrics.items()],
    )


def row(trial: Trial, place: Place | None, name: str) -> Any:
    """Return a trial's row. A ranked trial's seeds share one, which is named after its place."""
    values = trial.choice.model_dump() | {"dsam": trial.choice.placement}
    if place:
        return summary_v2.hparams_pb(values | {_RESULT: place.result}, place.row_name)
    return summary_v2.hparams_pb(values | {_RESULT: "not ranked"}, name)
