"""Commands that use a trained model."""

import sys
from typing import Annotated

from typer import Argument, Option

from coalray.cli.data import Data, DataAssignments, DataConfig, Json, data_settings
from coalray.cli.printing import print_comparison, print_scores, print_table, track
from coalray.data.sample import Split
from coalray.errors import UserError

Model = Annotated[
    str, Argument(metavar="MODEL", help="A model or run folder, local or an s3:// address.")
]
_SCORES = "evaluation.json"


def evaluate(
    model: Model,
    data: Data,
    split: Annotated[
        Split | None,
        Option(help="By default test, or without one every photo that is new to the model."),
    ] = None,
    out: Annotated[
        str | None,
        Option(metavar="DIR", help="A new folder for curves, confusion and the worst mistakes."),
    ] = None,
    against: Annotated[
        str | None, Option(metavar="MODEL", help="Compare with this model, on the same photos.")
    ] = None,
    config: DataConfig = None,
    assignments: DataAssignments = None,
    json: Json = False,
) -> None:
    """Score a model on labelled photos, or compare two models."""
    from coalray.data.index import index_dataset
    from coalray.inference import scorer
    from coalray.inference.detector import Detector
    from coalray.inference.predict import claim
    from coalray.store.address import open_folder

    if against and out:
        raise UserError("--out draws one model's mistakes. Leave out --against or --out.")
    detector = Detector.load(model)
    other = Detector.load(against) if against else None
    dataset = index_dataset(open_folder(data), data_settings(config, assignments or []))
    for notice in dataset.omissions():
        print(notice, file=sys.stderr)
    cards = [detector.card, other.card] if other else [detector.card]
    photos, which = scorer.photos_to_score(dataset, cards, split)
    if other:
        comparison = scorer.compare(detector, other, dataset, photos, track)
        if json:
            print(comparison.model_dump_json(indent=1))
        else:
            print(f"{model} against {against}, on {len(photos)} photos: {which}.")
            print_comparison(comparison)
        return
    folder = open_folder(out) if out else None
    if folder:
        claim(folder, _SCORES)
    evaluation = scorer.evaluate(detector, dataset, photos, track)
    scores = evaluation.scores()
    if folder:
        from coalray.report.pictures import SHEETS, pictures

        for name in SHEETS:
            folder.remove(name)
        for name, picture in pictures(evaluation, lambda n: dataset.read(photos[n])).items():
            folder.write(name, picture)
        folder.write(_SCORES, scores.model_dump_json(indent=1).encode())
    if json:
        print(scores.model_dump_json(indent=1))
    else:
        print(f"Scored on {scores.photos} photos: {which}.")
        print_scores(scores)
        print(f"See {out} for the pictures." if out else "--out DIR also draws the mistakes.")


def thresholds(
    model: Model,
    miss: Annotated[
        list[str] | None,
        Option(metavar="CLASS=RATE", help="Miss at most so much, as in iron=5%. May be repeated."),
    ] = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="A new folder for a model with these thresholds.")
    ] = None,
) -> None:
    """Show what each class's threshold misses and costs, or choose one by its misses."""
    from coalray.evaluation.thresholds import CERTAINTY
    from coalray.inference.card import find_model
    from coalray.store.address import open_folder

    folder, card = find_model(open_folder(model))
    calibration = card.calibration
    if not calibration:
        raise UserError(f"The model in {folder} has no validation results to choose from.")
    wanted = dict(_parse_miss_rate(text, card.classes) for text in miss or ())
    for name, miss_rate in wanted.items():
        card.thresholds[name] = calibration.missing_at_most(name, miss_rate)
    if out:
        target = open_folder(out)
        if target.files():
            raise UserError(f"{target} already holds files. Give --out a new or empty folder.")
        card.copy_model(folder, target)
    print(f"On {calibration.photos} validation photos:")
    points = {name: calibration.at(name, level) for name, level in card.thresholds.items()}
    print_table(
        ["class", "threshold", "missed", "false alarms per 100 photos"],
        (
            [
                name,
                f"{p.threshold:.2f}",
                f"{p.missed} of {p.objects}",
                f"{p.false_alarms_per_100:.1f}",
            ]
            for name, p in points.items()
        ),
    )
    for name, miss_rate in wanted.items():
        print(
            f"On photos like these, at most {100 * miss_rate:g}% of {name} is missed, with "
            f"{CERTAINTY:.0%} certainty."
        )
    if out or wanted:
        print(f"The model in {out} has these thresholds." if out else "To use them, add --out DIR.")


def _parse_miss_rate(text: str, classes: list[str]) -> tuple[str, float]:
    name, _, amount = text.rpartition("=")
    try:
        miss_rate = float(amount.removesuffix("%")) / (100 if amount.endswith("%") else 1)
    except ValueError:
        miss_rate = 0
    if not (name and 1e-6 <= miss_rate < 1):
        raise UserError(f"--miss takes a class and a rate, such as iron=5%, not '{text}'.")
    if name not in classes:
        raise UserError(f"The model has no class '{name}'. It has {', '.join(classes)}.")
    return name, miss_rate
