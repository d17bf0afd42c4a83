"""A step that calls a job queues one start, holds nothing while it waits, and ends as that chain does."""

import json

import pytest

from tests.support.alerts import health, inbox, problems
from tests.support.clocks import let_time_pass
from tests.support.command_line import call, call_json, run_in_shell, status_by_step
from tests.support.fleet import HUB, alive, finish, shell, wait_for
from tests.support.jobs import HOUR, NOON, Clock, add_job
from tests.support.library import tick
from tests.support.queues import add_noting_job, calling, queue, waiting
from tests.support.servers import sign_with_new_key
from tests.support.shared_output import Meter
from tests.support.wire import Wire
from tests.support.workers import start_worker


def chain_id(repository, name="deploy"):
    return repository.document(f"{HUB}chains/{name}/meta")["id"]


def state(machine, name):
    return call_json(machine, "status", "--name", name)["state"]


def outputs(line):
    return f'echo "{line}" >> "$KARR_OUTPUT"'


@pytest.fixture
def broken(fleet):
    """A file that makes the job `deploy` fail while it exists."""
    (path := fleet.root / "broken").touch()
    return path


def test_calls_three_deep_finish_on_one_worker_that_runs_one_step_at_a_time(fleet, a, b):
    add_noting_job(b, "leaf")
    for name, called in (("lower", "leaf"), ("upper", "lower"), ("top", "upper")):
        sub = calling(called, needs="before", params={"N": {"expand": "$KARR_IN_BEFORE_PATH"}})
        after = shell("after", f"echo {name}-$KARR_RAN_SUB >> {fleet.trace}", needs="sub")
        add_job(b, shell("before", outputs(f"path=$N/{name}")), sub, after, name=name, params={"N": ""})
    call(b, "job", "start", "top")
    start_worker(a, concurrent=1)
    assert finish(b.start("wait", "--name", "top")).returncode == 0
    assert fleet.ran() == ["/top/upper/lower", "lower-yes", "upper-yes", "top-yes"]
    assert b.steps("top")["sub"]["result"]["outputs"] == {"chain": chain_id(fleet.remote, "upper")}


@pytest.mark.parametrize("command", ["run", "chain"])
def test_a_tick_for_one_chain_runs_what_that_calls_and_nothing_else(fleet, solo, command):
    add_noting_job(
        solo, then=f"[ $KARR_ATTEMPT = {2 if command == 'run' else 1} ]", step={"retries": 1, "retry_delay": 0.2}
    )
    solo.plan(fleet.traced("unrelated"))
    document = json.dumps({"name": "top", "steps": [calling(), fleet.traced("after", needs="sub")]})
    if command == "run":
        shown = solo.run("run", "-", stdin=document).stdout
        assert "\n[deploy] step work" in shown and "\nstep after" in shown
    else:
        solo.run("plan", "-", stdin=document)
        solo.tick("--name", "top")
    assert fleet.ran() == ["deploy"] * (2 if command == "run" else 1) + ["after"]


def test_the_start_goes_in_the_push_that_marks_the_step_and_the_wait_costs_none(fleet, a, monkeypatch):
    add_noting_job(a)
    call(a, "pause", "--name", "deploy")
    a.plan(calling(), name="top")
    meter = Meter(a)
    tick(a)
    assert meter.pushes("jobs/deploy") == meter.pushes("step/sub") and len(meter.pushes("step/sub")) == 1
    before, step = len(meter.pushes()), fleet.remote.steps("top")["sub"]
    assert step["state"] == "running" and step["claim"].keys() == {"token"}
    for _ in range(2):
        let_time_pass(monkeypatch, days=1)
        tick(a)
    assert len(meter.pushes()) == before and a.states("top") == {"sub": "running"}
    assert "still running: sub" in a.run("plan", "-", "--name", "top", stdin="[{id: x, command: x}]", code=1).stderr


def test_a_mark_whose_reply_is_lost_queues_one_start(fleet, a):
    add_noting_job(a)
    a.plan(calling(), name="top")
    Wire(a).lose_reply()
    tick(a), tick(a)
    assert fleet.ran() == ["deploy"] and fleet.remote.states("top") == {"sub": "done"}


