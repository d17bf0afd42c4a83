"""The time at which a usage limit ends is read as agents print it."""

import datetime

import pytest

from karr_foundation.machine.limit_resets import reset_time

NOW = datetime.datetime(2027, 1, 2, 22, 0, tzinfo=datetime.timezone.utc).timestamp()


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        (f"Claude AI usage limit reached|{NOW + 7200:.0f}", 2),
        (f'{{"type":"rate_limit_event","rate_limit_info":{{"status":"rejected","resetsAt":{NOW + 3600:.0f}}}}}', 1),
        (f'{{"type":"usage_limit_reached","resets_at": {NOW + 3600:.0f}}}', 1),
        ("You've hit your limit · resets 1:30am (Europe/Berlin)", 2.5),
        ("Your limit will reset at 12am (UTC).", 2),
        ("Weekly limit reached, resets Jan 5, 10pm (UTC)", 72),
        ("Try again in 1 day 2 hours 30 minutes.", 26.5),
        ("Usage limit reached. Resets at 2027-01-03T03:00:00Z", 5),
        ("resets at 23:00 UTC", 1),
        (f'{{"rate_limit_info":{{"status":"allowed","resetsAt":{NOW + 3600:.0f}}}}}', None),
        (f"usage limit reached|{NOW + 90 * 86400:.0f}", None),
        (f"usage limit reached|{NOW - 5:.0f}", None),
        ("resets 9:59pm (UTC)", None),
        ("resets 3am (No/Where)", None),
        ("resets at 77:00", None),
        ("try again in 20ms", None),
    ],
)
def test_a_reset_time(text, hours):
    assert reset_time(text.encode(), NOW) == (hours and NOW + hours * 3600)
