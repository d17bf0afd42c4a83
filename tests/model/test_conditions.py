"""What `if`, `may_fail` and `when: failed` make of a chain, decided on snapshots alone."""

import pytest

from karr_foundation.model.chain import Chain, Header
from karr_foundation.model.progress import Progress
from karr_foundation.model.reporting import replanning
from karr_foundation.model.running import cleanups, conditions
from karr_foundation.model.steering import revisions
from karr_foundation.model.step import Step


def chain_of(**steps):
    typed = {id: Step.of({"id": id, "kind": "shell", **fields}) for id, fields in steps.items()}
    return Chain("", Header(id="c", params={"MODE": "quick"}), typed, {}, Progress.of(typed))


def ending(chain, id):
    assert id in chain.progress.ready
    outcome = conditions.outcome_without_running(chain, chain.steps[id])
    return outcome and ("skipped" if outcome.result.skipped else outcome.ending)


@pytest.mark.parametrize(
    ("condition", "end"),
    [
        ("MODE == quick", None),
        ("MODE != quick", "skipped"),
        ("KARR_IN_A_CHANGED == ''", None),
        ("KARR_IN_A_CHANGED == yes", "skipped"),
        ("KARR_STATE_A == failed", "skipped"),
        ("KARR_IN_A_OTHER != yes", "failed"),
    ],
)
def test_a_false_condition_skips_and_a_name_without_a_value_fails(condition, end):
    chain = chain_of(a={"state": "done", "result": {"outputs": {"changed": ""}}}, b={"needs": ["a"], "if": condition})
    assert ending(chain, "b") == end


@pytest.mark.parametrize(
    ("failure", "excused"),
    [({}, True), ({"cancel": "me"}, False), ({"state": "stale"}, False)]
    + [({"result": {flag: True}}, False) for flag in ("lost", "interrupted")],
)
def test_may_fail_excuses_only_a_failure_of_the_step_itself(failure, excused):
    first = {"state": "failed", "may_fail": True, **failure}
    assert bool(chain_of(a=first, b={"needs": ["a"]}).ready()) == excused
    ended = chain_of(a=first, b={"state": "done"})
    assert ended.state() == ("done" if excused else "failed")
    assert not excused or replanning.requests(ended, [], 0) == []


@pytest.mark.parametrize(
    ("first", "second", "runs"),
    [
        ({"state": "done"}, {"state": "done"}, False),
        ({"state": "done"}, {"state": "failed"}, True),
        ({"state": "done"}, {"state": "stale"}, True),
        ({"state": "done"}, {"state": "failed", "may_fail": True}, True),
        ({"state": "failed"}, {}, True),
    ],
)
def test_a_handler_runs_and_is_owed_only_after_a_failure(first, second, runs):
    chain = chain_of(a=first, b={"needs": ["a"], **second}, page={"needs": ["b"], "when": "failed"})
    assert ending(chain, "page") == (None if runs else "skipped")
    assert bool(cleanups.owed(chain)) == runs


def test_retry_resets_the_handlers_whose_needs_are_undecided_again():
    handler = {"when": "failed", "state": "done"}
    chain = chain_of(
        a={"state": "failed"},
        b={"needs": ["a"]},
        c={"needs": ["a"], "state": "done"},
        of_a={"needs": ["a"], **handler},
        of_b={"needs": ["b"], **handler},
        of_c={"needs": ["c"], **handler},
    )
    assert [step.id for step in revisions.retry(chain, ["a"], downstream=False, force=False).steps] == [
        "a",
        "of_a",
        "of_b",
    ]


@pytest.mark.parametrize("command", ["retry", "skip"])
def test_a_cleanup_that_was_skipped_because_its_work_never_began_is_owed_again_once_it_can(command):
    ruled_out = {"state": "done", "result": {"skipped": True, "run": "r"}}
    chain = chain_of(
        a={"state": "failed"},
        drain={"needs": ["a"]},
        undrain={"needs": ["drain"], "when": "always", "if": "KARR_STATE_DRAIN != pending", **ruled_out},
        by_hand={"needs": ["drain"], "state": "done", "result": {"skipped": True}},
    )
    retried = command == "retry"
    revision = (
        revisions.retry(chain, ["a"], downstream=False, force=False)
        if retried
        else revisions.skip(chain, ["a"], "me", 0)
    )
    assert {step.id: step.state for step in revision.steps} == {
        "a": "pending" if retried else "done",
        "undrain": "pending",
    }
