"""A short fault run, and proof that its checker can fail."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults import fault_run
from tests.faults.evidence import Evidence, Sent, TickRecord
from tests.faults.fault_check import violations
from tests.faults.mutants import MUTANTS
from tests.faults.recorder import Recorder
from tests.faults.strikes import FAULTS
from tests.faults.uptime import Bounds, Strike, Uptime
from tests.faults.waits import Wait, waits
from tests.faults.wires import FileWire
from tests.support.fleet import HUB, ROOT, shell, wait_for


def test_the_guarantees_hold_through_every_kind_of_fault(fleet):
    kinds = sorted(set(FAULTS))
    figures, found = fault_run.run(fleet, seed=1, steps=30, faults=len(kinds), kinds=kinds, lease=6, slack=60)
    assert not found, "\n".join(found)
    assert figures["steps started"] >= 30
    assert all(figures[f"  {kind}"] for kind in FAULTS)
    assert figures["canary times started"]
    assert figures["runs of the own job"]
    assert figures["starts dropped"]
    assert figures["scripts run from a source"]
    assert figures["  not acknowledged"]


def lines(trace):
    """Each line is seen a second after the one before it."""
    return list(enumerate(trace.split("; ")))


def judged(trace, changes=(), killed=True, **plan):
    plans = {"x": {"needs": [], "command": "", **plan}, "y": {"needs": []}, "q": {"needs": [], "ask": ""}}
    evidence = Evidence(plans, [TickRecord(pid=7, killed=killed, code=0)])
    evidence.read_trace(lines(trace))
    for old, new in changes:
        evidence.add_change({"id": "x", "state": old}, {"id": "x", "state": new})
    return " / ".join(violations(evidence))


@pytest.mark.parametrize(
    ("trace", "facts", "expected"),
    [
        ("start a x 1 0; start b x 2 0", {}, "nothing allowed it"),
        ("start a x 1 0; start b x 1 0", {"rerun_if_lost": True}, "started twice as attempt 1: a in tick 0"),
        ("start a x 1 0; end a 0; start b x 2 0", {"retries": 1}, "nothing allowed it"),
        ("start a x 1 0; end a 1; start b x 2 0; end b 1; start c x 3 0", {"retries": 1}, "nothing allowed it"),
        ("; ".join(f"start t{n} x {n} 0" for n in range(1, 6)), {"rerun_if_lost": True}, "as attempt 5"),
        ("start a x 1 0; start b x 2 0; retry x", {}, "nothing allowed it"),
        ("start a x 1 0; start b x 2 0; beat a", {"rerun_if_lost": True}, "overlapped"),
        ("start a x 1 0", {"needs": ["y"]}, "before y was done"),
        ("start a x 1 0; end a 0", {"killed": False}, "never reached its step"),
        ("start a x 1 0; end a 0; retry x", {"killed": False}, "in no run log"),
        ("start a x 1 0", {"changes": [("running", "done")]}, "did not succeed"),
        ("start a x 1 0", {"changes": [("failed", "pending")]}, "by itself"),
        ("no q; start a x 1 0", {"needs": ["q"]}, "before q was done"),
        ("start b y 1 0", {"needs": ["y"], "when": "always"}, "was owed"),
        ("start b y 1 0; start a x 1 0; beat b", {"needs": ["y"], "when": "always"}, "cleaned up beside"),
        ("start a x 1 0", {"changes": [("running", "failed")]}, "no alert told"),
    ],
)
def test_the_checker_notices(trace, facts, expected):
    assert expected in judged(trace, **facts)


@pytest.mark.parametrize(
    ("token", "verdict", "had_full_disk", "is_reported"),
    [
        ("a", "not judged", True, False),
        ("a", "not judged", False, True),
        ("a", "lost", True, True),
        ("b", "not judged", True, True),
    ],
)
def test_only_a_full_disk_excuses_an_agents_work_that_was_not_judged(token, verdict, had_full_disk, is_reported):
    evidence = Evidence({"x": {"needs": [], "ticket": 1}}, [TickRecord(pid=7, code=0, had_full_disk=had_full_disk)])
    evidence.read_trace(lines("start a x 1 0; end a 0"))
    result = {"kept": {"runs": [{"token": token, "verdict": verdict}]}}
    evidence.add_change({"id": "x", "state": "running"}, {"id": "x", "state": "failed", "result": result})
    assert any("never reached its step" in found for found in violations(evidence)) == is_reported


@pytest.mark.parametrize("mutant", MUTANTS.values(), ids=MUTANTS)
def test_each_guard_that_the_mutants_take_out_is_there(mutant):
    assert (ROOT / "karr_foundation" / mutant.file).read_text().count(mutant.guard) == 1


@pytest.mark.parametrize(("plan", "expected"), [({"pool": {}}, "the pool held"), ({"group": "g"}, "the window of g")])
def test_the_checker_notices_a_third_step_where_two_may_run(plan, expected):
    def found(trace):
        evidence = Evidence({id: {"needs": [], "item": id, **plan} for id in "xyz"}, [TickRecord(pid=7, killed=True)])
        evidence.read_trace(lines(trace))
        return " / ".join(violations(evidence))

    assert expected in found("start a x 1 0; start b y 1 0; start c z 1 0; end a 0; end b 0; end c 0")
    assert found("start a x 1 0; start b y 1 0; end a 0; start c z 1 0; end b 0; end c 0") == ""


def heard(at, event, **keys):
    return {"heard": at, "event": event, "chain": "c", "name": None, "step": None, "teller": "machine0", **keys}


def found_in(*strikes, **facts):
    """Judge a run of 1,000 seconds with a lease of 4 and a slack of 20."""
    evidence = Evidence(**{"watched_until": 1000, **facts})
    evidence.uptime.strikes += [Strike(kind, (f"machine{number}",), *span) for kind, number, *span in strikes]
    return " / ".join(violations(evidence))


@pytest.mark.parametrize(
    ("starts", "strikes", "expected"),
    [
        ([(101, 100)], [], ""),
        ([(101, 100), (110, 100)], [], "started twice on machine2, for 100"),
        ([(101, 100), (110, "request1"), (130, "request1")], [], "started twice on machine2, for request1"),
        ([(121, 100)], [], "did not run, though machine2 lived"),
        ([], [("outage", 2, 0, 500), ("rewind", 2, 90, 110)], "did not run, though machine2 lived"),
        ([], [("kill", 2, 99, 130)], ""),
        ([], [("kill", 2, 60, 70), ("kill", 3, 99, 130)], "did not run, though machine2 lived"),
        ([(99.9, "request1")], [], ""),
    ],
)
def test_a_time_of_the_own_job_starts_once_on_a_living_worker_whatever_the_hub_does(starts, strikes, expected):
    own_starts = [(101, "machine3", 100), *((at, "machine2", cause) for at, cause in starts)]
    found = found_in(*strikes, own_times=range(100, 101), own_starts=own_starts)
    assert expected in found
    assert bool(found) == bool(expected)


@pytest.mark.parametrize(
    ("began", "strikes", "is_violation"),
    [
        (119, [], False),
        (121, [], True),
        (None, [], True),
        (None, [("kill", 2, 110, 111)], False),
        (None, [("outage", 2, 60, 75)], False),  # The worker may still be in its pause.
        (None, [("outage", 2, 60, 65)], True),
        (None, [("sleep", 2, 121, 200)], True),
        (None, [("sleep", 3, 0, 200), ("sleep", 0, 0, 200)], True),
    ],
)
def test_a_canary_must_run_in_time_while_its_own_machine_is_up(began, strikes, is_violation):
    evidence = Evidence({"job-canary2": {"needs": []}}, [TickRecord(pid=7, killed=True)])
    evidence.read_trace([(began, "start a c:job-canary2 1 0")] if began else [])
    facts = {"plans": evidence.plans, "attempts": evidence.attempts, "ticks": evidence.ticks}
    found = found_in(*strikes, times={"canary2": range(100, 101)}, scheduled={("canary2", 100): {"c"}}, **facts)
    assert ("canary2 did not run" in found) == bool(found) == is_violation


@pytest.mark.parametrize(
    ("alerts", "untold"),
    [
        ([], [0, 10, 30]),
        ([(5, "backup", 0), (35, "backup", 30)], []),
        ([(5, "backup", 0)], [30]),  # A time that starts ends the row.
        ([(45, "backup", 0), (35, "backup", 30)], [0]),
        ([(5, "other", 0), (35, "backup", 30)], [0, 10]),
    ],
)
def test_a_row_of_times_that_do_not_start_must_be_told_in_time(alerts, untold):
    alerts = [heard(at, "job_missed", name=name, since=f"1970-01-01T00:00:{time:02}Z") for at, name, time in alerts]
    found = found_in(times={"backup": range(0, 40, 10)}, scheduled={("backup", 20): {"c"}}, alerts=alerts)
    assert [int(words.split(" s of ")[1].split(",")[0]) for words in found.split(" / ") if words] == untold


@pytest.mark.parametrize(
    ("kind", "step", "event", "bound"),
    [
        ("ready", "x", "chain_stuck", 38),
        ("running", "x", "chain_stuck", 42),
        ("failed", "x", "step_failed", 28),
        ("damaged", None, "step_failed", 28),
    ],
)
def test_a_wait_must_end_or_be_told_within_its_bound(kind, step, event, bound):
    def is_violation(*strikes, until=900, told=None, chain="c"):
        alerts = [heard(told, event, step=step, chain=chain)] if told else []
        return bool(found_in(*strikes, waits=[Wait(kind, "c", step, 100, until)], alerts=alerts))

    end = 100 + bound
    assert (is_violation(until=end - 1), is_violation(until=end + 1)) == (False, True)
    assert (is_violation(told=end - 1), is_violation(told=end + 1)) == (False, True)
    assert is_violation(told=end - 1, chain="other")
    deaf = ("deaf", 0, 110, 120)  # It adds its ten seconds, and a lease.
    assert (is_violation(deaf, told=end + 13), is_violation(deaf, told=end + 15)) == (False, True)
    assert is_violation(("sleep", 1, 0, 900), told=end + 1)


@pytest.mark.parametrize(("git_takes", "bound"), [(0.01, 10), (0.05, 10), (0.1, 20), (0.2, 40)])
def test_bounds_stretch_as_far_as_plain_git_commands_are_too_slow(git_takes, bound):
    uptime = Uptime(Bounds(lease=4, slack=30))
    for second in range(100):
        uptime.gauge(second - git_takes, second)
    assert uptime.deadline(40, 10) == uptime.own_deadline(40, 10) == pytest.approx(40 + bound, abs=1)


@pytest.mark.parametrize(("began", "is_violation"), [(149, False), (151, True), (99, True)])
def test_on_an_overloaded_computer_a_canary_may_miss_a_time_but_must_run_again(began, is_violation):
    plans, times = {"job-canary2": {"needs": []}}, {"canary2": range(100, 101)}
    evidence = Evidence(plans, [TickRecord(pid=7, killed=True)], times=times, watched_until=1000)
    evidence.read_trace([(began, "start a c:job-canary2 1 0")])
    evidence.uptime.overloads.append((105, 115))
    assert any("canary2 did not run" in found for found in violations(evidence)) == is_violation


def test_a_machine_must_itself_tell_of_its_full_disk():
    def found(*alerts):
        return found_in(("full_disk", 2, 100, 200), alerts=[heard(*alert, **keys) for *alert, keys in alerts])

    own = {"host": "machine2", "teller": "machine2"}
    assert found((120, "machine_trouble", own)) == found((90, "machine_trouble", own)) == ""
    assert "its full disk" in found((150, "machine_trouble", own))
    assert "its full disk" in found((120, "machine_trouble", {"host": "machine2"}))
    assert "its full disk" in found((80, "machine_trouble", own), (90, "machine_recovered", own))


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        ({"x": "pending", "y": "pending"}, [("ready", "x")]),
        ({"x": "running", "y": "pending"}, [("running", "x")]),
        ({"x": "done", "y": "pending"}, [("ready", "y")]),
        ({"x": "failed", "y": "pending"}, [("failed", "x")]),
        ({"x": "failed", "tidy": "pending"}, [("failed", "x"), ("ready", "tidy")]),
        ({"x": "done", "y": "done"}, []),
        ({"x": "done"}, [("damaged", None)]),
    ],
)
def test_waits_are_read_from_the_refs(states, expected):
    plans = {"x": {"needs": []}, "y": {"needs": ["x"]}, "tidy": {"needs": ["x"], "when": "always"}}
    documents = {"header": {"id": "c", "steps": "2"}} | {id: {"id": id, "state": states[id]} for id in states}
    refs = {"chain/meta": "header"} | {f"chain/step/{id}": id for id in states}
    samples = [(1, refs), (5, {}), (9, dict.fromkeys(refs)), (20, {})]
    assert sorted(waits(samples, documents, plans.get)) == [Wait(kind, "c", id, 1, 9) for kind, id in expected]


@pytest.mark.parametrize(
    ("holder", "claims", "runs_on", "bound"),
    [
        ("machine3", 8, "machine3", 138),
        ("machine3", 7, "machine3", 38),
        ("machine3", 8, None, 38),
        ("machine0", 8, "machine3", 38),
    ],
)
def test_a_ready_step_need_not_be_told_while_its_only_machine_has_no_free_slot(holder, claims, runs_on, bound):
    others = [f"other{number}" for number in range(claims)]
    plans = {"x": {"needs": [], "runs_on": runs_on}} | {id: {"needs": []} for id in others}
    documents = {"c": {"id": "c", "steps": 1}, "d": {"id": "d", "steps": claims}, "x": {"id": "x", "state": "pending"}}
    documents |= {id: {"id": id, "state": "running", "claim": {"machine": holder}} for id in others}
    busy = {"d/meta": "d"} | {f"d/step/{id}": id for id in others}
    samples = [(100, {"c/meta": "c", "c/step/x": "x"} | busy), (200, dict.fromkeys(busy)), (900, {})]
    own = [wait for wait in waits(samples, documents, plans.get) if wait.chain == "c"]
    for told, is_violation in ((99 + bound, False), (101 + bound, True)):
        assert bool(found_in(waits=own, alerts=[heard(told, "chain_stuck", step="x", chain="c")])) == is_violation


def test_a_failure_of_the_recorder_ends_the_run_as_such(fleet):
    gauged = []

    def gauge(*times):
        gauged.append(times)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError), Recorder(fleet.remote, gauge):
        wait_for(lambda: gauged)


def test_a_real_rewind_alarm_is_recognised_and_is_false_without_a_rewind(fleet, a):
    a.plan(shell("work"))
    backup = fleet.remote.refs()
    a.tick()
    fleet.remote.restore(backup)
    evidence = Evidence(ticks=[TickRecord(pid=7, lines=[(100, a.tick(code=1).stderr)])])
    evidence.read_alarms([])
    assert found_in(("rewind", 0, 90, 95), alarms=evidence.alarms) == ""
    for strikes in ([], [("rewind", 0, 60, 70)], [("rewind", 0, 101, 110)], [("outage", 0, 90, math.inf)]):
        assert "without a rewind" in found_in(*strikes, alarms=evidence.alarms)


def test_only_a_machine_that_sleeps_may_overlap_the_repeat_of_its_lost_step():
    def found(kind):
        evidence = Evidence({"x": {"needs": [], "rerun_if_lost": True}}, [TickRecord(7, "machine1", killed=True)])
        evidence.read_trace(lines("start a x 1 0; start b x 2 0; beat a"))
        evidence.add_change(None, {"id": "x", "state": "pending", "claim": {"token": "a"}, "result": {"lost": "true"}})
        evidence.uptime.strikes.append(Strike(kind, ("machine1",), 0.5, 1.5))
        return " / ".join(violations(evidence))

    assert (found("sleep"), "overlapped" in found("freeze")) == ("", True)


@pytest.mark.parametrize(("may_repeat", "is_logged"), [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize("is_gone", [False, True])
def test_a_late_result_of_a_job_step_that_a_next_chain_has_replaced_need_only_be_logged(may_repeat, is_logged, is_gone):
    plans = {"job-x": {"needs": [], "rerun_if_lost": may_repeat}}
    evidence = Evidence(plans, [TickRecord(7, "machine1")], logged={(7, "job-x")} if is_logged else set())
    evidence.superseded = {"c"} if is_gone else set()
    evidence.read_trace(lines("start a c:job-x 1 0; end a 0"))
    evidence.add_change(
        None, {"id": "c:job-x", "chain": "c", "state": "failed", "claim": {"token": "a"}, "result": {"lost": "true"}}
    )
    found = " / ".join(violations(evidence))
    assert ("never reached its step" in found) == (not (may_repeat and is_gone))
    assert ("is in no run log" in found) == (not is_logged)


@pytest.mark.parametrize("is_mended", [False, True])
def test_a_lost_reply_cuts_no_wire_that_was_mended_while_its_push_was_under_way(fleet, a, is_mended):
    wire, gate = FileWire(a), fleet.root / "gate"
    fleet.remote.hook("post-receive", f": >{gate}; while [ -e {gate} ]; do sleep 0.05; done")
    a.write(HUB + "r", "x")
    wire.lose_reply(then_cut=True)
    with ThreadPoolExecutor(1) as pool:
        pushing = pool.submit(a.git, "push", "origin", HUB + "r")
        wait_for(gate.exists)
        if is_mended:
            wire.mend()
        gate.unlink()
        assert pushing.exception()
    assert (wire.folder / "cut").exists() != is_mended


def test_a_torn_fetch_shows_a_part_of_an_atomic_push(fleet, a):
    wire, names = FileWire(a), [f"{HUB}r{number}" for number in range(40)]
    for name in ("refs/old", "refs/new"):
        fleet.remote.write(name, name)

    def move_all(to):
        fleet.remote.git("update-ref", "--stdin", stdin="".join(f"update {name} {to}\n" for name in names))

    def is_torn():
        move_all("refs/old")
        with ThreadPoolExecutor(1) as pool:
            fetching = pool.submit(a.git, "fetch", "origin", f"+{HUB}*:{HUB}*")
            wait_for(lambda: fetching.done() or list(wire.folder.glob("view.*/HEAD")))
            move_all("refs/new")
            fetching.result()
        return len(set(a.refs().values())) == 2

    wire.tear()
    wait_for(is_torn)


def found_with(trace, *ids, **facts):
    evidence = Evidence({id: {"needs": []} for id in ids}, [TickRecord(pid=7, killed=True)], **facts)
    evidence.read_trace(lines(trace))
    return " / ".join(violations(evidence))


def test_the_checker_notices_a_step_after_its_clean_up_and_a_forged_one():
    ids = "late1-next", "late1-tidy"
    assert found_with("start a late1-next 1 0; start b late1-tidy 1 0", *ids) == ""
    assert "after its clean-up" in found_with("start b late1-tidy 1 0; start a late1-next 1 0", *ids)
    assert "as it was forged" in found_with("start a x 1 0; forged a; end a 0", "x")


@pytest.mark.parametrize(("runs", "is_violation"), [({"t": "1"}, False), ({"t": "0"}, True), ({}, True)])
def test_a_step_must_run_the_script_of_its_chains_commit(runs, is_violation):
    facts = {"sources": {"c": "new"}, "script_versions": {"old": "0", "new": "1"}, "script_runs": runs}
    assert bool(found_with("start t c:job-a 1 0; end t 0", "job-a", **facts)) == is_violation


def test_an_accepted_card_must_be_on_main():
    plans = {"s1": {"needs": [], "ticket": 4}}
    assert found_in(plans=plans) == found_in(plans=plans, accepted={4}, landed={"s1"}) == ""
    assert "not on main" in found_in(plans=plans, accepted={4}, delivered={"s1"})


@pytest.mark.parametrize(
    ("number", "entries", "is_violation"),
    [(1, 1, False), (1, 0, True), (1, 2, True), (None, 0, False), (None, 2, True)],
)
def test_the_audit_must_have_an_acknowledged_start_once(number, entries, is_violation):
    audit = ["queued as start 1; MARK=sent1"] * entries + ["queued as start 2; MARK=sent12"]
    found = found_in(sent=[Sent("sent1", 0, 1, number, code=0)], audit=audit)
    assert ("the audit has" in found) == is_violation


@pytest.mark.parametrize("is_in_a_copy", [False, True])
def test_only_a_copy_of_a_clone_may_log_its_result_for_it(is_in_a_copy):
    ticks = [TickRecord(pid=7, code=0), TickRecord(pid=8, is_in_a_copy=is_in_a_copy, code=0)]
    evidence = Evidence({"x": {"needs": []}}, ticks, logged={(8, "x")})
    evidence.read_trace(lines("start a x 1 0; end a 0"))
    assert any("in no run log" in found for found in violations(evidence)) != is_in_a_copy