def test_a_fan_out_of_calls_runs_each_in_turn_and_sums_them_up(fleet, solo):
    add_noting_job(solo, then='[ "$N" != b ]')
    each = calling(for_each=["a", "b", "c"], max_failures=1, params={"N": {"expand": "$KARR_ITEM"}})
    solo.plan(each, shell("after", f"echo failed=$KARR_IN_SUB_FAILED >> {fleet.trace}", needs="sub"), name="top")
    tick(solo)
    steps = solo.steps("top")
    assert fleet.ran() == ["a", "b", "c", "failed=1"]
    assert [steps[f"sub-{item}"]["state"] for item in "abc"] == ["done", "failed", "done"]
    called = [row["chain"] for row in reversed(call_json(solo, "history", "--name", "deploy"))]
    assert [steps[f"sub-{item}"]["result"]["outputs"]["chain"] for item in "abc"] == called


def test_more_calls_than_the_queue_holds_wait_for_room(fleet, solo):
    add_noting_job(solo)
    call(solo, "pause", "--name", "deploy")
    solo.plan(calling(for_each=list(range(102)), params={"N": {"expand": "$KARR_ITEM"}}), name="top")
    tick(solo)
    assert len(waiting(solo)) == 100 and "is full" in status_by_step(solo, "--name", "top")["sub-101"]["reason"]
    call(solo, "resume", "--name", "deploy")
    tick(solo), tick(solo)
    assert fleet.ran() == [str(number) for number in range(102)] and state(solo, "top") == "done"


def test_status_leads_from_the_caller_to_the_called_chain_and_back(fleet, solo, broken):
    add_noting_job(solo, then=f"[ ! -e {broken} ]", step={"runs_on": "web"})
    top = solo.plan(calling(), name="top")
    tick(solo)
    called, step = chain_id(solo), status_by_step(solo, "--name", "top")["sub"]
    assert step["called"] == called and step["fix"] == "git karr-chain status --name deploy"
    assert (
        step["reason"] == f"waiting for chain deploy ({called}), where step work waits for a machine with the label web"
    )
    assert call_json(solo, "status", "--name", "deploy")["caller"] == {"name": "top", "chain": top, "step": "sub"}
    assert f"status --chain {top} --name top" in call(solo, "status", "--name", "deploy").stdout
    assert "whose steps have the output" in call(solo, "output", "sub", "--name", "top", code=1).stderr
    solo.configure(labels=["web"])
    tick(solo)
    shown = call(solo, "status", "--name", "top").stdout
    assert "has failed: step work (failed): exit=1" in shown and f"status --chain {called} --name deploy" in shown
    assert f"called by step sub of chain top ({top}), as start 1" in call(solo, "history").stdout


def test_the_caller_ends_only_after_the_called_chains_clean_up(fleet, a, b, held):
    add_job(a, shell("work", "false"), held.step("tidy", needs="work", when="always"), name="deploy")
    a.plan(calling(), fleet.traced("handler", needs="sub", when="failed"), name="top")
    process = held.start(a)
    tick(b)
    assert fleet.remote.states("top") == {"sub": "running", "handler": "pending"}
    held.release()
    finish(process)
    assert fleet.ran() == ["tidy", "handler"] and a.states("top") == {"sub": "failed", "handler": "done"}


@pytest.mark.parametrize(("value", "ending"), [("works", "done"), ("fails", "failed")])
def test_the_outcome_waits_for_a_caller_that_no_tick_sees_until_the_history_has_dropped_it(fleet, solo, value, ending):
    add_noting_job(solo, then='[ "$N" != fails ]', keep=1)
    call(solo, "pause", "--name", "deploy")
    solo.plan(calling(params={"N": value}), name="top")
    tick(solo)
    call(solo, "resume", "--name", "deploy")
    for _ in range(3):
        queue(solo, "fails" if value == "works" else "works")
    tick(solo, name="deploy")
    call(solo, "clear", "--name", "deploy", "--forget")
    assert solo.states("top") == {"sub": "running"}
    tick(solo)
    assert solo.states("top") == {"sub": ending} and len(fleet.ran()) == 4


