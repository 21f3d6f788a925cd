"""What `evaluate` and `thresholds` share: measuring a model's false alarms on `--clear` film."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from coalray.cli.printing import say, track
from coalray.errors import UserError

if TYPE_CHECKING:
    from coalray.inference.detector import Detector
    from coalray.video.clear.replay import Replay
    from coalray.video.plant import CameraSettings
    from coalray.video.sources.film import Film

Fps = Annotated[
    float | None,
    Option(min=0.001, max=1000, help="The rate of the --clear photos, if they are frames."),
]
PlantFile = Annotated[
    Path | None,
    Option(metavar="FILE", help="Judge --clear film by a plant file's region, classes and sizes."),
]
Camera = Annotated[
    str | None, Option(metavar="NAME", help="The camera in --plant, if it has several.")
]


def open_clear_film(
    clear: list[str] | None, fps: float | None, plant: Path | None, camera: str | None
) -> tuple[list["Film"], "CameraSettings"]:
    """Open the films, and find the camera's settings by which their alarms are judged."""
    from coalray.video.clear.film import open_films
    from coalray.video.plant import CameraSettings, Plant

    if (fps or plant) and not clear:
        raise UserError("--fps and --plant describe clear film. Give it with --clear FILM.")
    if camera and not plant:
        raise UserError("--camera names a camera in a plant file. Give that with --plant FILE.")
    settings = CameraSettings(name="clear film", video="")
    if plant:
        cameras = Plant.load(plant).cameras
        chosen = [one for one in cameras if camera in (None, one.name)]
        if len(chosen) != 1:
            names = ", ".join(one.name for one in cameras)
            raise UserError(f"Give --camera one of the cameras in {plant}: {names}.")
        settings = chosen[0]
    return open_films(clear or (), fps), settings


def replay_films(detector: "Detector", films: list["Film"], camera: "CameraSettings") -> "Replay":
    """Watch the films at the model's thresholds, leaving out the parts that it trained on."""
    from coalray.video.clear.fairness import fair_parts
    from coalray.video.clear.replay import Replay

    replay = Replay(detector, camera, [detector.card.thresholds])
    replay.examine(fair_parts(films, detector.card, track), track)
    print_replay_omissions(films, detector, replay)
    return replay


def print_replay_omissions(films: list["Film"], detector: "Detector", replay: "Replay") -> None:
    from coalray.video.clear.fairness import on_untraced_photos
    from coalray.video.clear.film import omissions

    of_films = [omission for film in films for omission in omissions(film)]
    for omission in of_films + replay.omissions() + on_untraced_photos(detector.card):
        say(omission)
