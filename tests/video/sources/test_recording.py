import io
import os
from pathlib import Path

import av
import pytest

from benchmarks.plant.belt import belt_frame
from coalray.errors import UserError
from coalray.video.sources.frames import Frame, Gap
from coalray.video.sources.recording import Recording

TENTHS = [pytest.approx(number / 10) for number in range(40)]


def encoded(container, frames=range(40), damaged=None, sound_seconds=0):
    """Return a video at 10 frames a second, in which every frame is a key frame."""
    file = io.BytesIO()
    with av.open(file, "w", container) as video:
        stream = video.add_stream("libx264", 10, {"g": "1", "preset": "ultrafast"})
        stream.codec_context.width, stream.codec_context.height = belt_frame(0).size
        if sound_seconds:
            sound = video.add_stream("pcm_s16le", 8000, layout="mono")
            silence = av.AudioFrame("s16", "mono", 8000 * sound_seconds)
            silence.sample_rate, silence.pts = 8000, 0
            video.mux(sound.encode(silence))
        pictures = [av.VideoFrame.from_image(belt_frame(number)) for number in frames]
        packets = [packet for frame in [*pictures, None] for packet in stream.encode(frame)]
        if damaged:
            packets[damaged].update(b"\0\0\1\x65" + b"\xff" * (packets[damaged].size - 4))
        video.mux(packets)
    return file.getvalue()


def recording(name, data, fps=None):
    Path(name).write_bytes(data)
    return Recording(name, fps)


@pytest.mark.parametrize("container", ["mp4", "matroska", "mpegts", "h264"])
def test_a_whole_file_is_timed_by_its_own_rate(container):
    assert [frame.time for frame in recording("belt", encoded(container))] == TENTHS


def test_time_goes_on_when_the_clock_restarts():
    joined = encoded("mpegts", range(20)) + encoded("mpegts", range(20, 40))
    assert [frame.time for frame in recording("belt.ts", joined)] == TENTHS


def test_sound_that_outlasts_the_picture_is_no_missing_end():
    assert len(list(recording("belt.mkv", encoded("matroska", sound_seconds=8)))) == 40


def test_half_an_mkv_is_cut_short():
    data, items = encoded("matroska"), []
    with pytest.raises(UserError, match="cut short"):
        items.extend(recording("belt.mkv", data[: len(data) // 2]))
    assert len(items) > 10 and items[-1].cause == "lost"


def test_a_damaged_packet_is_skipped():
    items = list(recording("belt.mp4", encoded("mp4", damaged=20)))
    assert [item.cause for item in items if isinstance(item, Gap)] == ["damaged"]
    assert [item.time for item in items if isinstance(item, Frame)] == TENTHS[:20] + TENTHS[21:]


def test_a_damaged_picture_in_a_folder_is_skipped(tmp_path):
    for number in range(11):
        belt_frame(number).save(f"{number}.png")
    os.truncate("2.png", 60)
    items = list(Recording(str(tmp_path), fps=10))
    assert [item.time for item in items] == TENTHS[:11]
    assert [type(item) for item in items] == [Frame] * 2 + [Gap] + [Frame] * 8