@pytest.mark.parametrize(
    ("step", "why"),
    [
        (calling("deplo"), "there is no job 'deplo'; did you mean 'deploy'?"),
        (calling(params={"N": "x"}), "job deploy: parameter N: 'x' is not one of: 1"),
        (calling(params={"N": "1", "M": "x"}), "it has no parameter 'M'"),
        (calling(), "parameter N needs a value"),
        (calling("own"), "job own: each machine runs it by itself"),
        (calling("damaged"), "unreadable job"),
    ],
)
def test_a_call_that_could_never_begin_fails_with_the_cause(solo, step, why):
    add_noting_job(solo, params={"N": {"choices": ["1"]}})
    add_noting_job(solo, "own", each_machine="web")
    solo.write(HUB + "jobs/damaged", "{")
    solo.plan(step, name="top")
    tick(solo)
    found = solo.steps("top")["sub"]
    assert found["state"] == "failed" and why in found["result"]["detail"] and waiting(solo) == []


@pytest.mark.parametrize(
    ("has_begun", "command", "why"),
    [
        (False, "job unqueue deploy", "start 1 of the job deploy was dropped: unqueued by"),
        (False, "job remove deploy", "start 1 of the job deploy is gone: the job was removed"),
        (True, "clear --name deploy", "it was replaced or cleared before it had finished"),
        (True, "clear --name deploy --forget", "it was replaced or cleared before it had finished"),
    ],
)
def test_a_start_that_comes_to_nothing_fails_its_caller(solo, has_begun, command, why):
    add_noting_job(solo, step={"runs_on": "elsewhere"})
    call(solo, "resume" if has_begun else "pause", "--name", "deploy")
    solo.plan(calling(), name="top")
    tick(solo)
    call(solo, *command.split())
    assert "about to end" in status_by_step(solo, "--name", "top")["sub"]["reason"]
    tick(solo)
    assert solo.states("top") == {"sub": "failed"} and why in solo.steps("top")["sub"]["result"]["detail"]


def test_the_chain_of_a_job_that_is_removed_still_ends_its_caller(fleet, solo):
    add_noting_job(solo, step={"runs_on": "web"})
    solo.plan(calling(), name="top")
    tick(solo)
    call(solo, "job", "remove", "deploy")
    solo.configure(labels=["web"])
    tick(solo, name="deploy")
    call(solo, "clear", "--name", "deploy")
    tick(solo)
    assert fleet.ran() == ["deploy"] and solo.states("top") == {"sub": "done"}


def test_two_jobs_that_call_each_other_fail_although_they_are_started_apart(fleet, solo):
    add_job(solo, calling("pong"), name="ping")
    (path := fleet.root / "pong.json").write_text(json.dumps({"name": "pong", "steps": [calling("ping")]}))
    assert "step sub would fail: these jobs call each other" in call(solo, "job", "add", path).stderr
    for name in ("ping", "pong"):
        call(solo, "job", "start", name)
    tick(solo)
    assert solo.steps("ping")["sub"]["result"]["detail"].endswith("ping -> pong -> ping")
    assert state(solo, "ping") == state(solo, "pong") == "failed"


def test_a_chain_of_an_older_document_is_part_of_a_cycle_too(solo):
    add_job(solo, shell("first", runs_on="web"), calling("ping", needs="first"), name="pong")
    add_job(solo, shell("plain"), name="ping")
    call(solo, "job", "start", "pong")
    add_job(solo, shell("plain"), name="pong")
    add_job(solo, calling("pong"), name="ping")
    call(solo, "job", "start", "ping")
    tick(solo)
    assert solo.steps("ping")["sub"]["result"]["detail"].endswith("ping -> pong -> ping")


