"""The `evaluate` command, which scores a model or compares two."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from coalray.cli.models.clear_film import Camera, Fps, PlantFile, open_clear_film, replay_films
from coalray.cli.options import Clear, DataAssignments, DataConfig, Json, Model, data_settings
from coalray.cli.printing import print_comparison, print_scores, say, track
from coalray.data.sample import Split
from coalray.errors import UserError

if TYPE_CHECKING:
    from coalray.config.settings import DataSettings
    from coalray.data.index import DatasetIndex
    from coalray.evaluation.scores import Scores
    from coalray.store.folder import Folder
    from coalray.video.clear.replay import Replay

_SCORES = "evaluation.json"
_CLEAR_ALARMS = "clear-film.jpg"


def evaluate(
    model: Model,
    data: Annotated[
        str | None, Argument(metavar="[DATA]", help="Labelled photos: a folder or s3:// address.")
    ] = None,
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
    clear: Clear = None,
    fps: Fps = None,
    plant: PlantFile = None,
    camera: Camera = None,
    config: DataConfig = None,
    assignments: DataAssignments = None,
    json: Json = False,
) -> None:
    """Score a model on labelled photos and on clear film, or compare two models."""
    from coalray.data.drawing import caption_key
    from coalray.evaluation.coco import Evaluation
    from coalray.evaluation.wording import on_clear_film
    from coalray.inference import scorer
    from coalray.inference.detector import Detector
    from coalray.inference.predict import claim
    from coalray.store.address import open_folder

    if against and out:
        raise UserError("--out draws one model's mistakes. Leave out --against or --out.")
    if against and clear:
        raise UserError("--clear measures one model. Leave out --against, and evaluate each.")
    if not data and (split or not clear):
        raise UserError("Give DATA, a folder of labelled photos, or only --clear FILM.")
    films, camera_settings = open_clear_film(clear, fps, plant, camera)
    detector = Detector.load(model)
    other = Detector.load(against) if against else None
    dataset = _index(data, data_settings(config, assignments).data) if data else None
    cards = [detector.card, other.card] if other else [detector.card]
    photos, which = scorer.photos_to_score(dataset, cards, split) if dataset else ([], "")
    if other and dataset:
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

    evaluation = Evaluation([], [], detector.card.thresholds)
    if dataset:
        evaluation = scorer.evaluate(detector, dataset, photos, track)
    scores = evaluation.scores()
    replay = replay_films(detector, films, camera_settings) if films else None
    if replay:
        scores.clear_film = replay.scores(replay.first)
    if folder:
        from coalray.report.pictures import pictures

        drawn = pictures(evaluation, lambda n: dataset.read(photos[n])) if dataset else {}
        _save(folder, scores, drawn, replay)
    if json:
        print(scores.model_dump_json(indent=1))
        return
    if dataset:
        print(f"Scored on {scores.photos} photos: {which}.")
        print_scores(scores)
    if scores.clear_film:
        print(*on_clear_film(scores.clear_film), sep="\n")
    if out:
        print(f"See {out} for the pictures.", *caption_key(evaluation.classes))
    else:
        print("--out DIR also draws the mistakes.")


def _index(data: str, settings: "DataSettings") -> "DatasetIndex":
    from coalray.data.index import index_dataset
    from coalray.store.address import open_folder

    dataset = index_dataset(open_folder(data), settings, needs_objects=False)
    for notice in dataset.omissions():
        say(notice)
    if not any(photo.labels for photo in dataset.photos):
        say(f"The labels in {data} are all empty, so every photo is clear.")
    return dataset


def _save(
    folder: "Folder", scores: "Scores", pictures: dict[str, bytes], replay: "Replay | None"
) -> None:
    """Write the results, in place of all that an earlier evaluation left in the folder."""
    from coalray.data.images import encode_illustration
    from coalray.report.pictures import SHEETS

    for name in (*SHEETS, "curves.svg", "confusion.svg", _CLEAR_ALARMS):
        folder.remove(name)
    for name, picture in pictures.items():
        folder.write(name, picture)
    alarms = replay.worst_alarms() if replay else None
    if alarms:
        folder.write(_CLEAR_ALARMS, encode_illustration(alarms))
    folder.write(_SCORES, scores.model_dump_json(indent=1).encode())
