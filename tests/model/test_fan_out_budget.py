"""How failures and a person's commands decide which items of a fan-out run."""

import pytest

from karr_foundation import KarrError
from karr_foundation.model.reporting import reasons
from karr_foundation.model.running import attempt, cleanups
from karr_foundation.model.running.attempt import Outcome
from karr_foundation.model.steering import revisions
from tests.support.fan_outs import chain_of, changed, ended, patching, planned, ran, taken, worked


def patch(*failing, leaving=(), max_failures=1):
    """Four items, one at a time, worked as far as they go."""
    return worked(chain_of(planned(patching(max_parallel=1, max_failures=max_failures))), *failing, leaving=leaving)


def retried(chain, *ids):
    return changed(chain, *revisions.retry(chain, ids, downstream=False, force=False).steps)


def skipped(chain, *ids):
    return changed(chain, *revisions.skip(chain, ids, "me", 0).steps)


def test_a_failure_within_the_budget_releases_the_next_steps_but_fails_the_chain():
    chain = patch("patch-b-upgrade")
    assert (ran(chain, "undrain"), chain.steps["report"].state, chain.state()) == ("abcd", "done", "failed")
    assert chain.steps["patch"].detail == "3 of 4 items done; failed: b"


def test_a_failure_beyond_the_budget_stops_the_rest_with_no_clean_up_for_them():
    chain = patch("patch-a-upgrade", "patch-b-drain")
    assert (ran(chain, "drain"), ran(chain, "undrain"), cleanups.owed(chain)) == ("ab", "ab", [])
    assert (chain.steps["patch"].state, chain.steps["report"].attempts, chain.is_still_going()) == ("failed", 0, False)
    reason = reasons.reason(chain, chain.steps["patch-d-undrain"], [], 0, reasons.failure_effects(chain))
    assert (reason.text.partition(":")[0], reason.fix) == ("not begun", ("retry", "patch"))


def test_no_item_is_cleaned_up_when_the_groups_own_need_fails():
    chain = patch("prepare", max_failures=4)
    assert [step.id for step in chain.steps.values() if step.state != "pending"] == ["prepare"]
    assert (cleanups.owed(chain), chain.is_still_going()) == ([], False)
    assert worked(retried(chain, "prepare")).state() == "done"


def test_an_item_that_no_machine_started_counts_as_failed_and_is_not_cleaned_up():
    chain = patch(leaving=["patch-b-drain"])
    late = attempt.settled_unclaimed(chain.steps["patch-b-drain"], Outcome("failed", "late"), "run", 0)
    chain = worked(changed(chain, late))
    assert (ran(chain, "undrain"), chain.steps["patch"].result.outputs) == ("acd", {"done": "3", "failed": "1"})


def test_a_lost_step_holds_its_place_until_its_result_lands():
    chain = patch(leaving=["patch-a-upgrade"])
    chain = worked(changed(chain, lost := ended(taken(chain, "patch-a-upgrade"), "lost")))
    assert ran(chain, "drain") == "a"
    assert worked(changed(chain, ended(lost))).state() == "done"


@pytest.mark.parametrize(("failing", "attempts"), [((), 0), (("patch-b-upgrade",), 1)])
def test_a_handler_after_a_group_runs_for_a_failure_that_was_borne(failing, attempts):
    page = {"id": "page", "needs": "patch", "when": "failed", "for_each": ["me"], "command": "true"}
    chain = worked(chain_of(planned([*patching(max_failures=1), page])), *failing)
    assert (chain.steps["page-me"].attempts, chain.steps["page"].state) == (attempts, "done")


def test_retrying_a_group_repeats_its_failed_items_whole_and_in_turn():
    chain = retried(patch("patch-b-upgrade", "patch-c-upgrade"), "patch")
    assert set(chain.progress.ready) == {"patch-b-drain"}
    chain = worked(chain)
    assert ([chain.steps[f"patch-{item}-drain"].attempts for item in "abcd"], chain.state()) == ([1, 2, 2, 1], "done")


def test_retrying_a_step_is_refused_if_it_would_overfill_the_window():
    chain = patch("patch-a-undrain", leaving=["patch-b-upgrade"])
    with pytest.raises(KarrError, match=r"2 items of patch under way .* max_parallel is 1"):
        retried(chain, "patch-a-undrain")


def test_a_retry_in_a_halted_group_beats_a_claim_from_before_the_halt():
    chain = patch(leaving=["patch-b-drain"], max_failures=0)
    chain = changed(chain, *revisions.cancel(chain, ["patch-d-drain"], "me", 0).steps)
    revision = revisions.retry(chain, ["patch-a-undrain"], downstream=False, force=False)
    assert "patch-b-drain" in [step.id for step in revision.touched]


def test_skipping_a_group_leaves_the_clean_up_that_is_owed():
    chain = worked(skipped(patch(leaving=["patch-b-upgrade"]), "patch"))
    assert (ran(chain, "upgrade"), ran(chain, "undrain"), chain.state()) == ("a", "ab", "done")


def test_a_group_that_is_itself_a_clean_up_can_be_skipped():
    tidy = {"id": "tidy", "needs": "work", "when": "always", "for_each": ["a"], "command": "true"}
    chain = worked(chain_of(planned([{"id": "work", "command": "true"}, tidy])), leaving=["tidy-a"])
    assert skipped(chain, "tidy").steps["tidy-a"].state == "done"


def test_cancelling_a_group_cleans_up_only_what_has_begun():
    chain = patch(leaving=["patch-b-upgrade"])
    chain = worked(changed(chain, *revisions.cancel(chain, ["patch"], "me", 0).steps))
    assert (ran(chain, "upgrade"), ran(chain, "undrain"), chain.steps["patch"].state) == ("a", "ab", "failed")
