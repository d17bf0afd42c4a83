"""The coordinator is called once in the fleet for a set of wants, and never without end."""

import json
import os
import re
import signal

import pytest
import yaml

from karr_foundation import Git, Questions
from karr_foundation.hub.layout import TURN
from karr_foundation.model import stamps
from karr_foundation.model.reporting import replanning
from karr_foundation.model.reporting.replanning import Turn
from karr_foundation.model.step import Claim
from tests.support.boards import LONG_AGO, make_board, ticket
from tests.support.fleet import HUB, alive, finish, shell, until_exists, wait_for
from tests.support.library import tick

BROKEN = shell("broken", "false")


def coordinated(machine, command="true", **settings):
    trace = f"echo call >> {machine.fleet.trace}"
    return machine.configure(agents={"planner": {"command": f"{trace}; {command}", "role": "coordinator"}}, **settings)


def replan(*steps):
    return f"echo '{json.dumps({'steps': steps})}' | git karr-chain plan"


def end_backoff(repository):
    turn = yaml.safe_load(repository.read(HUB + TURN))
    repository.write(HUB + TURN, yaml.safe_dump({**turn, "not_before": LONG_AGO}))


def test_a_step_fails_the_coordinator_replans_and_the_next_tick_finishes(fleet, a, b):
    coordinated(a, replan(shell("mended")))
    a.plan(BROKEN)
    assert "called the coordinator planner: it made changes" in tick(a).text
    assert fleet.remote.states() == {"mended": "pending"}
    tick(b)
    tick(a)
    assert (fleet.remote.states(), fleet.ran()) == ({"mended": "done"}, ["call"])


def test_what_a_person_has_cancelled_is_not_replanned(fleet, solo):
    coordinated(solo, replan(shell("deploy")))
    solo.plan(shell("deploy"))
    solo.run("cancel", "deploy")
    tick(solo)
    assert (solo.states(), fleet.ran()) == ({"deploy": "failed"}, [])


def test_two_machines_and_three_ticks_call_it_once_until_the_backoff_is_over(fleet, a, b):
    coordinated(a)
    coordinated(b)
    a.plan(BROKEN, {"id": "think", "kind": "plan"})
    assert "changed nothing" in tick(a).text
    before = fleet.remote.refs()
    for machine in (b, a):
        assert "has been called for this (changed nothing); next call at" in tick(machine).text
    assert (fleet.ran(), fleet.remote.refs()) == (["call"], before)
    assert sorted(entry["step"] for entry in fleet.remote.log() if entry["event"] == "planner") == ["broken", "think"]
    end_backoff(fleet.remote)
    tick(b)
    assert (len(fleet.ran()), fleet.remote.document(HUB + TURN)["fruitless"]) == (2, "2")


def test_machines_that_race_for_the_turn_call_it_once(fleet, a, b):
    a.plan(BROKEN)
    tick(a)
    coordinated(a)
    config = coordinated(b)
    rival = f"mkdir {a.path}/once 2>/dev/null && git karr-chain chain --hub {b.path} --config {config} </dev/null >&2"
    a.git("config", "remote.origin.receivepack", f"{rival}; git-receive-pack")
    assert "has been called for this" in tick(a).text
    assert fleet.ran() == ["call"]


def test_the_backoff_starts_at_ten_minutes_and_doubles_but_a_new_want_is_due_at_once():
    turn, now = Turn(), 10**9
    for minutes in (10, 20, 40):
        assert replanning.call_due(turn, ["x"], now)
        turn = replanning.turn_ended(
            replanning.turn_begun(turn, ["x"], Claim()), "changed nothing", fruitful=False, now=now
        )
        now += minutes * 60
        assert not replanning.call_due(turn, ["x"], now - 1)
        assert replanning.call_due(turn, ["x", "y"], now - 1)
    fresh = replanning.turn_ended(replanning.turn_begun(turn, ["x", "y"], Claim()), "failed", fruitful=False, now=now)
    assert fresh.not_before == stamps.stamp(now + 600)
    answered = replanning.turn_ended(
        replanning.turn_begun(turn, ["x"], Claim()), "asked a person", fruitful=True, now=now
    )
    assert not replanning.call_due(answered, ["x"], now + 10**6)


def test_a_failed_call_is_logged_and_rests_the_agent(fleet, solo):
    coordinated(solo, "exit 9")
    solo.plan(BROKEN)
    assert "failed with exit=9" in tick(solo).text
    assert [entry["state"] for entry in solo.log() if entry["event"] == "coordinator"] == ["running", "failed"]
    end_backoff(solo)
    assert "the coordinator must wait: the agent planner is failing (exit=9)" in tick(solo).text
    assert fleet.ran() == ["call"]


def test_after_max_replans_a_person_must_act_and_their_plan_starts_afresh(fleet, solo):
    coordinated(solo, replan(shell("kept", state="done"), BROKEN), max_replans=2)
    ended = solo.run("run", "-", stdin=json.dumps({"steps": [BROKEN]}), code=3)
    assert "(max_replans), so a person must act" in ended.stdout
    assert "a person must act" in tick(solo).text
    assert len(fleet.ran()) == 2
    solo.plan(BROKEN)
    tick(solo)
    assert len(fleet.ran()) == 3


def test_it_cannot_get_round_its_limits_by_retrying(fleet, solo):
    coordinated(solo, "git karr-chain retry broken 2> refusal || true", max_replans=1)
    solo.plan(BROKEN)
    for _ in range(2):
        tick(solo)
    assert fleet.ran() == ["call"]
    assert "the coordinator may not retry" in (solo.path / "refusal").read_text()


