"""The `thresholds` command, which shows and chooses the confidence at which each class alarms."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from coalray.cli.models.clear_film import (
    Camera,
    Fps,
    PlantFile,
    open_clear_film,
    print_replay_omissions,
    replay_films,
)
from coalray.cli.options import Clear, Model
from coalray.cli.printing import print_table, track
from coalray.errors import UserError

if TYPE_CHECKING:
    from coalray.evaluation.thresholds import Calibration
    from coalray.inference.detector import Detector
    from coalray.video.plant import CameraSettings
    from coalray.video.sources.film import Film

_HOURS_IN = {"min": 1 / 60, "h": 1, "day": 24, "week": 7 * 24}
_MIN_PER_HOUR, _MAX_PER_HOUR = 1e-6, 100_000
_MIN_MISS_RATE = 1e-6


def thresholds(
    model: Model,
    miss: Annotated[
        list[str] | None,
        Option(metavar="CLASS=RATE", help="Miss at most so much, as in iron=5%. May be repeated."),
    ] = None,
    false_alarms: Annotated[
        str | None,
        Option(metavar="RATE", help="Raise at most so many on --clear film, as in 1/h or 2/day."),
    ] = None,
    clear: Clear = None,
    fps: Fps = None,
    plant: PlantFile = None,
    camera: Camera = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="A new folder for a model with these thresholds.")
    ] = None,
) -> None:
    """Show what each class's threshold misses and costs, or choose it by misses or false alarms."""
    from coalray.evaluation.thresholds import CERTAINTY
    from coalray.evaluation.wording import on_clear_film
    from coalray.inference.card import ONNX, find_model
    from coalray.inference.detector import Detector
    from coalray.store.address import open_folder

    per_hour = None if false_alarms is None else _parse_alarm_rate(false_alarms)
    if per_hour and not clear:
        raise UserError("False alarms are counted on film of a clear belt. Add --clear FILM.")
    films, camera_settings = open_clear_film(clear, fps, plant, camera)
    folder, card = find_model(open_folder(model))
    calibration = card.calibration
    if not calibration:
        raise UserError(f"The model in {folder} has no validation results to choose from.")
    target = open_folder(out) if out else None
    if target and target.files():
        raise UserError(f"{target} already holds files. Give --out a new or empty folder.")

    before = dict(card.thresholds)
    miss_rates = dict(_parse_miss_rate(text, card.classes) for text in miss or ())
    for name, miss_rate in miss_rates.items():
        card.thresholds[name] = calibration.missing_at_most(name, miss_rate)
    film_sentences = []
    if films:
        detector = Detector(card, card.read(folder, ONNX))
        if per_hour:
            film_sentences = _meet_budget(
                detector, films, camera_settings, per_hour, fixed=list(miss_rates)
            )
        else:
            replay = replay_films(detector, films, camera_settings)
            film_sentences = on_clear_film(replay.scores(replay.first))
    if target:
        card.copy_model(folder, target)

    _print_operating_points(calibration, card.thresholds)
    for name, miss_rate in miss_rates.items():
        print(
            f"On photos like these, at most {100 * miss_rate:g}% of {name} is missed, with "
            f"{CERTAINTY:.0%} certainty."
        )
    for sentence in film_sentences:
        print(sentence)
    if per_hour and card.thresholds != before:
        _print_added_misses(calibration, before, card.thresholds)
    if out:
        print(f"The model in {out} has these thresholds.")
    elif miss_rates or card.thresholds != before:
        print("To use them, add --out DIR.")


def _meet_budget(
    detector: "Detector",
    films: list["Film"],
    camera: "CameraSettings",
    per_hour: float,
    fixed: list[str],
) -> list[str]:
    """Give the detector's card thresholds that keep to the budget, and describe their alarms."""
    from coalray.evaluation.wording import on_clear_film
    from coalray.video.clear.budget import AlarmBudget, keep_to_budget, on_more_film
    from coalray.video.clear.fairness import fair_parts

    card, budget = detector.card, AlarmBudget(per_hour, fixed)
    parts = fair_parts(films, card, track)
    replay, chosen = keep_to_budget(detector, camera, parts, budget, track)
    print_replay_omissions(films, detector, replay)
    card.thresholds = dict(chosen.thresholds)
    card.threshold_clips = sorted({*card.threshold_clips, *(p.clip.identity for p in parts)})
    return [*on_clear_film(replay.scores(chosen)), *on_more_film(replay, chosen, budget)]


def _print_operating_points(calibration: "Calibration", thresholds: dict[str, float]) -> None:
    print(f"On {calibration.photos} validation photos:")
    points = {name: calibration.at(name, level) for name, level in thresholds.items()}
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


def _print_added_misses(
    calibration: "Calibration", before: dict[str, float], after: dict[str, float]
) -> None:
    def missed(thresholds: dict[str, float]) -> int:
        return sum(calibration.at(name, level).missed for name, level in thresholds.items())

    objects = sum(curve.objects for curve in calibration.curves.values())
    print(
        f"The new thresholds miss {missed(after)} of the {objects} validation objects, where the "
        f"model's own miss {missed(before)}."
    )
    for name, level in after.items():
        point = calibration.at(name, level)
        if point.missed == point.objects > calibration.at(name, before[name]).missed:
            print(
                f"Warning: the new thresholds find no {name} at all. Train on this film first: "
                "coalray run DATA --out RUN --clear FILM"
            )


def _parse_alarm_rate(text: str) -> float:
    """Return the rate in alarms per hour."""
    amount, _, unit = text.partition("/")
    try:
        per_hour = float(amount) / _HOURS_IN[unit]
    except (ValueError, KeyError):
        per_hour = 0
    if not _MIN_PER_HOUR <= per_hour <= _MAX_PER_HOUR:
        raise UserError(
            f"--false-alarms takes a rate above 0, such as 1/h, not '{text}'. "
            f"The units are {', '.join(_HOURS_IN)}."
        )
    return per_hour


def _parse_miss_rate(text: str, classes: list[str]) -> tuple[str, float]:
    name, _, amount = text.rpartition("=")
    try:
        miss_rate = float(amount.removesuffix("%")) / (100 if amount.endswith("%") else 1)
    except ValueError:
        miss_rate = 0
    if not (name and _MIN_MISS_RATE <= miss_rate < 1):
        raise UserError(f"--miss takes a class and a rate, such as iron=5%, not '{text}'.")
    if name not in classes:
        raise UserError(f"The model has no class '{name}'. It has {', '.join(classes)}.")
    return name, miss_rate
