"""What `plan` and `job add` make of the keys and variables that need format 3, and what those decide."""

import json

import pytest

from karr_foundation import KarrError
from karr_foundation.documents import reader
from karr_foundation.documents.reader import Document
from karr_foundation.model import outputs
from karr_foundation.model.chain import Header
from karr_foundation.model.planning import formats, job_plans, plan
from karr_foundation.model.planning.fan_out import Found
from karr_foundation.model.record import replace
from karr_foundation.model.running import attempt
from karr_foundation.model.running.attempt import Outcome
from karr_foundation.model.stamps import seconds
from karr_foundation.model.steering import amending, revisions, time_limit
from karr_foundation.model.step import Result
from tests.support.fan_outs import chain_of, changed, ended, patching, planned, taken, worked


def step(id, **keys):
    return {"id": id, "command": "true", **keys}


def refusal(steps):
    with pytest.raises(KarrError) as raised:
        planned(steps)
    return str(raised.value)


def job(**document):
    return job_plans.job_of(reader.parse(json.dumps({"name": "j", **document}, indent=1).encode(), "j.json"), 0)


QUESTION = {"id": "q", "ask": "Go?"}


@pytest.mark.parametrize(
    ("document", "number"),
    [
        ({"steps": [step("a", retries=1, retry_delay=1)]}, 1),
        ({"steps": [step("a", command="echo $KARR_SCHEDULED_BY $MY_KARR_RAN_A")]}, 1),
        ({"steps": [step("a", when="always", needs="b"), step("b", may_fail=True)]}, 2),
        ({"cancel_after": "1h", "steps": [step("a")]}, 3),
        ({"steps": [step("a", grace=2)]}, 3),
        ({"steps": [step("a", retry_max_delay="1m")]}, 3),
        ({"defaults": {"grace": 9}, "steps": [QUESTION]}, 3),
        ({"steps": [{"id": "g", "for_each": ["x"], "grace": 9, "steps": [QUESTION]}]}, 3),
        ({"steps": [step("a"), step("b", when="always", needs="*")]}, 3),
        ({"steps": [{"id": "g", "for_each": ["x"], "steps": [step("a"), step("b", when="always", needs="*")]}]}, 3),
        ({"steps": [step("a", command="echo ${KARR_SCHEDULED}")]}, 3),
        ({"steps": [step("a", env={"AT": {"expand": "$KARR_SCHEDULED"}})]}, 3),
        ({"steps": [step("a", **{"if": "KARR_SCHEDULED == ''"})]}, 3),
        ({"steps": [step("a"), {"id": "b", "needs": "a", "script": "echo $KARR_RAN_A"}]}, 3),
        ({"steps": [step("a"), {**QUESTION, "needs": "a", "if": "KARR_RAN_A == yes"}]}, 3),
        ({"steps": [{"id": "t", "repo": ".", "ticket": 1, "verify": "test $KARR_SCHEDULED"}]}, 3),
    ],
)
def test_a_chain_is_in_the_oldest_format_that_holds_it(document, number):
    assert formats.of_plan(plan.check(Document(document))) == number
    assert job(**document)[0].fields.get("format") == (3 if number == 3 else None)


WHOLE = [
    step("z"),
    step(7, needs="z"),
    {"id": "g", "for_each": ["x", "y"], "command": "true"},
    step("tidy", when="always", needs=["z"]),
    step("page", when="failed", needs=["tidy", "*"]),
    step("after", needs="page"),
    {"id": "late", "for_each": ["x"], "steps": [step("s", needs="after")]},
]


def test_all_needs_are_the_steps_without_when_that_do_not_come_after():
    assert chain_of(planned(WHOLE)).steps["page"].needs == ("7", "g", "z", "tidy")


@pytest.mark.parametrize("failing", ["z", "7", "g-y"])
def test_one_handler_serves_the_whole_chain(failing):
    assert worked(chain_of(planned(WHOLE)), failing).steps["page"].ran_command
    assert worked(chain_of(planned(WHOLE))).steps["page"].is_ruled_out


def test_in_a_group_all_needs_are_those_of_the_item_and_on_a_group_those_around_it():
    inner = [step("a"), step("b", needs="a"), step("undo", when="always", needs="*")]
    groups = [{"id": "g", "for_each": ["x"], "steps": inner}, step("h", for_each=["y"], when="failed", needs="*")]
    steps = chain_of(planned([step("first"), *groups])).steps
    assert (steps["g-x-undo"].needs, steps["h-y"].needs) == (("g-x-a", "g-x-b"), ("first", "g"))


