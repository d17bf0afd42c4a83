"""Proof that the fault run's checks of queues and calls can fail."""

import pytest

from tests.faults import fault_check, queue_check
from tests.faults.evidence import Evidence, Sent, TickRecord
from tests.faults.plans import SERVED_STEP
from tests.faults.waits import Wait, waits

WORK, BESIDE = SERVED_STEP + "work", SERVED_STEP + "beside"
CALLER = {"caller": {"chain": "top", "step": "call"}}


def start(number, mark=None, **more):
    return {"number": number, "token": f"t{number}", "params": {"MARK": mark or f"m{number}"}, **more}


def waiting(*starts):
    return lambda evidence: evidence.queues.take_job({"name": "job", "queue": {"waiting": starts}})


def dropped(number):
    past = [{"number": number, "token": f"t{number}", "dropped": "for some reason"}]
    return lambda evidence: evidence.queues.take_job({"name": "job", "queue": {"past": past}})


def begun(number, chain=None, after=None, ran=True, **more):
    def header(number, chain=None):
        return {"id": chain or f"c{number}", "name": "job", "start": start(number, **more)} | start(number)

    def push(evidence):
        evidence.queues.take_header(header(after) if after else {}, header(number, chain))
        evidence.marks += [(chain or f"c{number}", f"m{number}")] * ran

    return push


def work(state, id=WORK, chain="c1", **more):
    step = {"id": f"{chain}:{id}", "chain": chain, "state": state, "needs": [], **more}
    return lambda evidence: evidence.add_change(None, step)


def call(state, number=1, chain="c1", **more):
    step = {"id": "call", "chain": "top", "job": "job", "params": {}, "state": state, "needs": [], **more}
    step |= {"call": {"token": f"t{number}"}, "claim": {"token": f"claim{number}"}}
    return lambda evidence: evidence.add_change(None, {"result": {"outputs": {"chain": chain}}} | step)


def together(*parts):
    return lambda evidence: [part(evidence) for part in parts]


def after_pushes(pushes, **facts):
    evidence = Evidence(**facts)
    for push in pushes:
        push(evidence)
        evidence.queues.end_push()
    return evidence


def sent(number, at=0, is_acknowledged=True):
    return Sent(f"m{number}", at, at + 1, number if is_acknowledged else None, code=int(not is_acknowledged))


UNFIT = start(1, params={"MARK": "m1", "EXTRA": "given"})
TOLD = {"event": "start_dropped", "name": "job", "starts": [1]}
SILENT_THEN_DEAD = [work("failed", result={"lost": True, "silent": True}), work("failed", result={"lost": True})]
CALLED = [together(waiting(start(1, **CALLER)), call("running")), together(begun(1), work("pending"))]


