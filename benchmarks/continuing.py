"""A detector continued on new days' photos, against one trained afresh on all of them.

    python -m benchmarks.continuing DATA --earlier REGEX --out FOLDER [--minutes 8]

The training photos whose paths match REGEX are the first days. Finished trainings are not repeated.
"""

import re

from benchmarks.harness.figures import plain_parser
from benchmarks.harness.watching import watch
from coalray.data.formats.writing import INDEX, write_dataset
from coalray.data.index import index_dataset
from coalray.inference.card import ModelCard
from coalray.pipeline.versions.registry import ModelVersions
from coalray.store.address import open_folder


def main() -> None:
    parser = plain_parser(__doc__)
    parser.add_argument("data")
    parser.add_argument("--earlier", required=True, type=re.compile)
    parser.add_argument("--out", required=True)
    parser.add_argument("--minutes", type=float, default=8)
    arguments = parser.parse_args()
    everything, minutes = arguments.data, arguments.minutes
    earlier = open_folder(arguments.out) / "earlier"
    if not earlier.has(INDEX):
        index = index_dataset(open_folder(everything))
        photos = [p for p in index.photos if p.split != "train" or arguments.earlier.search(p.path)]
        write_dataset(index.samples(photos), index.classes, "coco", earlier)
    trainings = [
        ("The first days", "continued", str(earlier), minutes, 1),
        ("Continued with all", "continued", everything, minutes / 2, 2),
        ("Afresh on all", "afresh", everything, minutes, 1),
    ]
    for title, name, data, budget, number in trainings:
        versions = ModelVersions(open_folder(arguments.out) / name)
        if versions.next_number() <= number:
            options = f"--out={versions.run}", "--real-only", f"--minutes={budget}"
            watch("train-detector", data, *options)
        scores = ModelCard.load(versions.folder(number)).scores["val"]
        print(f"| {title} | {budget:g} | {scores.ap50} | {scores.ap} |", flush=True)


if __name__ == "__main__":
    main()
