"""Measures the endpoint under load, and `watch` on clips made from real photos.

python -m benchmarks.serving DATA MODEL [--http] [--large] [--clips] [--split test] [--json]
"""

from typing import Any

from benchmarks import clips
from benchmarks.harness.figures import figure_options, print_figures
from benchmarks.serving import endpoint
from coalray.data.index import index_dataset
from coalray.inference.detector import Detector
from coalray.store.address import open_folder


def main() -> None:
    parser = figure_options(__doc__)
    add = parser.add_argument
    add("data")
    add("model")
    add("--http", action="store_true", help="measure the endpoint's speed")
    add("--large", action="store_true", help="measure it with large photos and stalled uploads")
    add("--clips", action="store_true", help="measure the clips")
    add("--split", choices=["val", "test"], default="test")
    add("--photos", type=int, default=100, help="how many to take, evenly over the split")
    add("--requests", type=int, default=10_000, help="how many to watch the memory over")
    given = parser.parse_args()
    data = index_dataset(open_folder(given.data))
    photos = data.split(given.split)
    chosen = photos[:: max(1, len(photos) // given.photos)][: given.photos]
    figures: dict[str, Any] = {}
    everything = not (given.http or given.large or given.clips)
    if given.http or everything:
        figures |= endpoint.measure(given.model, [data.read(p) for p in chosen], given.requests)
    if given.large or everything:
        figures |= endpoint.measure_large_photos(given.model, data.read(chosen[0]))
    if given.clips or everything:
        detector, samples = Detector.load(given.model), list(data.samples(chosen))
        figures["clips"] = [
            row for sideways in (True, False) for row in clips.measure(detector, samples, sideways)
        ]
    print_figures(figures, given.json)


if __name__ == "__main__":
    main()