@pytest.mark.parametrize(
    ("pushes", "facts", "expected"),
    [
        ([waiting(start(1)), begun(1)], {"sent": [sent(1)]}, ""),
        ([], {"sent": [sent(1, is_acknowledged=False)]}, ""),
        ([], {"sent": [sent(1)]}, "which the remote never took"),
        ([waiting(start(1))], {}, "neither began nor was reported"),
        ([waiting(start(1), start(2, "m1"))], {}, "was queued 2 times"),
        ([begun(1), begun(1, "again", ran=False)], {}, "began 2 times"),
        ([begun(1), begun(1)], {}, ""),  # A restore.
        ([begun(1)], {"marks": [("other", "m1")]}, "ran in 2 chains"),
        ([begun(1, ran=False)], {"sent": [sent(1)]}, "no command got its values"),
        ([begun(1), dropped(1)], {}, "is also reported as dropped"),
        ([begun(1)], {"unqueued": {("job", 1): True}}, "its unqueue was acknowledged"),
        ([begun(1)], {"unqueued": {("job", 1): False}}, ""),
        ([begun(2), begun(1, after=2)], {}, "began out of order"),
        ([begun(2), begun(1)], {"sent": [sent(1), sent(2, at=5)]}, "m1 ran out of order"),
        ([begun(2), begun(1)], {"sent": [sent(1), sent(2, at=0.5)]}, ""),
        ([begun(1), work("running"), begun(2, after=1)], {}, "was still going"),
        ([begun(1), work("failed", result={"silent": True}), begun(2, after=1)], {}, "was still going"),
        ([begun(1), *SILENT_THEN_DEAD, begun(2, after=1)], {}, ""),
        ([begun(1), work("running"), together(begun(2, after=1), work("failed"))], {}, ""),
        ([waiting(start(1)), dropped(1)], {}, "dropped without a cause"),
        ([waiting(start(1)), dropped(1)], {"unqueued": {("job", 1): True}}, ""),
        ([waiting(start(1, key="k"), start(2, key="k")), dropped(1), begun(2)], {}, ""),
        ([waiting(start(1, key="k"), start(2, key="k")), dropped(2), begun(1)], {}, "dropped without a cause"),
        ([waiting(UNFIT), dropped(1)], {}, "no alert told"),
        ([waiting(UNFIT), dropped(1)], {"alerts": [TOLD]}, ""),
        ([*CALLED, together(call("done"), work("done"))], {}, ""),
        ([*CALLED, work("failed"), call("failed"), work("done"), call("failed")], {}, ""),  # Mended afterwards.
        ([*CALLED, work("failed"), call("done")], {}, "ended as done, but the chain of start 1 of job (m1) was failed"),
        ([*CALLED, work("done"), call("failed")], {}, "was done"),
        ([*CALLED, work("done"), call("failed", cancel="me")], {}, ""),
        ([*CALLED, work("done"), call("done", cancel="me")], {}, "although it was cancelled"),
        ([*CALLED, call("failed", cancel="me")], {}, "was going"),
        ([*CALLED, work("failed"), work("running", BESIDE), call("failed")], {}, "was going"),
        ([*CALLED, call("done"), work("done")], {}, "was going"),
        ([*CALLED, work("done"), call("done", chain="c2")], {}, "does not name the chain"),
        ([*CALLED, together(waiting(start(2, **CALLER)), call("running", 2))], {}, "queued 2 starts"),
        ([waiting(start(1, **CALLER))], {}, "has not waited for just the starts"),
        ([CALLED[0], dropped(1), call("failed", cancel="me")], {}, ""),
        ([CALLED[0], call("failed")], {}, "failed without a cause"),
        ([call("failed")], {}, "failed without a cause"),
        ([call("done")], {}, "without a chain"),
        ([call("stale")], {}, "without a chain"),
        ([call("stale", result={"held_by": "tidy"})], {}, ""),
    ],
)
def test_the_checker_tells_a_broken_guarantee_from_a_kept_one(pushes, facts, expected):
    found = " / ".join(queue_check.violations(after_pushes(pushes, **facts)))
    assert expected in found
    assert bool(found) == bool(expected), found


def test_a_run_in_which_no_start_has_waited_or_no_call_has_ended_fails():
    pushes = [*CALLED, work("done"), call("done"), waiting(start(2)), begun(2)]
    assert len([*queue_check.omissions(Evidence())]) == 2
    assert len([*queue_check.omissions(after_pushes(pushes))]) == 1
    assert not [*queue_check.omissions(after_pushes(pushes, sent=[sent(2)]))]


@pytest.mark.parametrize(
    ("trace", "expected"),
    [
        ("start a first 1 0; end a 0; start b {work} 1 0; end b 0; start c last 1 0", None),
        ("start a first 1 0; start b {work} 1 0; end a 0; end b 0", "call started before first was done"),
        ("start a first 1 0; end a 0; start b {work} 1 0; start c last 1 0; end b 0", "last started before call was"),
    ],
)
def test_the_called_commands_run_between_the_steps_around_their_caller(trace, expected):
    plans = {"first": {"needs": []}, "call": {"needs": ["first"], "job": "job"}, "last": {"needs": ["call"]}}
    evidence = after_pushes(CALLED, plans=plans | {WORK: {"needs": []}}, ticks=[TickRecord(pid=7, killed=True)])
    evidence.read_trace(enumerate(trace.format(work=f"c1:{WORK}").split("; ")))
    assert [expected in found for found in fault_check.violations(evidence)] == ([True] if expected else [])


@pytest.mark.parametrize(("state", "is_idle"), [("pending", False), ("running", False), ("done", True)])
def test_a_call_owes_no_renewal_but_must_not_wait_for_an_idle_job(state, is_idle):
    plans = {"call": {"needs": [], "job": "job"}, "work": {"needs": []}}
    documents = {"top": {"id": "top", "steps": "1"}, "called": {"id": "c1", "name": "job", "steps": "1"}}
    documents |= {"call": {"id": "call", "state": "running"}, "work": {"id": "work", "state": state}}
    refs = {"chain/meta": "top", "chain/step/call": "call", "chains/job/meta": "called", "chains/job/step/work": "work"}
    found = [wait for wait in waits([(1, refs), (900, {})], documents, plans.get) if wait.chain == "top"]
    assert found == [Wait("calling", "top", "call", 1, 900)] * is_idle
    assert len([*fault_check.violations(Evidence(waits=found, watched_until=1000))]) == is_idle
