from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from barca import Kernel
from barca.errors import UsageError


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("cron"), store="memory") as kernel:
        return kernel.plugins.policy("schedule")


def fires(policy, cron, zone, start, hours):
    moment = datetime.fromisoformat(start).replace(tzinfo=UTC)
    end, found = moment + timedelta(hours=hours), []
    while True:
        moment = policy.next_fire({"cron": cron}, moment.astimezone(ZoneInfo(zone))).astimezone(UTC)
        if moment > end:
            return found
        found.append(moment)


@pytest.mark.parametrize(
    ("cron", "zone", "start", "hours", "expected"),
    [
        ("30 1 * * *", "America/Chicago", "2026-11-01T00:00", 24, "06:30"),
        ("30 2 * * *", "America/Chicago", "2026-03-08T00:00", 24, "08:00"),
        ("0 2 * * *", "America/Chicago", "2026-03-08T00:00", 24, "08:00"),
        ("0 1 * * *", "America/Chicago", "2026-11-01T00:00", 24, "06:00"),
        ("0 2,3 * * *", "America/Chicago", "2026-03-08T00:00", 24, "08:00"),
        ("30 1 * * *", "America/Chicago", "2026-11-01T07:10", 12, ""),
        ("30 * * * *", "Europe/Helsinki", "2026-10-25T00:00", 3, "00:30 01:30 02:30"),
        ("30 * * * *", "Europe/Helsinki", "2026-03-29T00:00", 3, "00:30 01:30 02:30"),
        ("@hourly", "Europe/Helsinki", "2026-10-24T23:30", 3, "00:00 01:00 02:00"),
        ("*/30 1 * * *", "America/Chicago", "2026-11-01T00:00", 24, "06:00 06:30 07:00 07:30"),
        ("0 0 * * *", "America/Santiago", "2026-09-05T12:00", 24, "04:00"),
    ],
)
def test_daylight_saving(policy, cron, zone, start, hours, expected):
    assert " ".join(f"{f:%H:%M}" for f in fires(policy, cron, zone, start, hours)) == expected


@pytest.mark.parametrize("seconds", ["", "0 "])
@pytest.mark.parametrize(
    ("weekday", "expected"),
    [
        ("0", "Sun"),
        ("7", "Sun"),
        ("sun", "Sun"),
        ("5-7", "Fri Sat Sun"),
        ("1,7", "Mon Sun"),
        ("1-7/2", "Mon Wed Fri Sun"),
        ("0-7", "Mon Tue Wed Thu Fri Sat Sun"),
        ("7-7", "Sun"),
        ("6-7", "Sat Sun"),
        ("sat-sun", "Sat Sun"),
        ("Fri-7", "Fri Sat Sun"),
        ("fri-mon", "Mon Fri Sat Sun"),
        ("6/2", "Sat"),
        ("*/3", "Wed Sat Sun"),
    ],
)
def test_weekdays(policy, seconds, weekday, expected):
    found = fires(policy, f"{seconds}0 12 * * {weekday}", "UTC", "2026-06-01T00:00", 7 * 24)
    assert " ".join(f"{fire:%a}" for fire in found) == expected


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("0 23/2 1 6 *", "01 23:00"),
        ("59/5 5-5 1 jun-jun *", "01 05:59"),
        ("0 0 30/7,2 * *", "02 00:00, 30 00:00"),
        ("0 0 L * *", "30 00:00"),
        ("0 0 * * mon#2", "08 00:00"),
        ("0 0 */20 * 5", "01 00:00, 05 00:00, 12 00:00, 19 00:00, 21 00:00, 26 00:00"),
    ],
)
def test_days_and_ranges(policy, cron, expected):
    in_june = fires(policy, cron, "UTC", "2026-05-31T23:59", 30 * 24)
    assert ", ".join(f"{fire:%d %H:%M}" for fire in in_june) == expected


def test_seconds_come_first(policy):
    found = fires(policy, "*/20 5 * * * *", "UTC", "2026-06-01T00:00", 1)
    assert [f"{fire:%M:%S}" for fire in found] == ["05:00", "05:20", "05:40"]


def test_a_rare_date_is_found_across_many_clock_changes(policy):
    [fire] = fires(policy, "0 0 29 2 *", "America/Chicago", "2026-01-01T00:00", 24 * 365 * 4)
    assert fire == datetime(2028, 2, 29, 6, tzinfo=UTC)


@pytest.mark.parametrize(
    "cron",
    [
        "",
        "* * * *",
        "* * * * * * *",
        "61 * * * *",
        "0 0 30 2 *",
        "R * * * *",
        "@reboot",
        "*/0 * * * *",
        "* * * * 8",
        5,
    ],
)
def test_a_bad_expression_is_refused(policy, cron):
    with pytest.raises(UsageError, match="is not valid"):
        policy.check({"cron": cron, "max_failures": 5, "timeout_seconds": None})


CHANGES = [
    ("America/Chicago", "2026-03-08"),
    ("America/Chicago", "2026-11-01"),
    ("Europe/Helsinki", "2026-03-29"),
    ("Europe/Helsinki", "2026-10-25"),
    ("Australia/Lord_Howe", "2026-04-05"),
    ("Australia/Lord_Howe", "2026-10-04"),
]


@settings(max_examples=100)
@given(st.sampled_from(CHANGES), st.integers(0, 4), st.sampled_from([0, 1, 15, 30, 59]))
def test_a_fixed_time_fires_once_on_every_day(policy, change, hour, minute):
    zone, day = change
    start = (datetime.fromisoformat(day) - timedelta(days=3)).isoformat()
    found = fires(policy, f"{minute} {hour} * * *", zone, start, 6 * 24)
    days = [fire.astimezone(ZoneInfo(zone)).toordinal() for fire in found]
    assert len(days) >= 5
    assert days == list(range(days[0], days[-1] + 1))


@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_an_interval_keeps_its_rhythm(policy, zone, day):
    start = datetime.fromisoformat(day) - timedelta(days=1)
    found = fires(policy, "*/15 * * * *", zone, start.isoformat(), 48)
    assert found == [start.replace(tzinfo=UTC) + timedelta(minutes=15 * n) for n in range(1, 193)]
