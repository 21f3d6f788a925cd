"""Plays the labeller and the operator, with a whole set's training labels, from a few-photo model.

    python -m benchmarks.loop FEW WHOLE --out FOLDER picks [--seeds 3] [--steps N --processes 2]
    python -m benchmarks.loop FEW WHOLE --out FOLDER verdicts [--steps N]
    python -m benchmarks.loop FEW WHOLE --out FOLDER unlabelled --frames UNLABELLED

Every training is a `coalray run`, and none that has finished is repeated. Models are scored on
WHOLE's `--split`. Other options are passed on to `run`.
"""

import argparse
import shutil
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.harness.watching import watch
from coalray.data.boxes import iou
from coalray.data.detections import Detection
from coalray.data.formats.writing import INDEX, write_dataset
from coalray.data.images import decode
from coalray.data.index import DatasetIndex, index_dataset
from coalray.data.photo import Photo
from coalray.data.sample import Split
from coalray.evaluation.scores import Scores
from coalray.evaluation.strays import is_stray
from coalray.inference.detector import Detector
from coalray.inference.scorer import evaluate
from coalray.labelling.choosing import choose
from coalray.labelling.features import Embedder
from coalray.pipeline.versions.registry import ModelVersions
from coalray.store.address import open_folder
from coalray.video.events import Event
from coalray.video.history.database import Entry, EventStore
from coalray.video.history.evidence import Evidence
from coalray.video.history.verdicts import Verdicts
from coalray.video.review.export import LABELS, export_verdicts
from coalray.video.rules import LOW_CONFIDENCE

_PICKED = 60


@dataclass(frozen=True)
class Loop:
    few: str
    whole: DatasetIndex
    out: Path
    split: Split
    minutes: float
    steps: int | None
    options: Sequence[str]

    def first_model(self, name: str = "first", *options: str) -> Detector:
        return self._train(name, self.few, f"--minutes={self.minutes}", *options)

    def continued(self, name: str, *data: str | Path, seed: int = 0) -> Detector:
        """Continue the first model on these datasets, for `steps` or for half of its time."""
        start = f"--set=detector.start_from={self.out / 'first'}"
        length = f"--minutes={self.minutes / 2}"
        if self.steps:
            length = f"--set=detector.steps={self.steps}"
        return self._train(name, *map(str, data), start, length, f"--seed={seed}")

    def unseen_photos(self, model: Detector) -> list[Photo]:
        return [p for p in self.whole.split("train") if p.pixels not in model.card.seen.all]

    def scores(self, title: str, model: Detector) -> Scores:
        scores = evaluate(model, self.whole, self.whole.split(self.split)).scores()
        rates = scores.stray_boxes.at_90_found if scores.stray_boxes else None
        strays = rates.photo_rate if rates else "90% are never found"
        print(f"| {title} | AP50 {scores.ap50} | AP {scores.ap} | strays {strays} |", flush=True)
        return scores

    def _train(self, name: str, *arguments: str) -> Detector:
        versions = ModelVersions(open_folder(self.out / name))
        if versions.next_number() == 1:
            watch("run", *arguments, f"--out={versions.run}", *self.options)
        return Detector.load(versions.folder(1))


def picks(loop: Loop, seeds: int, processes: int) -> None:
    """Label the photos that `coalray label --model` chooses, or as many that chance does."""
    model = loop.first_model()
    pool, few = loop.unseen_photos(model), index_dataset(open_folder(loop.few))
    pictures = ((photo, decode(loop.whole.read(photo))) for photo in pool)
    chosen = [candidate.key for candidate in choose(pictures, _PICKED, Embedder(None), model)]

    def ap_with(way: str, seed: int) -> float:
        name, photos = f"{way}-{seed}", chosen
        if way == "none":
            return loop.scores(name, loop.continued(name, loop.few, seed=seed)).ap or 0
        if way == "random":
            by_chance = np.random.default_rng(seed).choice(len(pool), _PICKED, replace=False)
            photos = [pool[index] for index in by_chance]
        labelled = loop.out / f"{name}-photos"
        if not (labelled / INDEX).exists():
            samples = chain(few.samples(few.photos), loop.whole.samples(photos))
            write_dataset(samples, loop.whole.classes, "coco", open_folder(labelled))
        return loop.scores(name, loop.continued(name, labelled, seed=seed)).ap or 0

    ways = "none", "chosen", "random"
    with ThreadPoolExecutor(processes) as threads:
        runs = [{way: threads.submit(ap_with, way, seed) for way in ways} for seed in range(seeds)]
    for way in ways[1:]:
        # The further training gains too, and that is no gain of the photos'.
        gain = fmean(run[way].result() - run["none"].result() for run in runs)
        print(f"{_PICKED} {way} photos gain {gain:.3f} AP.")


