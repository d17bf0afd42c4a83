"""A step remembers where each attempt ran and what it shared, whatever replaces its claim or result."""

import pytest

from karr_foundation.model import attempt_records as records
from karr_foundation.model.running import attempt
from karr_foundation.model.running.attempt import Outcome
from karr_foundation.model.steering import revisions
from karr_foundation.model.step import Claim, Result, SharedLog, Step

NEW = Step(id="x", kind="ticket", state="pending", retries=999)
LOG = SharedLog(id="a" * 40, size=9999)


def claimed(step, machine="web", **keys):
    return attempt.claimed(step, Claim(token=f"{machine}{step.attempts}", machine=machine, **{"log_at": 5} | keys), 0)


def ended(step, ending="errored", **result):
    return attempt.settled(step, Outcome(ending, "", Result(**result)), "run", 0)


@pytest.mark.parametrize(
    "replaced",
    [
        lambda step: claimed(step, "db"),
        lambda step: ended(claimed(step, "db"), "unstarted"),
        lambda step: claimed(ended(claimed(step, "db"), "unstarted"), "db"),
        revisions.reset,
        lambda step: attempt.settled_unclaimed(step, Outcome("failed", "too late"), "run", 0),
    ],
)
@pytest.mark.parametrize("result", [{"output": "little\n"}, {"output": "its end\n", "log": LOG}])
def test_an_attempt_is_found_after_whatever_follows_it(replaced, result):
    step = replaced(ended(claimed(NEW), exit=1, **result))
    found = records.find(step, 1)
    assert (found.holder, found.shares_all, len(step.past_attempts)) == ("web", True, 1)
    assert (found.log, found.output) == ((LOG, None) if "log" in result else (SharedLog(), "little\n"))


def test_a_running_attempt_does_not_take_the_result_before_it_for_its_own():
    found = records.find(claimed(ended(claimed(NEW), exit=1, output="first", log=LOG), "db"), 2)
    assert (found.holder, found.output, bool(found.log)) == ("db", None, False)


def test_the_end_that_true_shares_is_not_kept_for_earlier_attempts():
    assert records.find(claimed(ended(claimed(NEW, log_at=None), exit=1, output="end")), 1).output is None


def test_a_step_keeps_a_bounded_number_of_records_and_bounded_text():
    step, logs = NEW, 0
    for _ in range(250):
        step = claimed(step)
        fits = records.room_for_output(step) >= 3000
        step, logs = ended(step, exit=1, output="x" * 3000, log=SharedLog() if fits else LOG), logs + (not fits)
        assert sum(len(one.get("output", "")) for one in step.past_attempts) <= 32768
    assert (len(step.past_attempts), step.past_attempts[-1]["attempt"]) == (200, 249) and 200 < logs <= 240


def test_the_agents_run_and_the_last_command_are_told_from_a_check_and_a_delivery():
    step = ended(claimed(NEW, agent="claude"), "continued", exit=0)
    step = ended(claimed(ended(claimed(step), "continued", exit=0)), "done")
    assert (step.attempts, records.last_by_an_agent(step), records.last_with_a_command(step)) == (3, 1, 2)