def test_an_export_keeps_all_needs_and_amends_nothing():
    chain = worked(chain_of(planned(WHOLE)))
    exported = amending.exported(chain, keep_done=False)
    assert [entry["needs"] for entry in exported["steps"] if entry["id"] == "page"] == [["*", "tidy"]]
    assert amending.amendment(chain, planned(exported["steps"]).steps).renewed == []
    assert "page" in amending.amendment(chain, planned([*exported["steps"], step("new")]).steps).renewed
    grouped = chain_of(planned([step("a"), step("h", for_each=["y"], when="always", needs="*")]))
    assert amending.exported(grouped, keep_done=False)["steps"][1]["needs"] == ["*"]


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([step("a"), step("b", needs="*")], 'step b: `needs: "*"` belongs only on a step with `when`'),
        ([step("a", needs="b"), step("b", when="always", needs="*")], "finds no step"),
        ([{"id": "g", "for_each": ["x"], "steps": [step("a"), step("b", needs="*")]}], "belongs only on a step with"),
        ([step("a"), *(step(f"h{n}", when="always", needs="*") for n in range(101))], "at most 100 steps"),
        ([*(step(h, when="always", needs="*") for h in "gh"), step("a", needs="g"), step("b", needs="h")], "a cycle"),
        ([step("a"), step("b", when="always", needs="a*")], "an id starts with"),
        ([step("a"), 5, {"id": []}, step("b", when="always", needs=["*", {}]), step("c", when=1, needs="*")], "step b"),
        ([step("a"), step("b", needs="a", **{"if": "KARR_RAN_A == true"})], "it is yes or no"),
        ([step("a"), step("b", **{"if": "KARR_RAN_A == yes"})], "no output or state of a need"),
        ([step("a", grace="2h")], "'grace' must be at most 3,600"),
        ([{**QUESTION, "retry_max_delay": 1}], "belongs only on a shell or ticket step"),
    ],
)
def test_what_plan_refuses(steps, words):
    assert words in refusal(steps)


def test_what_plan_warns_of():
    [warning] = planned([step("a", retries=3, retry_max_delay=5)]).warnings
    assert "add a `retry_delay`" in warning
    [warning] = planned([step("a"), step("b", command="echo $KARR_RAN_A")]).warnings
    assert "$KARR_RAN_A will not be set" in warning
    build = step("a", **{"if": "KARR_SCHEDULED == ''"})
    use = step("b", needs="a", command="ls $KARR_IN_A_FILE")
    assert planned([build, use]).warnings and not planned([build, use | {"if": "KARR_RAN_A == yes"}]).warnings


def test_the_delay_stops_doubling():
    chain, delays = chain_of(planned([step("a", retries=5, retry_delay=10, retry_max_delay=35)])), []
    for _ in range(5):
        chain = changed(chain, ended(taken(chain, "a"), "errored"))
        delays.append(seconds(chain.steps["a"].not_before))
    assert delays == [10, 20, 35, 35, 35]


def test_which_needs_have_run():
    off = {"if": "KARR_SCHEDULED != ''"}
    groups = [step("some", for_each=["x", "y"], **{"if": "KARR_ITEM == y"}), step("none", for_each=["x"], **off)]
    plain = [step(id) for id in ("good", "bad", "lost", "passed", "unstartable", "cancelled")]
    rest = [step("blocked", needs="bad"), step("off", **off), step("before", state="done"), QUESTION]
    chain = chain_of(planned([*groups, *plain, *rest, step("end", when="always", needs="*")]))
    chain = changed(chain, ended(taken(chain, "lost"), "lost"), ended(taken(chain, "q")))
    chain = changed(chain, attempt.settled(taken(chain, "unstartable"), Outcome("failed", "", Result()), "run", 0))
    chain = changed(chain, *revisions.skip(chain, ["passed"], "me", 0).steps)
    chain = worked(changed(chain, *revisions.cancel(chain, ["cancelled"], "me", 0).steps), "bad", leaving=["end"])
    ran = {n[9:].lower(): v for n, v in outputs.inputs(chain.steps["end"], chain.steps).items() if "_RAN_" in n}
    assert len(ran) == 12 and set(ran.values()) == {"yes", "no"}
    assert {id for id in ran if ran[id] == "yes"} == {"some", "good", "bad", "lost", "before"}