def test_a_cancel_takes_a_waiting_start_out_at_once(fleet, a):
    box = inbox(a)
    add_noting_job(a)
    call(a, "pause", "--name", "deploy")
    a.plan(calling(), name="top")
    tick(a)
    queue(a, "other")
    assert call_json(a, "cancel", "sub", "--name", "top")["state"] == "failed"
    assert waiting(fleet.remote) == ["other"] and fleet.remote.states("top") == {"sub": "failed"}
    call(a, "resume", "--name", "deploy")
    tick(a)
    assert fleet.ran() == ["other"] and box.kinds() == ["step_failed"]


def test_a_cancel_reaches_the_innermost_command_and_the_clean_ups_run_from_the_inside_out(fleet, a, b, held):
    def tidy(name, need):
        return fleet.traced(f"tidy-{name}", needs=need, when="always")

    add_job(a, held.step("work"), fleet.traced("never", needs="work"), tidy("inner", "work"), name="inner")
    add_job(a, calling("inner"), tidy("middle", "sub"), name="middle")
    a.plan(calling("middle"), tidy("top", "sub"), name="top")
    process = held.start(a)
    assert "stays running until that chain has stopped" in call(b, "cancel", "sub", "--name", "top").stdout
    assert fleet.remote.steps("inner")["work"]["cancel"]
    finish(process)
    assert not alive(held.pid()) and fleet.ran() == ["work", "tidy-inner", "tidy-middle", "tidy-top"]
    assert a.steps("top")["sub"]["result"]["detail"].startswith("cancelled by")


def test_a_cancel_during_the_last_clean_up_fails_the_call_and_a_retry_repeats_nothing(fleet, a, b, held):
    add_job(a, fleet.traced("work"), held.step("tidy", needs="work", when="always"), name="deploy")
    a.plan(calling(), fleet.traced("after", needs="sub"), name="top")
    process = held.start(a)
    call(b, "cancel", "sub", "--name", "top")
    held.release()
    finish(process)
    assert fleet.ran() == ["work", "tidy"] and a.states("top") == {"sub": "failed", "after": "pending"}
    assert f"although chain deploy ({chain_id(a)}) is done" in a.steps("top")["sub"]["result"]["detail"]
    call(b, "retry", "sub", "--name", "top")
    tick(b)
    assert fleet.ran() == ["work", "tidy", "after"]


def test_a_tick_on_an_old_view_begins_no_start_whose_caller_is_cancelled(fleet, a, b):
    add_noting_job(a)
    call(a, "pause", "--name", "deploy")
    a.plan(calling(), name="top")
    tick(a)
    call(a, "resume", "--name", "deploy")
    wire = Wire(b)
    wire.hang_push()
    process = b.start("chain")
    wait_for(lambda: wire.holding)
    fleet.remote.edit(HUB + "chains/top/step/sub", "state: running", "state: running\ncancel: me")  # And no more yet.
    wire.mend()
    finish(process)
    assert not fleet.ran() and b.states("top") == {"sub": "failed"} and waiting(fleet.remote) == []


def test_cancel_after_reaches_the_called_chain(solo, monkeypatch):
    add_noting_job(solo, step={"runs_on": "elsewhere"})
    solo.plan(calling(), name="top", cancel_after=60)
    tick(solo)
    let_time_pass(monkeypatch, days=1)
    tick(solo)
    assert solo.steps("deploy")["work"]["cancel"] == "cancel_after" and solo.states("top") == {"sub": "failed"}


@pytest.mark.parametrize("caller_is", ["there", "cleared", "replaced"])
def test_the_failure_of_a_called_chain_that_the_next_start_replaces_is_told(fleet, solo, caller_is):
    add_noting_job(solo, then='[ "$N" != deploy ]', step={"runs_on": "web"}, keep=1)
    solo.plan(calling(), name="top")
    tick(solo)
    queue(solo, "next"), queue(solo, "last")
    if caller_is == "cleared":
        call(solo, "clear", "--name", "top", "--force")
    elif caller_is == "replaced":
        solo.plan(shell("sub"), name="top", force=True)
    box = inbox(solo, labels=["web"])
    tick(solo)
    told = "top" if caller_is == "there" else "deploy"
    assert fleet.ran() == ["deploy", "next", "last"] and [entry["name"] for entry in problems(solo)] == [told]
    assert told in [event["name"] for event in box.events("step_failed")]


