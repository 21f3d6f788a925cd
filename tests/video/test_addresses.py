import pytest

from coalray.video.addresses import camera_name, redact


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://admin:hunter2@camera:554/main",
        "rtsp://admin:p@ss/hunter2#@camera/main",
        "rtsp://camera/user=admin&password=hunter2",
        "http://camera?password=a@hunter2",
        "admin:hunter2@camera/main",
        "rtsp:/camera/user=admin&password=hunter2",
    ],
)
def test_a_password_is_never_shown(address):
    assert "hunter2" not in redact(address)
    assert redact("rtsp://admin:hunter2@camera:554/main") == "rtsp://camera:554"


def test_two_channels_of_one_recorder_get_two_names_that_outlast_a_new_password():
    first, second = (camera_name(f"rtsp://admin:hunter2@nvr/{channel}") for channel in "12")
    assert first != second and first.startswith("nvr-") and "hunter2" not in first
    assert camera_name("rtsp://admin:other@nvr/1") == first


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://nvr/user=admin&password={}&channel={}",
        "rtsp://nvr/user=admin_password={}_channel={}_stream=0.sdp",
        "http://nvr/video.cgi?pwd={}&camera={}",
        "http://nvr/video.cgi?pwd=a@{}&camera={}",
    ],
)
def test_a_name_owes_nothing_to_a_password_in_the_path_or_query(address):
    name = camera_name(address.format("1234", 1))
    assert camera_name(address.format("other", 1)) == name != camera_name(address.format("1234", 2))
