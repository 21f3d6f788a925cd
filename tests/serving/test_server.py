"""How `coalray serve` follows its model's folder, with Ray Serve's deployments stood in for."""

from types import SimpleNamespace

from benchmarks.plant.belt import save_colour_model
from coalray.inference.card import ModelCard
from coalray.serving import server
from coalray.store.address import open_folder


def test_the_earlier_model_is_deployed_again_when_it_is_moved_back_after_a_failure(
    tmp_path, monkeypatch
):
    model, deployed, said = tmp_path / "model", [], []
    save_colour_model(model, version=1)
    save_colour_model(tmp_path / "new", version=2)

    def deploy(card, graph, scaling):
        deployed.append(card.version)
        if card.version == 2:
            raise RuntimeError("No replica could start.")

    def polls():
        yield False
        for leaving, coming in ("old", "new"), ("new", "old"):
            model.rename(tmp_path / leaving)
            (tmp_path / coming).rename(model)
            yield False
        yield False
        yield True

    stops = polls()
    stopping = SimpleNamespace(wait=lambda _: next(stops))
    monkeypatch.setattr(server, "threading", SimpleNamespace(Event=lambda: stopping))
    monkeypatch.setattr(server, "_deploy", deploy)
    server._redeploy_on_change(str(model), ModelCard.load(open_folder(model)), None, said.append)
    assert deployed == [2, 1]
    warning, news = said
    assert warning.endswith("No replica could start.") and news.endswith("version 1.")
