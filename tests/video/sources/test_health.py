import pytest
from PIL import Image

from coalray.video.sources.health import PictureCheck

SIZE = 400, 300


@pytest.mark.parametrize(
    "kind, fault, after",
    [("still", "frozen", 5), ("dark", "black", 1), ("blue", "black", 1), ("live", None, 0)],
)
def test_a_picture_is_a_fault_once_it_has_lasted(kind, fault, after):
    check, noise, found = PictureCheck(), Image.effect_noise(SIZE, 50).convert("RGB"), []
    for n in range(80):
        picture = {
            "still": noise.point(lambda value, keyframes=n // 20: value + keyframes),
            "dark": noise.point(lambda value: value // 30),
            "blue": Image.new("RGB", SIZE, "blue"),
            "live": Image.effect_noise(SIZE, 8).convert("RGB"),
        }[kind]
        picture.paste((255, 255, 255), (n % 5, 0, 20 + n % 5, 9))  # a clock
        found.append(check(n / 10, picture))
    assert found == [None] * 10 * after + [fault] * (80 - 10 * after)
