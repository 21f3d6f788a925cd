"""What a training command says at its end."""

import shlex
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from coalray.cli.printing import format_metric, print_scores, print_table
from coalray.evaluation.bootstrap import Difference
from coalray.evaluation.scores import MaskScores
from coalray.pipeline.display import duration
from coalray.pipeline.request import Outcome, Request
from coalray.report.results import ArmResult, Comparison, RunMetrics, in_words, trained_on
from coalray.report.table_text import as_text
from coalray.report.tables import Tables

if TYPE_CHECKING:
    from coalray.gan.stored import GeneratorManifest
    from coalray.gan.trials import Ranking

_SWEPT_TITLES = {
    "dsam": "DSAM",
    "lr_mapping": "lr map",
    "lr_synthesis": "lr syn",
    "lr_discriminator": "lr disc",
    "penalty_weight": "penalty",
}


def print_outcome(outcome: Outcome, request: Request, out: str) -> None:
    if not outcome.worked:
        print(f"Nothing to do: {out} is already finished for this data and these settings.")
    elif not outcome.failures:
        print(f"Finished {out} in {duration(time.monotonic() - request.started)}.")
    if outcome.generators:
        _print_generators(outcome.generators)
        print(f"Each generator has a samples.png and a closest.png under {request.out}/generators.")
    if outcome.ranking:
        _print_ranking(outcome.ranking)
        best = shlex.quote(f"{out.rstrip('/')}/sweep/best.yaml")
        print(f"Train with the winner: add --config {best}")
    if outcome.synthetic_images:
        print(f"Synthetic images: {outcome.synthetic_images}. See {outcome.synthetic}/samples.jpg.")
    if outcome.comparison:
        _print_comparison(outcome.comparison)
    if outcome.tables:
        _print_tables(outcome.tables)
        print(f"The same in JSON: {out.rstrip('/')}/{Tables.FILE}")
    for note in outcome.notes:
        print(note)
    if outcome.metrics and not outcome.comparison:
        _print_metrics(outcome.metrics)
    if outcome.version:
        _print_decision(outcome, shlex.quote(out))
    if request.goal not in ("ingest", "sweep"):
        print(f"The report: {out.rstrip('/')}/report.html")
    if outcome.version:
        print(f"Serve the live model: coalray serve {shlex.quote(out)}")


def _print_decision(outcome: Outcome, out: str) -> None:
    version, live = outcome.version, outcome.live_version
    if version == live:
        print(f"This model is version {version}, and it is live.")
        return
    if outcome.refusal:
        print(f"Version {live} stays live. This model is version {version}, and {outcome.refusal}.")
    else:
        print(f"This model is version {version}, and version {live} is live.")
    print(f"To make it live anyway: coalray promote {out} {version}")


def _print_generators(generators: "list[GeneratorManifest]") -> None:
    from coalray.report.summary import on_generator

    rows = []
    for manifest in generators:
        quality = manifest.quality
        generated, floor = quality.generated, quality.floor
        rows.append(
            [
                manifest.spec.title,
                manifest.examples,
                f"{generated.kid:.3f} ({floor.kid:.3f})",
                f"{generated.fid:.0f} ({floor.fid:.0f})",
                f"{generated.recall:.2f} ({floor.recall:.2f})",
                f"{quality.diversity:.2f}",
                f"{quality.copies:.0%}",
            ]
        )
    print_table(["generator", "real", "KID", "FID", "recall", "diversity", "copies"], rows)
    print(
        f"These compare {generated.samples} generated images with the real training images, by "
        f"{quality.extractor} at {quality.side} px. The figures in brackets compare two halves of "
        "the real images."
    )
    for manifest in generators:
        fault, verdict = manifest.quality.fault, on_generator(manifest.quality)
        if fault:
            print(f"The {manifest.spec.title} generator {fault}: its images are not used.")
        elif not verdict.is_good:
            word = verdict.word.lower()
            print(f"The {manifest.spec.title} generator is {word}. {verdict.reason}")