def test_the_start_of_a_caller_that_is_replaced_does_not_begin(fleet, solo):
    add_noting_job(solo)
    call(solo, "pause", "--name", "deploy")
    solo.plan(calling(params={"N": "old"}), name="top")
    tick(solo)
    solo.plan(calling(params={"N": "new"}), name="top", force=True)
    call(solo, "resume", "--name", "deploy")
    tick(solo)
    assert (
        fleet.ran() == ["new"] and "no longer waits" in call_json(solo, "job", "show", "deploy")["dropped"][0]["reason"]
    )


@pytest.mark.parametrize(
    ("repair", "runs"),
    [
        ([], ["set-up", "work", "set-up", "work"]),
        (["retry work --name deploy"], ["set-up", "work", "work"]),
        (["retry work --name deploy", "tick"], ["set-up", "work", "work"]),
        (["skip work --name deploy"], ["set-up", "work"]),
        (["plan --amend --job deploy"], ["set-up", "work", "work"]),
        (["skip work --name deploy", "job start deploy", "tick"], ["set-up", "work", "set-up", "work"]),
        (["job start deploy", "tick"], ["set-up", "work"] * 3),
        (["skip work --name deploy", "retry build --name top"], ["set-up", "work"] * 2),
    ],
)
def test_retry_rejoins_only_the_very_chain_that_is_mended(fleet, solo, broken, repair, runs):
    add_job(solo, fleet.traced("set-up"), fleet.traced("work", f"[ ! -e {broken} ]", needs="set-up"), name="deploy")
    solo.plan(shell("build"), calling(needs="build"), name="top")
    tick(solo)
    assert all("status" in entry["fix"] for entry in problems(solo) if entry["name"] == "top")
    assert "To start the job anew, or to rejoin" in call(solo, "status", "--name", "top").stdout
    fix = status_by_step(solo, "--name", "top")["sub"]["fix"]
    broken.unlink()
    for command in repair:
        tick(solo) if command == "tick" else call(solo, *command.split())
    run_in_shell(solo, fix)
    tick(solo)
    assert fleet.ran() == runs and state(solo, "top") == "done"


@pytest.mark.parametrize("between", [{}, {"for_each": ["x"]}])
def test_a_call_does_not_rejoin_once_work_behind_a_step_that_was_ruled_out_has_run_again(fleet, solo, broken, between):
    add_noting_job(solo, then=f"[ ! -e {broken} ]")
    tests = shell("tests", needs="build", **{"if": "TESTS == on"}, **between)
    solo.plan(fleet.traced("build"), tests, calling(needs="tests"), name="top", params={"TESTS": "off"})
    tick(solo)
    broken.unlink()
    call(solo, "skip", "work", "--name", "deploy")
    call(solo, "retry", "build", "--downstream", "--name", "top")
    tick(solo)
    assert fleet.ran() == ["build", "deploy"] * 2 and state(solo, "top") == "done"


def test_retry_of_a_call_that_has_succeeded_starts_the_job_again(fleet, solo):
    add_noting_job(solo)
    solo.plan(calling(), name="top")
    tick(solo)
    call(solo, "retry", "sub", "--name", "top")
    tick(solo)
    assert fleet.ran() == ["deploy", "deploy"] and solo.steps("top")["sub"]["result"]["outputs"] == {
        "chain": chain_id(solo)
    }


def test_a_forced_retry_rejoins_the_chain_that_is_still_going(fleet, solo):
    add_noting_job(solo, step={"runs_on": "web"})
    solo.plan(calling(), name="top")
    tick(solo)
    assert "still running" in call(solo, "retry", "sub", "--name", "top", code=1).stderr
    call(solo, "retry", "sub", "--name", "top", "--force")
    assert "rejoined start 1" in tick(solo).text
    solo.configure(labels=["web"])
    tick(solo)
    assert fleet.ran() == ["deploy"] and state(solo, "top") == "done"


