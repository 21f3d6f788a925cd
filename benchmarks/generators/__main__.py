"""The generators' published figures. Only --overhead needs Ray.

    python -m benchmarks.generators --speed [--resolution 512] [--json]
    python -m benchmarks.generators --recipes DATA:CLASS [DATA:CLASS ...] --work DIR
    python -m benchmarks.generators --overhead DATA:CLASS

Results are kept in --work, so a stopped benchmark goes on where it was.
"""

from typing import Any

from benchmarks.generators import quality, speed
from benchmarks.harness.figures import figure_options, print_figures, with_training_options
from coalray.config.overrides import read_overrides


def main() -> None:
    parser = with_training_options(figure_options(__doc__))
    add = parser.add_argument
    add("--speed", action="store_true", help="step time of DSAD against plain StyleGAN")
    add("--recipes", nargs="+", metavar="DATA:CLASS", help="the recipes at equal time")
    add("--overhead", metavar="DATA:CLASS", help="Ray Train against the bare loop")
    add("--resolution", type=int, default=512, help="image side for --speed")
    add("--seconds", type=float, default=75, help="training time for each recipe")
    add("--only", nargs="+", choices=quality.RECIPES, help="run only these recipes")
    add("--steps", type=int, default=300, help="training steps for --overhead")
    given = parser.parse_args()
    overrides = read_overrides({}, given.set)

    figures: dict[str, Any] = {}
    if given.speed:
        figures |= speed.step_ratio(given.resolution, overrides)
    if given.recipes:
        figures["recipes"] = quality.recipes(
            given.recipes, given.only, given.seconds, given.work, overrides
        )
    if given.overhead:
        from benchmarks.generators.train_overhead import overhead

        figures |= overhead(given.overhead, given.steps, overrides)
    if not figures:
        parser.error("name at least one benchmark")
    print_figures(figures, given.json)


if __name__ == "__main__":
    main()
