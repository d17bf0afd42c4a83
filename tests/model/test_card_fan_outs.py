"""A fan-out over cards as a plan and as snapshots, and the limits on its agents."""

import pytest

from karr_foundation.documents.reader import Document
from karr_foundation.errors import InvalidDocument
from karr_foundation.model.planning import plan
from karr_foundation.model.planning.fan_out import Found
from karr_foundation.model.record import replace
from karr_foundation.model.running import spending
from tests.support.fan_outs import chain_of, changed, taken, worked

CARDS = Found(["web#1", "web#2", "api#1", "web#3"], {"web#2": ["web#1"]})


def night(found=CARDS, limits=None, **keys):
    group = {"id": "work", "for_each": {"cards": ["web", "api"]}, **keys}
    return plan.check(Document({"limits": limits or {}, "steps": [group]}), find=lambda group, selector: found)


def test_each_card_is_a_ticket_step_that_needs_its_dependencies():
    steps = night(worktree=True, verify="make test").steps[:-1]
    assert [(step.id, step.repo, step.ticket, step.needs) for step in steps] == [
        ("work-web-1", "web", "1", ()),
        ("work-web-2", "web", "2", ("work-web-1",)),
        ("work-api-1", "api", "1", ()),
        ("work-web-3", "web", "3", ()),
    ]
    assert {(step.kind, step.worktree, step.verify) for step in steps} == {("ticket", True, "make test")}


def test_failed_cards_hold_up_only_those_that_depend_on_them():
    chain = worked(chain_of(night(max_parallel=1)), "work-web-1", "work-api-1")
    states = {step.member.item: step.state for step in chain.steps.values() if step.ticket}
    assert states == {"web#1": "failed", "web#2": "pending", "api#1": "failed", "web#3": "done"}


def test_a_card_that_waits_for_another_takes_no_place_in_the_window():
    window = chain_of(night(max_parallel=2)).progress.windows["work"]
    assert window.names(window.admitted) == ["web#1", "api#1"]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"found": Found([])}, "no card can be picked in web, api"),
        ({"found": Found(["other#1"])}, "no card of those boards"),
        ({"ticket": 4}, "leave those out"),
        *(({"limits": {"cost_usd": bad}}, "limits.cost_usd must be") for bad in ("$5", 0, -1, "nan")),
        ({"limits": {"agent_runs": 1.5}}, "limits.agent_runs must be"),
    ],
)
def test_what_is_refused(given, words):
    with pytest.raises(InvalidDocument, match=words):
        night(**given)


def test_a_run_under_way_counts_against_the_number_of_runs():
    chain = chain_of(night(limits={"agent_runs": 1}))
    step = taken(chain, "work-web-1")
    assert spending.limit_reached(changed(chain, step)) is None  # As while its check runs.
    assert "run 1 time" in spending.limit_reached(changed(chain, replace(step, claim=replace(step.claim, agent="one"))))
