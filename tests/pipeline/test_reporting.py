from dataclasses import replace

from lxml import html

from benchmarks.plant.belt import save_colour_model
from coalray.pipeline.plan import Plan
from coalray.pipeline.planning.record import record_outputs
from coalray.pipeline.reporting import write_report
from coalray.pipeline.versions.registry import ModelVersions
from coalray.store.address import open_folder


def test_a_report_on_changed_photos_names_the_live_model(demo_index, smoke, tmp_path):
    plan = Plan(open_folder(tmp_path), demo_index, smoke, goal="ingest")
    record_outputs(plan)
    write_report(plan)
    assert html.parse(tmp_path / "report.html").findtext(".//h1") == "This run has no detector yet."

    save_colour_model(tmp_path / "model")
    versions = ModelVersions(plan.out)
    live = versions.live(print)
    live.dataset = plan.within(plan.dataset.folder)
    live.save(versions.folder(live.number))
    write_report(replace(plan, data=replace(demo_index, photos=demo_index.photos[1:])))
    page = html.parse(tmp_path / "report.html")
    assert page.findtext(".//h1") == "Version 1 of this run's model is live."
