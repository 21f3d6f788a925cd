import pytest

from coalray.config.overrides import resolve
from coalray.errors import UserError
from coalray.gan.metrics.quality import UNSOUND_PENALTY, FidelityMetrics, Quality
from coalray.gan.trials import Ranking, Standing, ranked, search_space


def space(architecture="stylegan-dsad", **sweep):
    overrides = {f"sweep.{name}": value for name, value in sweep.items()}
    settings = resolve("paper", overrides | {"generator.architecture": architecture})
    return search_space(settings.sweep, settings.generator)


def test_the_controls_are_no_dsam_and_the_papers_placement_at_the_rates_in_force():
    first, second = space(dsam_blocks=[4]).controls
    assert (first.placement, second.placement) == ("none", "128+256+512")
    assert (first.lr_mapping, second.lr_synthesis) == (0.005, 0.0005)


def test_a_block_that_does_not_exist_is_named():
    with pytest.raises(UserError, match="names block 48"):
        space(dsam_blocks=[48])


def test_without_dsam_only_the_rates_that_the_architecture_reads_are_searched():
    dcgan = space("dcgan")
    assert list(dcgan.ranges) == ["lr_synthesis", "lr_discriminator"]
    assert (dcgan.placements, len(dcgan.controls)) == ([()], 1)
    with pytest.raises(UserError, match="places DSAM, and dcgan has none"):
        space("dcgan", dsam_blocks=[8])


def standing(number, *kids, state="finished", diversity=1, blurred_kid=None):
    figures = []
    for kid in kids:
        likeness = FidelityMetrics(
            samples=1, references=1, fid=0, kid=kid, inception_score=1, precision=1, recall=1
        )
        figures.append(
            Quality(
                extractor="pixels", side=8, generated=likeness, floor=likeness,
                diversity=diversity, copies=0, blurred_kid=blurred_kid,
            )
        )  # fmt: skip
    return Standing(
        number=number, choice=space().controls[0], state=state, qualities=figures, last_score=0
    )


def test_two_seeds_rank_before_one_and_a_collapse_never_wins():
    standings = [
        standing(6, 0.0, state="diverged"),
        standing(5, 0.0, diversity=0.1),
        standing(4, state="stopped early"),
        standing(3, 0.1),
        standing(2, 0.1, 0.5),
        standing(1, 0.2, 0.3),
    ]
    assert [standing.number for standing in ranked(standings)] == [1, 2, 3, 4, 5, 6]


def test_the_score_puts_learnt_before_unlearnt_and_that_before_collapsed():
    """Checkpoints are kept, and ASHA stops trials, by this score alone."""
    best_first = [
        standing(1, 0.09, diversity=0.4, blurred_kid=0.3),
        standing(2, 0.11, blurred_kid=0.3),
        standing(3, 3.0, diversity=0.4, blurred_kid=0.3),
        standing(4, 0.0, diversity=0.1, blurred_kid=0.3),
    ]
    scores = [row.qualities[0].metrics["score"] for row in best_first]
    assert scores == sorted(scores)
    assert scores[0] == pytest.approx(0.091 / 0.4)
    assert scores[2] < UNSOUND_PENALTY  # It is still delivered after a divergence.


def test_a_trial_that_has_not_learnt_its_class_wins_only_if_none_has():
    stopped = standing(3, state="stopped early")
    unlearnt = standing(2, 0.09, 0.11, blurred_kid=0.3)
    learnt = standing(1, 0.09, diversity=0.5, blurred_kid=0.3)
    standings = ranked([stopped, unlearnt, learnt])
    assert standings == [learnt, unlearnt, stopped]
    assert Ranking(inputs="", label="wood", standings=standings).clear
    winner = ranked([stopped, unlearnt])[0]
    assert (winner.can_win, winner.remark) == (True, "has not learnt its class")