def _print_ranking(ranking: "Ranking") -> None:
    shown = list(ranking.settings)
    if len({standing.choice.penalty_weight for standing in ranking.standings}) == 1:
        shown.remove("penalty_weight")
    header = ["trial", *(_SWEPT_TITLES[name] for name in shown)]
    rows = []
    for standing in ranking.standings:
        choice = standing.choice
        rows.append(
            [
                standing.number,
                *(choice.placement if n == "dsam" else f"{getattr(choice, n):g}" for n in shown),
                "" if standing.score is None else f"{standing.score:.4f}",
                standing.remark,
            ]
        )
    print_table([*header, "score", ""], rows)
    method = ranking.standings[0].qualities[0].method
    print(f"The scores are for {ranking.label}, and are measured by {method}. Lower is better.")
    if not ranking.standings[0].has_learnt:
        print("Even the winner has not learnt its class. Raise sweep.steps or --minutes.")
    if not ranking.clear:
        print("The winner leads by less than two seeds differ, so its lead may be luck.")


def _print_comparison(comparison: Comparison) -> None:
    print(
        f"On {comparison.photos} {comparison.split} photos, after {comparison.steps} steps, as the "
        f"mean of {len(comparison.seeds)} seeds. Each class's column is its AP."
    )
    _print_arms(comparison.arms, "AP")
    _print_differences({row.title: row for row in comparison.differences}, "AP")
    if comparison.mask_differences:
        _print_arms(comparison.mask_arms, "mask AP")
        _print_differences(comparison.mask_differences, "mask AP")
    print(f"Best on validation: `{comparison.winner}`, on {trained_on(comparison.winner)}.")


def _print_tables(tables: Tables) -> None:
    for heading, parts in as_text(tables).items():
        print(f"{heading}\n")
        for part in parts:
            print(f"{part.title}:")
            print_table(part.header, part.rows)
            if part.notes:
                print(*part.notes, sep="\n", end="\n\n")


def _print_arms(arms: Mapping[str, ArmResult | MaskScores], measure: str) -> None:
    classes = list(next(iter(arms.values())).per_class)
    print_table(
        ["arm", measure, f"{measure}50", *classes],
        (
            [name, *map(format_metric, (arm.ap, arm.ap50, *(arm.per_class[c].ap for c in classes)))]
            for name, arm in arms.items()
        ),
    )


def _print_differences(differences: Mapping[str, Difference], measure: str) -> None:
    print_table(
        ["difference", measure, "95% interval", ""],
        (
            [title, f"{gain.ap:+.3f}", f"{gain.low:+.3f} to {gain.high:+.3f}", in_words(gain)]
            for title, gain in differences.items()
        ),
    )


def _print_metrics(metrics: RunMetrics) -> None:
    for position, (arm, scores) in enumerate(metrics.val.items()):
        mark = " (chosen)" if arm == metrics.delivered and len(metrics.val) > 1 else ""
        lead = "The same, continued" if metrics.one_detector and position else "Detector"
        print(
            f"{lead} on {trained_on(arm)}{mark}: "
            f"AP50 {format_metric(scores.ap50)} and AP {format_metric(scores.ap)} on validation."
        )
        if scores.masks:
            print(f"Its mask AP there is {format_metric(scores.masks.ap)}.")
    gain = metrics.synthetic_gain
    if gain:
        relation = "larger than" if gain.clear else "within"
        print(
            f"Synthetic images changed AP by {gain.ap:+.3f}, which is {relation} the noise of "
            f"these photos (95% interval {gain.low:+.3f} to {gain.high:+.3f})."
        )
        if metrics.unequal_steps:
            print(metrics.unequal_steps)
    elif metrics.one_detector:
        print("`coalray compare` measures what the synthetic images gain over real photos alone.")
    if metrics.test:
        print(f"The chosen model on {metrics.test.photos} test photos:")
        print_scores(metrics.test)
    else:
        print("The dataset has no test split, so there is no test score.")
