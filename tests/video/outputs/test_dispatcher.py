"""Events on their way from the history to a webhook and a real Mosquitto."""

import subprocess
import threading
import time
from contextlib import closing, contextmanager

import pytest

from benchmarks.plant.receivers import Broker, free_port
from coalray.errors import UserError
from coalray.store.folder import StorageError
from coalray.video.events import Event
from coalray.video.history.database import History
from coalray.video.outputs import delivery
from coalray.video.outputs import dispatcher as dispatching
from coalray.video.outputs.dispatcher import Dispatcher
from coalray.video.plant import Plant
from tests.processes import wait_until


@contextmanager
def dispatcher(said=None, name="north", **settings):
    cameras = [{"name": "one", "video": "belt.mp4"}]
    plant = Plant(name=name, model="model", cameras=cameras, **settings)
    with closing(Dispatcher(plant, print if said is None else said.append)) as outputs:
        outputs.open()
        outputs.start()
        yield outputs
        outputs.stop()


def alarm(label):
    return Event.now("alarm", label=label, level="stop")


def summary(events):
    return [(event["class"], event["late"], event["level"]) for event in events]


@pytest.mark.slow
def test_a_webhook_that_answers_after_six_seconds_gets_each_event_once(webhook):
    def answer(event):
        time.sleep(6 if event["class"] == "a" else 0)
        return 200

    webhook.answer = answer
    with dispatcher(webhook=webhook.url) as outputs:
        for label in "abc":
            outputs.emit(alarm(label))
        outputs.drain()
    assert [event["class"] for event in webhook.events] == ["a", "b", "c"]


def test_a_slow_webhook_is_waited_for_after_the_last_frame(webhook, monkeypatch):
    monkeypatch.setattr(dispatching, "_STOP_SECONDS", 0)
    monkeypatch.setattr(dispatching, "_GIVE_UP_SECONDS", 0)
    webhook.answer = lambda _: time.sleep(0.1) or 200
    with dispatcher(webhook=webhook.url) as outputs:
        for label in "abcde":
            outputs.emit(alarm(label))
        outputs.drain()
    assert len(webhook.events) == 5


def test_after_an_outage_old_alarms_arrive_as_late_and_stop_nothing(webhook, broker):
    webhook.answer, said = lambda _: 503, []
    broker.stop()
    with dispatcher(said, webhook=webhook.url, mqtt=broker.url, late_after=60) as outputs:
        hour_ago = time.time() - 3600
        outputs.emit(Event.create("alarm", hour_ago, live=True, label="old", level="stop"))
        wait_until(lambda: len(said) == 2)
        webhook.answer = lambda _: 204
        broker.start()
        outputs.emit(alarm("new"))
        wait_until(lambda: len(webhook.events) == len(broker.received("events")) == 2, seconds=30)
    for events in webhook.events, broker.received("events"):
        assert summary(events) == [("old", True, "warn"), ("new", False, "stop")]
        assert events[0]["raised_level"] == "stop"


def test_a_new_stop_alarm_does_not_wait_behind_a_backlog(webhook):
    arrived, go_on = threading.Event(), threading.Event()
    webhook.answer = lambda _: arrived.set() or (go_on.wait() and 200)
    with dispatcher(webhook=webhook.url, late_after=60) as outputs:
        for label in "abc":
            outputs.emit(Event.now("alarm", label=label, level="warn"))
        arrived.wait()
        outputs.emit(alarm("stop"))
        go_on.set()
    assert [event["class"] for event in webhook.events] == ["a", "stop", "b", "c"]


@pytest.mark.parametrize("status", [404, 500])
def test_an_event_that_is_refused_blocks_no_other_and_is_not_lost(webhook, monkeypatch, status):
    monkeypatch.setattr(delivery, "_REOFFER_SECONDS", 0.1)
    monkeypatch.setattr(delivery, "_LONGEST_PAUSE_SECONDS", 0.01)
    webhook.answer = lambda event: status if event["class"] == "a" and not webhook.events else 200
    with dispatcher(webhook=webhook.url) as outputs:
        outputs.emit(alarm("a"))
        outputs.emit(alarm("b"))
        wait_until(lambda: len(webhook.events) == 2, seconds=30)
    assert [event["class"] for event in webhook.events] == ["b", "a"]


def test_what_a_watch_leaves_goes_to_the_next_of_its_name_and_to_no_other(webhook, monkeypatch):
    monkeypatch.setattr(dispatching, "_GIVE_UP_SECONDS", 0)
    with dispatcher(webhook=f"http://127.0.0.1:{free_port()}/") as outputs:
        outputs.emit(alarm("a"))
        with pytest.raises(UserError, match="already running"), dispatcher():
            pass
        with dispatcher(name="south", webhook=webhook.url) as other:
            other.emit(alarm("b"))
        assert "yet to get 1 of the events" in outputs.stop()
    for _ in range(2):
        with dispatcher(webhook=webhook.url):
            pass
    assert [(e["watch"], e["class"]) for e in webhook.events] == [("south", "b"), ("north", "a")]


def test_a_full_disk_silences_no_alarm(webhook, monkeypatch):
    def fail(*_):
        raise StorageError("The disk is full.")

    monkeypatch.setattr(History, "add", fail)
    with dispatcher(said := [], webhook=webhook.url) as outputs:
        outputs.emit(alarm("a"))
        outputs.emit(alarm("b"))
    assert len(webhook.events) == 2 and len(said) == 1


def test_a_name_stays_one_level_of_the_topic(broker):
    with dispatcher(name="a/#+", mqtt=f"{broker.url}/mine/belts") as outputs:
        outputs.emit(alarm("a"))
    ((topic, _),) = wait_until(lambda: broker.messages, seconds=30)
    assert topic == "mine/belts/a%2F%23%2B/events"


def test_a_brokers_password_is_sent_and_never_shown(mosquitto, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatching, "_GIVE_UP_SECONDS", 0)
    passwords, said = tmp_path / "passwords", []
    subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "belt", "hunter2/#"], check=True)
    with closing(Broker(tmp_path, f"password_file {passwords}")) as broker:
        with dispatcher(said, mqtt=broker.url.replace("//", "//belt:hunter2@")) as outputs:
            outputs.emit(alarm("a"))
        assert "Not authorized" in said[0] and "hunter2" not in said[0]
        with dispatcher(mqtt=broker.url.replace("//", "//belt:hunter2%2F%23@")) as outputs:
            outputs.drain()
            assert outputs.undelivered()["mqtt"] == 0


@pytest.mark.parametrize(
    "setting, address",
    [
        ("mqtt", "broker:1883"),
        ("mqtt", "http://broker:1883"),
        ("mqtt", "mqtt://belt:hunter2/x@broker"),
        ("mqtt", "mqtt://broker/belts/#"),
        ("webhook", "receiver/hunter2"),
        ("webhook", "http://a..b/hunter2"),
    ],
)
def test_a_bad_address_is_refused_at_the_start(setting, address):
    with pytest.raises(UserError, match="takes an") as error, dispatcher(**{setting: address}):
        pass
    assert "hunter2" not in str(error.value)
