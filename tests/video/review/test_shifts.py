import time
from datetime import datetime

import pytest

from coalray.errors import UserError
from coalray.video.review.shifts import Shifts


@pytest.mark.parametrize(
    "starts, moment, title",
    [
        ("06:00,14:00,22:00", "2027-03-02 05:59", "Mon 2027-03-01, 22:00 to 06:00"),
        ("06:00,14:00,22:00", "2027-03-02 06:00", "Tue 2027-03-02, 06:00 to 14:00"),
        ("19:30, 7:30", "2027-03-02 23:00", "Tue 2027-03-02, 19:30 to 07:30"),
        ("00:00", "2027-03-02 23:00", "Tue 2027-03-02, 00:00 to 00:00"),
    ],
)
def test_a_time_lies_in_a_shift(starts, moment, title):
    assert Shifts(starts).at(datetime.fromisoformat(moment).timestamp()).title == title


@pytest.mark.parametrize("night", ["2027-03-27 12:00", "2027-10-30 12:00"])
def test_shifts_leave_no_gap_when_the_clocks_change(night, monkeypatch, request):
    request.addfinalizer(time.tzset)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        shifts, start = Shifts("02:30,14:30"), datetime.fromisoformat(night).timestamp()
        for moment in range(int(start), int(start) + 86_400, 900):
            shift = shifts.at(moment)
            assert shift.since <= moment < shift.until == shifts.at(shift.until).since


@pytest.mark.parametrize("starts", ["", "6", "06:00;14:00", "24:00"])
def test_what_is_no_time_is_refused(starts):
    with pytest.raises(UserError, match="--shifts takes"):
        Shifts(starts)
