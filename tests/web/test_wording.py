"""Times, scales and labels, with no repository."""

import flask
import pytest

from karr_foundation.web import chain_page, charts, times
from tests.support.jobs import Clock

AT = "2031-02-28T17:30:00Z"


@pytest.mark.parametrize(
    ("cookie", "job_zone", "expected"),
    [
        ("Asia%2FTokyo", "Asia/Tokyo", "Sat 1 Mar 02:30"),
        ("Asia%2FTokyo", "Asia/Seoul", "Sat 1 Mar 02:30"),
        ("Europe%2FBerlin", "Asia/Tokyo", "Fri 28 Feb 18:30 (Sat 02:30 Tokyo)"),
        ("Asia%2FCalcutta", "America/New_York", "Fri 28 Feb 23:00 (12:30 New York)"),
        *((bad, None, "Fri 28 Feb 17:30") for bad in ("", "Mars", "Asia", "..%2F..%2Fetc", "%00", "a" * 999)),
    ],
    ids=range(10),
)
def test_a_time_is_the_readers_and_then_the_jobs_where_that_differs(monkeypatch, cookie, job_zone, expected):
    Clock(monkeypatch)
    with flask.Flask(__name__).test_request_context(headers={"Cookie": f"{times.ZONE_COOKIE}={cookie}"}):
        assert times.local(AT, job_zone) == expected
        assert times.with_local_times(f"since {AT}: x") == f"since {expected.partition(' (')[0]}: x"
        assert [times.local(odd) for odd in (None, "soon", "9999-12-31T23:59:59Z")] == ["", "", ""]
        assert "2029" in times.local("2029-06-01T12:00:00Z")


@pytest.mark.parametrize(
    ("longest", "expected"),
    [
        (0, [0, 1]),
        (3.5, [0, 1, 2, 3, 4]),
        (61, [0, 30, 60, 90]),
        (3600, [0, 900, 1800, 2700, 3600]),
        (5 * 86400, [0, 172800, 345600, 518400]),
    ],
)
def test_an_axis_has_a_few_round_ticks_that_reach_the_longest_bar(longest, expected):
    assert charts.ticks(longest) == expected


def test_long_labels_are_cut_and_still_differ():
    ends = [f"compile-the-release-binaries-for-linux-{cpu}" for cpu in ("amd64", "arm64")]
    middles = [f"compile-the-release-{cpu}-binaries-for-all-of-linux" for cpu in ("amd64", "arm64")]
    labels = chain_page.labels_of([*ends, *middles])
    assert len(set(labels)) == 4 and ["…" in label for label in labels] == [True, True, False, False]