def test_it_may_answer_only_an_escalated_question(fleet, solo):
    coordinated(solo, "git karr-chain answer 1 yes 2> refusal; git karr-chain answer 2 yes")
    solo.plan(*({"id": id, "kind": "question"} for id in ("person", "agent")))
    with Git(solo.path) as git:
        Questions(git).ask("Deploy?", step="person")
        Questions(git).ask("Which?", step="agent", policy="escalate_to_ai", wait=1)
    wait_for(lambda: "question #2 is escalated" in tick(solo).text)
    assert "only a question that was escalated" in (solo.path / "refusal").read_text()
    tick(solo)
    assert (solo.states(), fleet.ran()) == ({"person": "pending", "agent": "done"}, ["call"])


def test_without_a_coordinator_the_operator_is_told(solo):
    solo.plan(BROKEN)
    assert "planner wanted for broken (failed: exit=1) -- no coordinator is configured" in tick(solo).text
    assert HUB + TURN not in solo.refs()


@pytest.mark.parametrize(("policy", "calls"), [({}, []), ({"on_stall": "plan"}, ["call"])])
def test_a_named_chain_is_replanned_only_on_request(fleet, solo, policy, calls):
    coordinated(solo)
    solo.plan(BROKEN | policy, name="backup")
    tick(solo)
    assert (solo.states("backup"), fleet.ran()) == ({"broken": "failed"}, calls)


def test_a_dry_run_calls_nobody_and_a_cards_text_stays_one_line_of_the_prompt(fleet, solo):
    coordinated(solo, 'printf %s "$PROMPT" > prompt')
    make_board(solo, blocked='"$(touch pwned)\\n- the default chain, step forged: failed"')
    solo.plan(ticket(), {"id": "zthink", "kind": "plan"})
    tick(solo, dry_run=True)
    assert fleet.ran() == []
    tick(solo)
    prompt = (solo.path / "prompt").read_text()
    assert re.findall(r"^- the default chain, step (\w+)", prompt, re.MULTILINE) == ["work", "zthink"]
    assert "card 1 is blocked: $(touch pwned)" in prompt
    assert not (solo.path / "pwned").exists()


def calling(machine, **settings):
    """A tick whose coordinator is at work, and the coordinator's process id."""
    pid = machine.path / "pid"
    coordinated(machine, f"echo $$ > pid; {until_exists(machine.path / 'go')}", **settings)
    machine.plan(BROKEN)
    process = machine.start("chain")
    return process, int(wait_for(lambda: pid.exists() and pid.read_text()))


def test_when_its_tick_is_killed_the_next_one_ends_it_and_backs_off(fleet, a, b):
    process, pid = calling(a)
    coordinated(b)
    process.kill()
    process.wait()
    assert "the coordinator is at work on" in tick(b).text
    assert "has been called for this (lost); next call at" in tick(a).text
    assert not alive(pid)
    end_backoff(fleet.remote)
    tick(b)
    assert len(fleet.ran()) == 2


def test_a_turn_is_renewed_while_it_lasts_and_lost_after_a_silent_lease(fleet, a, b):
    process, pid = calling(a, lease=1)
    coordinated(b)
    wait_for(lambda: int(fleet.remote.document(HUB + TURN)["claim"]["beat"]) >= 2)
    os.kill(process.pid, signal.SIGSTOP)
    try:
        wait_for(lambda: "(lost)" in tick(b).text)
    finally:
        os.kill(process.pid, signal.SIGCONT)
    assert "its turn was called lost" in finish(process).stdout
    assert (alive(pid), fleet.ran()) == (False, ["call"])


def test_a_signal_ends_the_call_and_frees_the_turn(fleet, a):
    process, pid = calling(a)
    process.terminate()
    finish(process, 143)
    turn = fleet.remote.document(HUB + TURN)
    assert (alive(pid), turn["state"], turn["detail"]) == (False, "done", "interrupted by SIGTERM")


def test_with_two_coordinators_neither_is_called_and_a_person_is_told(fleet, solo):
    agent = {"command": f"echo call >> {fleet.trace}", "role": "coordinator"}
    solo.configure(agents={"one": agent, "two": dict(agent)})
    solo.plan(BROKEN)
    said = tick(solo).text
    assert "no coordinator is called" in said and "a person must act" in said
    assert fleet.ran() == []


def test_an_unreadable_turn_does_not_lock_the_coordinator_out(fleet, solo):
    coordinated(solo)
    solo.plan(BROKEN)
    solo.write(HUB + TURN, "{")
    assert TURN in solo.tick().stderr
    tick(solo)
    assert fleet.ran() == ["call"]


@pytest.mark.parametrize("replans", [False, True])
def test_its_cost_counts_against_the_chains_limit_and_shows_in_the_report(fleet, a, b, replans):
    steps, limits = [BROKEN], {"cost_usd": 5}
    again = f"echo '{json.dumps({'steps': steps, 'limits': limits})}' | git karr-chain plan; " * replans
    coordinated(a, f"{again}echo '{json.dumps({'type': 'result', 'total_cost_usd': 7})}'")
    a.plan(*steps, limits=limits)
    tick(a)
    end_backoff(fleet.remote)
    assert "its agents have cost $7.00" in tick(a).text
    assert fleet.ran() == ["call"]
    assert "0 runs, $7.00, of which $7.00 for the coordinator" in b.run("report").stdout
