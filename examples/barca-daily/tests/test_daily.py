from datetime import UTC, datetime

import pytest

from barca_daily import DailyPolicy


@pytest.mark.parametrize(
    ("at", "after", "expected"),
    [
        ("06:00", "2026-01-10 03:59", "2026-01-10 04:00"),
        ("06:00", "2026-01-10 04:00", "2026-01-11 04:00"),
        ("06:00", "2026-03-28 04:00", "2026-03-29 03:00"),  # Summer time starts.
        ("03:30", "2026-10-25 00:30", "2026-10-26 01:30"),  # It ends, and 03:30 comes twice.
    ],
)
def test_it_fires_once_a_day_by_its_own_zone(at, after, expected):
    settings = {"at": at, "zone": "Europe/Helsinki"}
    fire = DailyPolicy().next_fire(settings, datetime.fromisoformat(after).replace(tzinfo=UTC))
    assert f"{fire:%Y-%m-%d %H:%M}" == expected
