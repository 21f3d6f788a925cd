from types import SimpleNamespace

from lxml import html
from PIL import Image

from coalray.cli.printing import print_scores
from coalray.data.images import encode
from coalray.evaluation.coco import Evaluation
from coalray.report.page import Model, ReportContent, render
from coalray.report.results import BASELINE, RunMetrics
from tests.evaluation.made import SIZE, THRESHOLDS, blobs

PHOTO = encode(Image.new("RGB", (SIZE.width, SIZE.height)))


def test_the_report_and_the_terminal_show_the_scores_of_a_model_with_outlines(demo_index, capsys):
    evaluation = Evaluation(*blobs(1, 0.15), THRESHOLDS)
    scores = evaluation.scores()
    metrics = RunMetrics.model_construct(
        delivered=BASELINE, val={BASELINE: scores}, synthetic_gain=None, test=None
    )
    history = SimpleNamespace(losses=[{"step": 1, "confidence": 1, "localisation": 1}])
    model = Model(metrics, evaluation, lambda _: PHOTO, {BASELINE: history}, None)
    content = ReportContent("", "belt", demo_index.summary(), [], {}, None, model, None)
    page = html.fromstring(render(content))

    def row(title):
        return [cell.text for cell in page.xpath(f"(//tr[th='{title}'])[1]/td")]

    wood, small = scores.confusion["wood"], scores.per_pixel_size["small"]
    counts = wood.taken_for.get("iron", 0), wood.missed, scores.false_alarm_kinds["wood"].stray
    assert row("wood")[2:5] == [str(count) for count in counts]
    assert row("Small: under 32x32 px")[:2] == [str(small.objects), f"{small.ap:.3f}"]
    assert row("All classes") == ["30", f"{scores.masks.ap:.3f}", f"{scores.masks.ap50:.3f}"]
    assert "No validation photo shows a clear belt" in page.text_content()

    print_scores(scores)
    printed = " ".join(capsys.readouterr().out.split())
    assert f"(all) 30 {scores.masks.ap50:.3f} {scores.masks.ap:.3f}" in printed
    assert "have a stray box" in printed and "have a stray box" in page.text_content()
