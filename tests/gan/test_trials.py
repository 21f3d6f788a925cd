import pytest

from coalray.config.overrides import resolve
from coalray.errors import UserError
from coalray.gan.metrics.quality import FidelityMetrics, Quality
from coalray.gan.trials import Standing, ranked, search_space


def space(**sweep):
    settings = resolve("paper", {f"sweep.{name}": value for name, value in sweep.items()})
    return search_space(settings.sweep, settings.generator)


def test_the_controls_are_no_dsam_and_the_papers_placement_at_the_rates_in_force():
    first, second = space(dsam_blocks=[4]).controls
    assert (first.placement, second.placement) == ("none", "128+256+512")
    assert (first.lr_mapping, second.lr_synthesis) == (0.005, 0.0005)


def test_a_block_that_does_not_exist_is_named():
    with pytest.raises(UserError, match="names block 48"):
        space(dsam_blocks=[48])


def test_two_seeds_rank_before_one_and_a_collapse_never_wins():
    def standing(number, *kids, state="finished", diversity=1):
        figures = []
        for kid in kids:
            likeness = FidelityMetrics(
                samples=1, references=1, fid=0, kid=kid, inception_score=1, precision=1, recall=1
            )
            figures.append(
                Quality(
                    extractor="pixels", side=8, generated=likeness, floor=likeness,
                    diversity=diversity, copies=0,
                )
            )  # fmt: skip
        return Standing(
            number=number, choice=space().controls[0], state=state, qualities=figures, last_score=0
        )

    standings = [
        standing(6, 0.0, state="diverged"),
        standing(5, 0.0, diversity=0.1),
        standing(4, state="stopped early"),
        standing(3, 0.1),
        standing(2, 0.1, 0.5),
        standing(1, 0.2, 0.3),
    ]
    assert [standing.number for standing in ranked(standings)] == [1, 2, 3, 4, 5, 6]