@pytest.mark.parametrize(
    ("fields", "value"),
    [
        ({"timezone": "Europe/Berlin"}, "2031-07-01T02:30:00+02:00"),
        ({}, "2031-07-01T00:30:00+00:00"),
        ({"timezone": "../$(evil)"}, "2031-07-01T00:30:00+00:00"),
        ({"scheduled": "2031-07-01T00:30:00Z; evil"}, ""),
        ({"trigger": "manual"}, ""),
    ],
)
def test_the_scheduled_time_is_a_time_or_nothing(fields, value):
    assert Header.of({"trigger": "schedule", "scheduled": "2031-07-01T00:30:00Z", **fields}).scheduled_in_zone == value


def out_of_time(chain):
    revision = time_limit.cancellation(chain, 0)
    return changed(chain, *revision.steps)._replace(header=revision.header)


def test_work_that_succeeds_before_it_is_stopped_releases_nothing_and_nothing_is_excused():
    chain = chain_of(planned([step("a"), step("b", needs="a", may_fail=True), step("c", needs="b")]))
    chain = out_of_time(changed(chain, taken(chain, "a")))
    assert (chain.steps["a"].cancel, chain.steps["b"].state) == ("cancel_after", "pending")
    chain = worked(changed(chain, ended(chain.steps["a"])))
    assert [s.state for s in chain.steps.values()] == ["done", "failed", "pending"] and chain.state() == "failed"
    assert (chain.steps["b"].attempts, chain.steps["b"].detail) == (0, "cancelled by cancel_after")


def test_a_group_is_cancelled_as_a_whole_and_its_begun_item_is_cleaned_up():
    chain = out_of_time(
        worked(chain_of(planned(patching(max_parallel=1, max_failures=9))), leaving=["patch-a-upgrade"])
    )
    assert [s.id for s in time_limit.waiting_cleanups(chain)] == ["patch-a-undrain"]
    chain = worked(chain)
    assert [s.id for s in chain.steps.values() if s.attempts] == ["prepare", "patch-a-drain", "patch-a-undrain"]
    assert chain.steps["patch"].detail.startswith("cancelled by cancel_after") and not chain.is_still_going()


def on_machines(**keys):
    steps = [step("g", for_each={"machines": "web"}, **keys), step("next", needs="g")]
    return chain_of(plan.check(Document({"steps": steps}), find=lambda *_: Found(["w1", "w2", "w3"])))


@pytest.mark.parametrize(("keys", "items"), [({}, 3), ({"max_failures": 0}, 1), ({"max_parallel": 3}, 1)])
def test_without_limits_every_machine_runs_its_item_and_the_group_fails(keys, items):
    chain = worked(on_machines(**keys), "g-w1")
    assert sum(s.attempts for s in chain.steps.values()) == items and chain.steps["g"].state == "failed"


def test_no_machine_begins_once_an_older_release_has_ended_the_group():
    chain = worked(on_machines(), "g-w1", leaving=["g-w2", "g-w3"])
    assert chain.ready() and not changed(chain, replace(chain.steps["g"], state="failed")).is_still_going()


@pytest.mark.parametrize("default", ["", " , "])
def test_a_schedule_needs_items_for_a_fan_out_over_a_parameter(default):
    document = {"params": {"HOSTS": default}, "steps": [step("g", for_each={"param": "HOSTS"})]}
    assert job(**document)[0].name == "j"
    with pytest.raises(KarrError, match=r"j.json:\d+: parameter HOSTS needs a default with an item for the group g"):
        job(schedule="@daily", **document)


@pytest.mark.parametrize(
    ("header", "keys", "warns"),
    [
        ({"schedule": "@daily"}, {}, True),
        ({"schedule": "@daily", "defaults": {"start_within": 60}}, {"when": "always"}, True),
        ({}, {}, False),
        ({"schedule": "@daily"}, {"start_within": 60}, False),
        ({"schedule": "@daily", "defaults": {"start_within": 60}}, {}, False),
        ({"schedule": "@daily", "cancel_after": "1h"}, {}, False),
        ({"schedule": "@daily"}, {"for_each": ["web"]}, False),
    ],
)
def test_a_scheduled_fan_out_over_machines_should_bound_its_waiting(header, keys, warns):
    warnings = job(**header, steps=[step("g", for_each={"machines": "web"}) | keys])[1].warnings
    assert ["`start_within`, or the job a `cancel_after`" in warning for warning in warnings] == [True] * warns
