"""Commands get the time that their job was started for, and a machine with `trust` takes no other text for it."""

import json

import pytest

from tests.support.command_line import call
from tests.support.fleet import HUB, shell
from tests.support.jobs import MINUTE, NOON, Clock, add_job
from tests.support.library import tick
from tests.support.servers import sign_with_new_key


@pytest.fixture
def started(fleet, solo, monkeypatch):
    """A signed job's chain, started late, whose step waits until `solo` is configured with the returned settings."""
    clock, signers = Clock(monkeypatch), sign_with_new_key(fleet, solo)
    step = shell("x", f'echo "<$KARR_SCHEDULED>" >>{fleet.trace}', runs_on="here")
    add_job(solo, step, schedule="0 21 * * *", timezone="Asia/Tokyo", options=["--sign"])
    clock.set(NOON + 5 * MINUTE)
    tick(solo)
    return {"labels": ["here"], "trust": {"allowed_signers": str(signers)}}


def test_it_is_in_the_jobs_zone_and_empty_for_a_start_by_hand(fleet, solo, started, monkeypatch):
    monkeypatch.setenv("KARR_SCHEDULED", "of an outer step")
    solo.configure(**started)
    tick(solo)
    call(solo, "job", "start", "report")
    tick(solo)
    assert fleet.ran() == ["<2031-03-01T21:00:00+09:00>", "<>"]


def test_an_amendment_keeps_it(fleet, solo, started):
    step = shell("y", f'echo "$AT" >>{fleet.trace}', env={"AT": {"expand": "at-$KARR_SCHEDULED"}})
    (path := fleet.root / "amended.json").write_text(json.dumps({"name": "report", "steps": [step]}))
    call(solo, "plan", "--amend", "--sign", path)
    solo.configure(**started)
    tick(solo)
    assert fleet.ran() == ["at-2031-03-01T21:00:00+09:00"]


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("scheduled: 2031-03-01T12:00:00Z", "scheduled: evil", "scheduled"),
        ("timezone: Asia/Tokyo\n", "timezone: Europe/Paris\n", "timezone"),
        ("timezone: Asia/Tokyo\n", "", "timezone"),
        ("trigger:", "cancel_after: 1\ntrigger:", "header"),
    ],
)
def test_a_machine_with_trust_refuses_an_altered_header(fleet, solo, started, old, new, key):
    solo.edit(HUB + "chains/report/meta", old, new)
    solo.configure(**started)
    assert key in tick(solo).warnings.partition("its signature does not hold")[2] and not fleet.ran()
