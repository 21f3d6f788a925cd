"""One watch: a thread for each camera, the outputs, and the heartbeat that shows them alive."""

import math
import os
import threading
import time
import traceback
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import av

from coalray.errors import StageError, UserError
from coalray.inference.card import model_name
from coalray.inference.cores import core_limit
from coalray.store.folder import StorageError
from coalray.store.local import LocalFolder
from coalray.video.addresses import redact
from coalray.video.detectors import (
    DetectorLostError,
    FrameDetector,
    LocalDetector,
    RemoteDetector,
    is_endpoint,
)
from coalray.video.events import CameraStatus, Event
from coalray.video.history.annotated import AnnotatedVideo
from coalray.video.history.evidence import Evidence
from coalray.video.outputs.dispatcher import Dispatcher
from coalray.video.outputs.metrics import serving_metrics
from coalray.video.plant import CameraSettings, Plant
from coalray.video.rules import class_rules
from coalray.video.watcher import Watcher

_TICK_SECONDS = 0.1
_RESTART_SECONDS = 1
_ALIVE_SECONDS = 10
"""How often the history is told that the watch is alive."""
_STOP_SECONDS = 5
"""How long the cameras' threads get to finish their frames."""


class Watch:
    def __init__(self, plant: Plant, say: Callable[[str], None]) -> None:
        """Check all that can be checked before anything is written or sent."""
        self._plant, self._say = plant, say
        self._stopping = threading.Event()
        self._failures: list[Exception] = []
        self._dispatcher = Dispatcher(plant, say)
        models = {plant.model_of(camera) for camera in plant.cameras}
        self._detectors = {model: self._open_detector(model) for model in models}
        self._watchers = [self._prepare(camera) for camera in plant.cameras]

    def run(self) -> None:
        """Watch until every recording has ended, or until Ctrl-C or SIGTERM."""
        with ExitStack() as cleanup:
            cleanup.enter_context(closing(self._dispatcher))
            self._dispatcher.open()
            self._open_files(cleanup)
            if self._plant.metrics:
                metrics = serving_metrics(self._plant.metrics, self._watchers, self._dispatcher)
                cleanup.enter_context(metrics)
            self._dispatcher.start()
            threads = self._start_threads()
            with suppress(KeyboardInterrupt):
                self._supervise(threads)
                self._dispatcher.drain()
            self._stopping.set()
            deadline = time.monotonic() + _STOP_SECONDS
            for thread in threads:
                thread.join(max(0, deadline - time.monotonic()))
            undelivered = self._dispatcher.stop()
        if self._failures:
            if undelivered:
                self._say(undelivered)
            raise self._failures[0]
        if undelivered:
            raise StageError(undelivered)

    def _open_detector(self, model: str) -> FrameDetector:
        if is_endpoint(model):
            return RemoteDetector(model)
        cores = core_limit() or os.cpu_count() or 1
        cameras = len(self._plant.cameras)
        return LocalDetector(model, threads=max(1, cores // cameras) if cameras > 1 else 0)

    def _prepare(self, camera: CameraSettings) -> Watcher:
        detector = self._detectors[self._plant.model_of(camera)]
        watcher = Watcher(camera, detector, self._dispatcher.emit, self._say)
        frames, history = Path(camera.video), self._plant.history.expanduser()
        if not camera.live and history.resolve().is_relative_to(frames.resolve()):
            raise UserError(
                "The snapshots would lie among the frames. Change --snapshots, or `history` in a "
                "plant file."
            )
        try:
            watcher.model = detector.model()
            class_rules(camera, watcher.model.thresholds)
        except DetectorLostError:
            # After a power cut, this machine may be up before the one that has the model.
            if not camera.live:
                raise
        return watcher

    def _open_files(self, cleanup: ExitStack) -> None:
        max_bytes = self._plant.evidence_mb * 1e6
        evidence = Evidence(self._plant.history, max_bytes) if max_bytes else None
        if evidence and not self._plant.live:
            LocalFolder(self._plant.history.expanduser()).check_writable()
        for watcher in self._watchers:
            watcher.evidence = evidence
            wanted = watcher.settings.annotated
            if not wanted:
                continue
            try:
                watcher.annotated = AnnotatedVideo(wanted)
            except StorageError as error:
                if not self._plant.live:
                    raise
                self._say(f"{error} The watch goes on without it.")
                continue
            cleanup.callback(self._finish_video, watcher.annotated)
            if watcher.annotated.path != wanted:
                self._say(f"{wanted} exists, so the video goes to {watcher.annotated.path}.")

    def _finish_video(self, video: AnnotatedVideo) -> None:
        try:
            video.close()
        except (av.FFmpegError, OSError) as error:
            self._say(f"Cannot finish the annotated video {video.path}: {error.strerror}.")

    def _start_threads(self) -> list[threading.Thread]:
        """Start the threads that follow new models, and start and return those of the cameras."""
        for model, detector in self._detectors.items():
            if isinstance(detector, LocalDetector):
                arguments = self._class_check(model), self._say, self._stopping
                threading.Thread(target=detector.follow, args=arguments, daemon=True).start()
        threads = []
        for watcher in self._watchers:
            self._say(_introduction(watcher))
            threads.append(threading.Thread(target=self._run_camera, args=[watcher], daemon=True))
            threads[-1].start()
        return threads

    def _class_check(self, model: str) -> Callable[[Collection[str]], None]:
        """Return a function that refuses a new model if it lacks a class that a camera needs."""

        def check(classes: Collection[str]) -> None:
            for camera in self._plant.cameras:
                if self._plant.model_of(camera) == model:
                    class_rules(camera, classes)

        return check

    def _run_camera(self, watcher: Watcher) -> None:
        while not self._stopping.is_set():
            try:
                watcher.run(self._stopping)
                break
            except Exception as error:  # No failure of one camera may stop the others.
                if not watcher.settings.live:
                    self._failures.append(error)
                    if len(self._watchers) > 1:
                        self._say(f"{watcher.settings.name} is no longer watched. {error}")
                    break
                self._say(traceback.format_exc())
                watcher.set_fault("detector", time.monotonic(), "lost", type(error).__name__)
                self._stopping.wait(_RESTART_SECONDS)
        watcher.ended = True

    def _supervise(self, threads: list[threading.Thread]) -> None:
        interval = self._plant.heartbeat
        beaten_at = marked_at = -math.inf
        while any(thread.is_alive() for thread in threads):
            if self._dispatcher.all_outputs_closed():
                self._failures.append(StageError("The watch ends, since it has no output left."))
                return
            for watcher in self._watchers:
                watcher.check_lag()
            now = time.monotonic()
            if self._plant.live and interval and now - beaten_at >= interval:
                beaten_at = now
                heartbeat = Event.now("heartbeat", interval=interval, cameras=self._statuses())
                self._dispatcher.beat(heartbeat)
            if self._plant.live and now - marked_at >= _ALIVE_SECONDS:
                marked_at = now
                self._dispatcher.mark_alive()
            time.sleep(_TICK_SECONDS)

    def _statuses(self) -> dict[str, CameraStatus]:
        return {watcher.settings.name: watcher.status() for watcher in self._watchers}


def _introduction(watcher: Watcher) -> str:
    camera = watcher.settings
    address = redact(camera.video)
    subject = address if camera.name == address else f"{address} as {camera.name}"
    if watcher.model is None:
        return f"Watching {subject} as soon as its model can be reached."
    classes = ", ".join(class_rules(camera, watcher.model.thresholds))
    return f"Watching {subject} for {classes}, with {model_name(watcher.model.version)}."