def test_a_call_whose_start_cannot_begin_is_stuck_and_one_in_line_is_a_note(solo, monkeypatch):
    clock = Clock(monkeypatch)
    add_job(solo, {"id": "approve", "ask": "Go?"}, name="deploy")
    call(solo, "job", "start", "deploy")
    solo.plan(calling(), name="top")
    tick(solo)
    assert [entry["kind"] for entry in health(solo)] == ["question_waiting"]
    clock.set(NOON + HOUR)
    (note,) = (entry for entry in health(solo) if entry["kind"] == "chain_stuck")
    assert note["severity"] == "note" and "step approve waits for an answer" in note["message"]
    call(solo, "pause", "--name", "deploy")
    clock.set(NOON + 2 * HOUR)
    (found,) = problems(solo)
    assert (found["kind"], found["name"], found["fix"]) == ("chain_stuck", "top", "git karr-chain resume --name deploy")


@pytest.mark.parametrize(
    ("values", "runs", "why"),
    [
        ({"N": "7"}, ["7"], "is done"),
        ({"N": {"expand": "$KARR_IN_LIST_VALUE"}}, [], "does not match"),
        ({"FREE": {"expand": "$KARR_IN_LIST_VALUE"}}, [], "no `choices` or `pattern` bounds it"),
    ],
)
def test_a_signed_job_keeps_its_bounds_even_for_a_signed_caller(fleet, solo, values, runs, why):
    solo.configure(trust={"allowed_signers": str(sign_with_new_key(fleet, solo))})
    add_noting_job(solo, params={"N": {"default": "0", "pattern": "[0-9]"}, "FREE": "plain"}, options=["--sign"])
    add_job(
        solo, shell("list", outputs("value=evil")), calling(needs="list", params=values), name="top", options=["--sign"]
    )
    call(solo, "job", "start", "top")
    assert tick(solo).warnings == ""
    assert fleet.ran() == runs and why in solo.steps("top")["sub"]["result"]["detail"]


def test_a_call_whose_chain_is_paused_in_mid_run_is_stuck_too(solo, monkeypatch):
    clock = Clock(monkeypatch)
    add_job(solo, {"id": "approve", "ask": "Go?"}, name="deploy")
    solo.plan(calling(), name="top")
    tick(solo)
    clock.set(NOON + HOUR)
    call(solo, "pause", "--name", "deploy")
    assert problems(solo) == []
    clock.set(NOON + 2 * HOUR)
    assert [(entry["name"], entry["fix"]) for entry in problems(solo)] == [
        ("top", "git karr-chain resume --name deploy")
    ]


@pytest.mark.parametrize("has_run_before", [False, True])
def test_a_call_counts_as_run_if_any_of_its_starts_has_begun(fleet, solo, has_run_before):
    add_noting_job(solo, then="false")
    solo.plan(calling(), shell("undo", f"echo $KARR_RAN_SUB >> {fleet.trace}", needs="sub", when="failed"), name="top")
    if has_run_before:
        tick(solo)
        call(solo, "retry", "sub", "--name", "top")
    call(solo, "pause", "--name", "deploy")
    tick(solo)
    call(solo, "job", "unqueue", "deploy")
    tick(solo)
    assert fleet.ran() == (["deploy", "yes", "yes"] if has_run_before else ["no"])


def test_a_call_waits_for_the_approval_before_it(fleet, solo):
    add_noting_job(solo)
    solo.plan({"id": "approve", "ask": "Go?"}, calling(needs="approve"), name="top")
    tick(solo)
    assert waiting(solo) == [] and solo.states("deploy") == {}
    call(solo, "answer", "1", "yes")
    tick(solo)
    assert fleet.ran() == ["deploy"]


def test_an_export_plans_the_same_call_and_a_drawing_has_it(solo):
    step = calling(params={"N": {"expand": "$KARR_SCHEDULED"}, "M": "x"})
    add_noting_job(solo, params={"N": "", "M": ""})
    solo.plan(step, name="top")
    tick(solo)
    assert call_json(solo, "export", "--name", "top")["steps"] == [{**step, "kind": "job"}]
    assert '[/"sub' in call(solo, "graph", "--name", "top", "--format", "mermaid").stdout
