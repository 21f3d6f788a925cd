"""Serves a watch's state as Prometheus metrics."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from coalray.errors import UserError
from coalray.video.outputs.dispatcher import Dispatcher
from coalray.video.watcher import Watcher


@contextmanager
def serving_metrics(
    address: str, watchers: Sequence[Watcher], dispatcher: Dispatcher
) -> Iterator[None]:
    """Serve /metrics at PORT on loopback, or at HOST:PORT."""
    host, _, port = address.rpartition(":")
    if not (port.isdecimal() and 0 < int(port) < 2**16) or "/" in host:
        raise UserError("`metrics` takes a port such as 9108, or a host and port: 0.0.0.0:9108.")
    registry = CollectorRegistry()
    registry.register(_WatchCollector(watchers, dispatcher))
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(int(port), host.strip("[]") or "127.0.0.1", registry)
    except OSError as error:
        raise UserError(f"Cannot serve metrics at {address}: {error.strerror}.") from error
    with server:
        try:
            yield
        finally:
            server.shutdown()


class _WatchCollector(Collector):
    def __init__(self, watchers: Sequence[Watcher], dispatcher: Dispatcher) -> None:
        self._watchers, self._dispatcher = watchers, dispatcher

    def collect(self) -> Iterator[Metric]:
        yield from self._camera_metrics()
        events = CounterMetricFamily(
            "coalray_watch_events", "Events raised.", labels=["camera", "event", "level", "class"]
        )
        for labels, count in self._dispatcher.counts().items():
            events.add_metric(labels, count)
        yield events
        waiting = GaugeMetricFamily(
            "coalray_watch_waiting_events", "Events not yet delivered.", labels=["output"]
        )
        for output, count in self._dispatcher.undelivered().items():
            waiting.add_metric([output], count)
        yield waiting

    def _camera_metrics(self) -> list[Metric]:
        def gauge(name: str, text: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"coalray_watch_{name}", text, labels=["camera"])

        def counter(name: str, text: str) -> CounterMetricFamily:
            return CounterMetricFamily(f"coalray_watch_{name}", text, labels=["camera"])

        watching = gauge("camera_watching", "1 while the belt is being watched, otherwise 0.")
        fps = gauge("frames_per_second", "Frames examined per second, lately.")
        version = gauge("model_version", "The model's version, or 0 if it has none.")
        frames = counter("frames", "Frames examined.")
        damaged = counter("damaged_packets", "Packets skipped because they could not be decoded.")
        for watcher in self._watchers:
            camera, status = [watcher.settings.name], watcher.status()
            watching.add_metric(camera, status.state == "watching")
            fps.add_metric(camera, status.fps)
            version.add_metric(camera, status.model_version or 0)
            frames.add_metric(camera, watcher.frames)
            damaged.add_metric(camera, watcher.source.damaged)
        return [watching, fps, version, frames, damaged]
