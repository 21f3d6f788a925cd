"""What a training command says at its end."""

import shlex
import time
from typing import TYPE_CHECKING

from coalray.cli.printing import figure, print_scores
from coalray.pipeline.display import duration
from coalray.pipeline.request import Outcome, Request

if TYPE_CHECKING:
    from coalray.pipeline.delivery import Metrics

_TRAINED_ON = {"real": "real photos alone", "gan": "real and synthetic images"}


def print_outcome(outcome: Outcome, request: Request, out: str) -> None:
    if not outcome.worked:
        print(f"Nothing to do: {out} is already finished for this data and these settings.")
    elif not outcome.failures:
        print(f"Finished {out} in {duration(time.monotonic() - request.started)}.")
    if outcome.generators:
        names = ", ".join(outcome.generators)
        print(f"Generators: {names}. Each has a samples.png under {request.out}/generators.")
    if outcome.synthetic_images:
        print(f"Synthetic images: {outcome.synthetic_images}. See {outcome.synthetic}/samples.jpg.")
    for note in outcome.notes:
        print(note)
    if outcome.metrics:
        _print_metrics(outcome.metrics)
        print(f"Serve the model: coalray serve {shlex.quote(out)}")


def _print_metrics(metrics: "Metrics") -> None:
    for arm, scores in metrics.val.items():
        mark = " (delivered)" if arm == metrics.delivered else ""
        print(
            f"Detector on {_TRAINED_ON[arm]}{mark}: "
            f"AP50 {figure(scores.ap50)} and AP {figure(scores.ap)} on validation."
        )
    if gain := metrics.synthetic_gain:
        verdict = "larger than" if gain.clear else "within"
        print(
            f"Synthetic images changed AP by {gain.ap:+.3f}, which is {verdict} the noise of "
            f"these photos (95% interval {gain.low:+.3f} to {gain.high:+.3f})."
        )
    if metrics.test:
        print(f"The delivered model on {metrics.test.photos} test photos:")
        print_scores(metrics.test)
    else:
        print("The dataset has no test split, so there is no test score.")
