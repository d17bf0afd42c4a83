"""Chains that have come and gone leave no refs and no local state behind."""

import json
import time

from karr_foundation.local import observations
from tests.support.clocks import let_time_pass
from tests.support.command_line import call
from tests.support.fleet import HUB, shell
from tests.support.jobs import DAY, Clock
from tests.support.library import answer, question, tick


def test_ticks_prune_the_questions_that_steps_have_put(solo, monkeypatch):
    clock = Clock(monkeypatch)
    solo.plan(question("gate", ask="Go?"))
    tick(solo)
    answer(solo, 1, "yes")
    tick(solo)
    assert len(solo.refs(HUB + "questions/")) == 2
    clock.set(time.time() + 31 * DAY)
    let_time_pass(monkeypatch, 31)
    solo.plan(question("gate", ask="Again?"))
    tick(solo)
    assert list(solo.refs(HUB + "questions/")) == [HUB + "questions/2/ask"]


def test_what_was_observed_of_a_cleared_chain_is_forgotten(solo):
    state = solo.path / ".git/karr-chain"
    for name in ("gone", "stays"):
        solo.plan(shell("x", runs_on="moon", start_within=3600), name=name)
    tick(solo)
    observations.observe(state, "chain gone", ["a claim"])
    assert {"ready gone", "chain gone", "ready stays"} <= json.loads((state / "observations.json").read_text()).keys()
    call(solo, "clear", "--name", "gone")
    solo.plan(shell("x"))
    tick(solo)
    scopes = json.loads((state / "observations.json").read_text())
    assert "ready stays" in scopes and not any("gone" in scope for scope in scopes)