def verdicts(loop: Loop) -> None:
    """Judge every alarm that the first model raises in the training days' photos."""
    model, exported = loop.first_model(), loop.out / "verdicts-photos"
    loop.scores("The first model", model)
    loop.scores("Continued without verdicts", loop.continued("none-0", loop.few))
    if not (exported / LABELS).exists():
        folder = loop.out / "history"
        for unfinished in folder, exported:
            shutil.rmtree(unfinished, ignore_errors=True)
        with closing(EventStore(folder, create=True)) as history:
            evidence = Evidence(folder, max_bytes=float("inf"))
            for photo in loop.unseen_photos(model):
                _raise_and_judge(photo, loop.whole.read(photo), model, history, evidence)
            print(export_verdicts(Verdicts(history), open_folder(exported)))
    loop.scores("After the verdicts", loop.continued("verdicts", loop.few, exported))


def _raise_and_judge(
    photo: Photo, image: bytes, model: Detector, history: EventStore, evidence: Evidence
) -> None:
    found = model.detect(image, LOW_CONFIDENCE * min(model.card.thresholds.values()))
    judge = Verdicts(history)
    for box in found.predictions:
        if box.confidence < model.card.thresholds[box.label]:
            continue
        fields = {"label": box.label, "confidence": box.confidence, "box": list(box.box)}
        event = Event.create("alarm", 0, live=False, watch="loop", camera=photo.path, **fields)
        paths = evidence.save(event.id, decode(image), box, found)
        assert paths
        event.snapshot, event.frame, event.boxes = paths
        alarm = judge.find(history.add(Entry(time.time(), event), outputs=[]))
        assert alarm
        if is_stray(box.box, photo.instances):
            judge.judge(alarm, "false")
        else:
            judge.judge(alarm, "other", _class_under(box, photo))


def _class_under(box: Detection, photo: Photo) -> str:
    """An operator says what the alarm is about, however loose its box is."""
    return max(photo.objects, key=lambda item: iou(item.box, box.box)).label


def unlabelled(loop: Loop, frames: str) -> None:
    loop.scores("Without unlabelled frames", loop.first_model())
    loop.scores("With them", loop.first_model("unlabelled", f"--unlabelled={frames}"))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("few")
    parser.add_argument("whole")
    parser.add_argument("trial", choices=["picks", "verdicts", "unlabelled"])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--frames", metavar="UNLABELLED")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--steps", type=int, help="of a continued training, in place of minutes")
    parser.add_argument("--processes", type=int, default=1, help="how many train side by side")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--split", choices=["val", "test"], default="val")
    given, options = parser.parse_known_args()
    if given.trial == "unlabelled" and not given.frames:
        parser.error("unlabelled needs --frames")
    if given.processes > 1 and not given.steps:
        parser.error("--processes needs --steps, since a training by the clock must run alone")
    whole = index_dataset(open_folder(given.whole))
    loop = Loop(given.few, whole, given.out, given.split, given.minutes, given.steps, options)
    match given.trial:
        case "picks":
            picks(loop, given.seeds, given.processes)
        case "verdicts":
            verdicts(loop)
        case _:
            unlabelled(loop, given.frames)


if __name__ == "__main__":
    main()
