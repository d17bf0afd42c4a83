"""What an amendment keeps, renews and refuses, and what an export holds."""

import pytest

from karr_foundation import KarrError
from karr_foundation.documents import reader
from karr_foundation.documents.reader import Document
from karr_foundation.documents.writer import dump
from karr_foundation.model.chain import Chain
from karr_foundation.model.outputs import taken_over
from karr_foundation.model.planning import plan
from karr_foundation.model.progress import Progress
from karr_foundation.model.record import replace
from karr_foundation.model.steering import amending
from karr_foundation.model.step import Step
from tests.support.fleet import shell
from tests.support.library import question

DONE = {"state": "done", "attempts": 1, "result": {"outputs": {"n": "010"}}}
FAILED = {"state": "failed", "attempts": 2}
RUNNING = {"state": "running", "attempts": 1}
FORK = [shell("top"), shell("left", needs="top"), shell("end", needs="left"), shell("right", needs="top")]


def checked(steps, **header):
    return plan.check(Document({**header, "steps": steps}))


def chain_of(planned, **runtime):
    """The chain of a plan, with these runtime fields for each step."""
    steps = {step.id: Step.of({**step.fields, "chain": "c", **runtime.get(step.id, {})}) for step in planned.steps}
    return Chain("", replace(planned.header, id="c"), steps, {}, Progress.of(steps))


def amended(old, new, **runtime):
    return amending.amendment(chain_of(checked(old), **runtime), checked(new).steps)


def edited(steps, id, **fields):
    return [step | fields if step["id"] == id else step for step in steps]


@pytest.mark.parametrize(
    ("new", "renewed", "removed"),
    [
        (FORK[::-1], [], []),
        (edited(FORK, "left", command="other"), ["left", "end"], []),
        (edited(FORK, "end", needs=["left", "right"]), ["end"], []),
        (edited(FORK, "right", timeout=5), ["right"], []),
        ([*FORK, shell("more", needs="top")], ["more"], []),
        (FORK[:3], [], ["right"]),
    ],
)
def test_only_changed_steps_and_those_after_them_start_afresh(new, renewed, removed):
    change = amended(FORK, new, top=DONE, left=DONE, end=DONE, right=DONE)
    assert (change.renewed, change.removed) == (renewed, removed)
    assert {step.id: (step.state, dict(step.result.outputs)) for step in change.steps} == {
        step["id"]: ("pending", {}) if step["id"] in renewed else ("done", {"n": "010"}) for step in new
    }


def test_attempts_count_on_and_an_untouched_failure_stays():
    change = amended(FORK, edited(FORK, "left", command="other"), top=DONE, left=FAILED, right=FAILED)
    found = {step.id: (step.state, step.attempts) for step in change.steps}
    assert (found["left"], found["right"]) == (("pending", 2), ("failed", 2))


def test_the_done_marks_of_an_export_do_not_keep_an_edited_step_from_running():
    chain = chain_of(checked(FORK), top=DONE, left=DONE, end=DONE)
    steps = edited(amending.exported(chain, keep_done=True)["steps"], "left", command="other")
    change = amending.amendment(chain, checked(steps).steps)
    assert [step.id for step in change.steps if step.state == "done"] == ["top"]


@pytest.mark.parametrize(
    "new",
    [edited(FORK, "right", command="other"), edited(FORK, "top", command="other"), FORK[:3]],
    ids=["changed", "after a change", "removed"],
)
def test_a_running_step_is_not_touched(new):
    with pytest.raises(KarrError, match="touch right, which may still be running"):
        amended(FORK, new, top=DONE, right=RUNNING)


def test_a_branch_beside_a_running_step_can_be_amended():
    change = amended(FORK, edited(FORK, "end", command="other"), top=DONE, right=RUNNING)
    assert change.renewed == ["end"] and [step.id for step in change.steps if step.state == "running"] == ["right"]


def test_an_owed_cleanup_can_be_changed_but_not_dropped():
    steps = [shell("work"), shell("tidy", needs="work", when="always")]
    assert amended(steps, steps[:1]).removed == ["tidy"]
    assert amended(steps, edited(steps, "tidy", command="other"), work=FAILED).renewed == ["tidy"]
    for new in (steps[:1], edited(steps, "tidy", command="other", state="done")):
        with pytest.raises(KarrError, match="drop the clean-up tidy"):
            amended(steps, new, work=FAILED)


@pytest.mark.parametrize(
    ("given", "before", "outputs"),
    [
        ({"state": "done"}, DONE, {"n": "010"}),
        ({"state": "done", "outputs": {"m": "own"}}, DONE, {"m": "own"}),
        ({"state": "done"}, DONE | {"state": "failed"}, {}),
        ({}, DONE, {}),
    ],
)
def test_a_step_planned_as_done_has_its_own_outputs_or_those_of_the_done_step_it_replaces(given, before, outputs):
    [step] = checked([shell("a", **given)]).steps
    assert taken_over(step, chain_of(checked([shell("a")]), a=before).steps).result.outputs == outputs


def test_an_export_plans_the_same_chain_again():
    first = checked(
        [
            shell("010", "echo 'a: b' # no\n\techo grüß\n", env={"A": "no", "B": "1.0"}, retries=2, timeout="5m"),
            question("gate", needs="010", ask="Go?"),
            shell("far", needs="gate", runs_on="moon", may_fail=True, share_output=True),
            shell("tidy", needs=["010", "far"], when="always"),
        ],
        name="nightly",
        note="null",
        deadline="1h",
        keep=7,
        limits={"concurrent": 2},
        params={"DAY": "007", "EMPTY": ""},
        defaults={"env": {"C": "~"}},
    )
    chain = chain_of(first, **{"010": DONE, "far": FAILED})

    def again(keep_done):
        return plan.check(reader.parse(dump(amending.exported(chain, keep_done=keep_done), for_people=True), "export"))

    assert again(False).header.fields == first.header.fields
    assert [step.fields for step in again(False).steps] == [step.fields for step in first.steps]
    assert [(step.state, step.result.outputs) for step in again(True).steps] == [
        ("done", {"n": "010"}),
        *[("pending", {})] * 3,
    ]
