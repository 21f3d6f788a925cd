"""Events on their way from the history to a webhook and a real Mosquitto."""

import sqlite3
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from benchmarks.plant.receivers import Broker
from coalray.errors import UserError
from coalray.store.folder import StorageError
from coalray.video.events import Event
from coalray.video.history.database import EventStore
from coalray.video.outputs import delivery, outbox
from coalray.video.outputs import dispatcher as dispatching
from coalray.video.outputs.dispatcher import Dispatcher
from coalray.video.outputs.mqtt import Mqtt
from coalray.video.plant import Plant
from tests.processes import free_port, wait_until

LIVE = "rtsp://127.0.0.1/never-opened"


@contextmanager
def dispatcher(said=None, name="north", video="belt.mp4", **settings):
    cameras = [{"name": "one", "video": video}]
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
        time.sleep(6 if event.get("class", "a") == "a" else 0)
        return 200

    webhook.answer = answer
    with dispatcher(webhook=webhook.url) as outputs:
        for label in "abc":
            outputs.beat(Event.now("heartbeat"))
            outputs.emit(alarm(label))
        outputs.drain()
    assert [event["class"] for event in webhook.events if "class" in event] == ["a", "b", "c"]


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
    monkeypatch.setattr(outbox, "_REOFFER_SECONDS", 0.1)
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

    monkeypatch.setattr(EventStore, "add", fail)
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


def kinds(events):
    return [event["event"] for event in events]


def test_an_unanswered_heartbeat_delays_no_event_and_no_second_offer(webhook, monkeypatch):
    monkeypatch.setattr(outbox, "_REOFFER_SECONDS", 0)
    beating, go_on, statuses = threading.Event(), threading.Event(), iter([404, 200])

    def answer(event):
        if event["event"] == "heartbeat":
            beating.set()
            return go_on.wait(60) and 200
        return next(statuses)

    webhook.answer = answer
    with dispatcher(webhook=webhook.url, late_after=60) as outputs:
        outputs.beat(Event.now("heartbeat"))
        assert beating.wait(30)
        outputs.emit(alarm("a"))
        wait_until(lambda: outputs.beat(Event.now("heartbeat")) or webhook.events, seconds=30)
        assert summary(webhook.events) == [("a", False, "stop")]
        go_on.set()


@pytest.mark.parametrize("status", [401, 500])
def test_refused_events_count_as_undelivered_and_are_not_waited_for(webhook, monkeypatch, status):
    monkeypatch.setattr(delivery, "_FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(delivery, "_LONGEST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(dispatching, "_GIVE_UP_SECONDS", 0.5)
    webhook.answer = lambda _: time.sleep(0.02) or status
    with dispatcher(webhook=webhook.url) as outputs:
        for _ in range(80):
            outputs.emit(alarm("a"))
        outputs.drain()
        assert outputs.deliveries[1].queued
        assert "yet to get 80 of the events" in outputs.stop()


def test_a_refused_all_clear_never_follows_a_newer_fault(webhook):
    webhook.answer = lambda event: 404 if event["event"] == "camera-ok" else 200
    with dispatcher(webhook=webhook.url) as outputs:
        for kind, camera in ("camera-ok", "one"), ("camera-ok", "two"), ("camera-fault", "one"):
            outputs.emit(Event.now(kind, camera=camera))
    webhook.answer = lambda _: 200
    with dispatcher(webhook=webhook.url):
        pass
    told = [(event["event"], event["camera"]) for event in webhook.events]
    assert told == [("camera-fault", "one"), ("camera-ok", "two")]


def test_a_stop_fault_goes_first_and_stays_a_stop_while_it_lasts(webhook):
    arrived, go_on = threading.Event(), threading.Event()
    webhook.answer = lambda _: arrived.set() or (go_on.wait() and 200)
    with dispatcher(webhook=webhook.url) as outputs:
        for _ in range(2):
            outputs.emit(Event.now("alarm", level="warn"))
        arrived.wait()
        for kind in "camera-fault", "camera-ok", "camera-fault":
            level = "info" if kind == "camera-ok" else "stop"
            outputs.emit(Event.create(kind, time.time() - 3600, True, camera="one", level=level))
        go_on.set()
    assert [(event["event"], event["level"]) for event in webhook.events[1:]] == [
        ("camera-fault", "warn"),
        ("camera-ok", "info"),
        ("camera-fault", "stop"),
        ("alarm", "warn"),
    ]


def test_a_live_watch_starts_without_its_history_and_stores_as_soon_as_it_can(webhook):
    Path("alarms/history.sqlite").mkdir(parents=True)
    Path("alarms/.locks").touch()
    with pytest.raises(StorageError), dispatcher():
        pass
    with dispatcher(said := [], video=LIVE, webhook=webhook.url) as outputs:
        outputs.emit(alarm("unstored"))
        Path("alarms/history.sqlite").rmdir()
        outputs.emit(alarm("stored"))
    assert kinds(webhook.events).count("alarm") == 2 and "still sent" in said[-1]
    with closing(EventStore(Path("alarms"))) as history:
        assert [entry.event.label for entry in history.between(0, 1e12)] == ["stored", None]


def test_another_programs_lock_on_the_history_is_waited_for_only_once(webhook):
    with dispatcher(webhook=webhook.url) as outputs:
        statements = []
        outputs._history._database.set_trace_callback(statements.append)
        with closing(sqlite3.connect("alarms/history.sqlite")) as other:
            other.execute("BEGIN IMMEDIATE")
            for label in "abc":
                outputs.emit(alarm(label))
        waits = [int(text.split()[-1]) for text in statements if "busy_timeout" in text]
    assert waits == [500, 0, 0] and len(webhook.events) == 3


def test_a_message_that_the_broker_denies_is_not_delivered(mosquitto, tmp_path):
    (tmp_path / "acl").write_text("topic readwrite coalray/north/status\n")
    with closing(Broker(tmp_path, f"allow_anonymous true\nacl_file {tmp_path}/acl")) as broker:
        with dispatcher(said := [], mqtt=broker.url) as outputs:
            outputs.emit(alarm("a"))
            assert "yet to get 1 of the events" in outputs.stop()
        assert "coalray/north/events (Not authorized)" in said[0]
        with dispatcher(said := [], name="south", mqtt=broker.url) as outputs:
            wait_until(lambda: outputs.beat(Event.now("heartbeat")) or said, seconds=30)
        assert "Not authorized" in said[0]


@pytest.mark.parametrize("last", ["watch-stopped", "watch-lost"])
def test_the_retained_status_does_not_outlive_the_watch(broker, last):
    with closing(Mqtt(broker.url, "north", "north")) as output:
        output.beat(Event.now("heartbeat"))
        output.send(Event.now(last if last == "watch-stopped" else "alarm").as_late())
    wait_until(lambda: len(broker.received("status")) == 2, seconds=30)
    assert kinds(broker.received("status")) == ["heartbeat", last]
