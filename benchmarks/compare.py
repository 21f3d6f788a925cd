"""`coalray compare`, perhaps on only some of the training photos. Other options are passed on.

python -m benchmarks.compare DATA --out RUN [--photos 300] --set detector.steps=400
"""

from pathlib import Path

import numpy as np

from benchmarks.harness.figures import plain_parser
from benchmarks.harness.watching import watch
from coalray.data.formats.writing import INDEX, write_dataset
from coalray.data.index import index_dataset
from coalray.store.address import open_folder


def cut_down(source: str, photos: int, target: Path) -> None:
    """Copy a dataset with only some training photos, spread evenly by name, and the rest whole."""
    if not (target / INDEX).exists():
        data = index_dataset(open_folder(source))
        train = data.split("train")
        kept = [train[n] for n in np.linspace(0, len(train) - 1, photos).round().astype(int)]
        samples = data.samples(kept + data.split("val") + data.split("test"))
        write_dataset(samples, data.classes, "coco", open_folder(target))


def main() -> None:
    parser = plain_parser(__doc__)
    parser.add_argument("data")
    parser.add_argument("--out", required=True)
    parser.add_argument("--photos", type=int)
    given, others = parser.parse_known_args()
    data = f"{given.out}-{given.photos}-photos" if given.photos else given.data
    if given.photos:
        cut_down(given.data, given.photos, Path(data))
    watch("compare", data, "--out", given.out, *others)


if __name__ == "__main__":
    main()
