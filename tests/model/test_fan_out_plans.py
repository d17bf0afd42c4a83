"""What a step with `for_each` expands to, what is refused, and what an export or an amendment makes of it."""

import time

import pytest

from karr_foundation import KarrError
from karr_foundation.documents import reader
from karr_foundation.documents.writer import dump
from karr_foundation.errors import InvalidDocument
from karr_foundation.model.planning import formats, plan
from karr_foundation.model.planning.fan_out import Found
from karr_foundation.model.steering import amending
from tests.support.fan_outs import chain_of, changed, patching, planned, taken, worked


def checked(text, **given):
    def find(group, selector):
        return Found(["web1", "Web2", "web3.example"] if selector["machines"] == ["web"] else [])

    return plan.check(reader.parse(text.encode(), "doc"), given, find=find)


def by_id(text, **given):
    return {step.id: step for step in checked(text, **given).steps}


def test_short_ids_become_those_of_the_same_item_and_first_steps_take_the_groups_needs():
    result = planned(patching("ab"))
    needs = {step.id: step.needs for step in result.steps}
    assert needs["patch-b-drain"] == ("prepare",)
    assert needs["patch-b-undrain"] == ("patch-b-drain", "patch-b-upgrade")
    assert set(needs["patch"]) == needs.keys() - {"patch", "report"}
    assert (len(needs), needs["report"], formats.of_plan(result)) == (9, ("patch",), 2)


def test_items_stay_text():
    steps = by_id("- {id: g, for_each: [010, 1.10, no, ../a b, $(x), 日本], command: echo $KARR_ITEM}")
    members = [step for step in steps.values() if step.member.group]
    assert [step.member.item for step in members] == ["010", "1.10", "no", "../a b", "$(x)", "日本"]
    assert [step.id for step in members[:5]] == ["g-010", "g-1-10", "g-no", "g-a-b", "g-x"]
    assert members[5].id.isascii()
    assert {step.command for step in members} == {"echo $KARR_ITEM"}


def test_a_parameter_is_split_at_commas():
    text = "params: {HOSTS: x}\nsteps: [{id: g, for_each: {param: HOSTS}, command: c}]"
    assert by_id(text, HOSTS=" b, a ,,")["g"].group.items == ("b", "a")


def test_each_machine_gets_its_own_step_but_for_the_exceptions_in_any_case():
    steps = by_id("- {id: g, for_each: {machines: web, except: [WEB2]}, runs_on: eu, command: c}")
    assert {id: (step.machine, step.runs_on) for id, step in steps.items() if id != "g"} == {
        "g-web1": ("web1", ("web", "eu")),
        "g-web3-example": ("web3.example", ("web", "eu")),
    }


DEFAULTS = """
defaults: {timeout: 1m, retries: 2, env: {A: chain, B: chain}}
params: {HOSTS: "a,b"}
steps:
  - id: g
    for_each: {param: HOSTS}
    timeout: 2m
    start_within: 10m
    env: {B: group, C: group}
    steps:
      - {id: one, command: c, env: {C: own}}
      - {id: two, needs: one, when: always, timeout: 3m, script: c}
      - {id: go, needs: two, ask: "Go on?"}
  - {id: m, needs: g, for_each: {machines: web}, max_parallel: 2, command: c}
"""


def test_a_steps_keys_win_over_the_groups_and_those_over_the_chains():
    one, two = map(by_id(DEFAULTS).get, ("g-a-one", "g-a-two"))
    assert (one.timeout, one.retries, one.start_within) == (120, 2, 600)
    assert one.env == {"A": "chain", "B": "group", "C": "own"}
    assert (two.timeout, two.start_within) == (180, None)


@pytest.mark.parametrize(
    ("keys", "line", "words"),
    [
        ("for_each: [a.b, a/b]\ncommand: c", 5, "would share the step id g-a-b"),
        ("for_each: [a, A]\ncommand: c", 5, "would share the step id"),
        ("for_each: [taken]\ncommand: c", 5, "and the step g-taken would share"),
        ("for_each: []\ncommand: c", 5, "empty"),
        ("for_each: {param: NONE}\ncommand: c", 5, "the parameter NONE is empty"),
        ("for_each: {param: NOEN}\ncommand: c", 5, "no parameter"),
        ("for_each: {machines: db}\ncommand: c", 5, "no machine has the label db"),
        ("for_each: {machines: web, except: [web1, web2, web3.example]}\ncommand: c", 5, "leaves no item"),
        ("for_each: [a]\nsteps:\n- {id: s, for_each: [b], command: c}", 7, "for_each"),
        ("for_each: [a]\nsteps: []", 6, "steps"),
        ("for_each: [a]\nmax_parallel: 0\ncommand: c", 6, "max_parallel"),
        ("for_each: [a]\ncommand: c\nsteps: [{id: s, command: c}]", 6, "both 'steps' and 'command'"),
        ("for_each: [a]\nsteps:\n- {id: s, needs: t, command: c}", 7, "it needs 't'"),
        ("for_each: [a]\nsteps: [{id: s, needs: g, command: c}]", 4, "a cycle"),
        ("for_each: [a]\nneeds: g-taken\nsteps: [{id: g-taken, command: c}]", 6, "one of its own steps"),
        (
            "for_each: [a]\nneeds: g-taken\nwhen: failed\nsteps: [{id: s, command: c}, {id: t, needs: s, command: c}]",
            7,
            "cannot need each other",
        ),
    ],
)
def test_a_bad_group_is_refused_with_its_line(keys, line, words):
    text = "params: {NONE: ' , '}\nsteps:\n- {id: g-taken, command: c}\n- id: g\n  " + keys.replace("\n", "\n  ")
    with pytest.raises(InvalidDocument) as refused:
        checked(text)
    (problem,) = refused.value.problems
    assert words in problem
    assert f"doc:{line}:" in problem


def test_an_expansion_past_the_step_limit_is_refused_before_it_is_made():
    steps = [{"id": f"s{number}", "command": "c"} for number in range(100)]
    began = time.process_time()
    with pytest.raises(InvalidDocument, match="500,001 steps, but the limit is 20,000"):
        planned([{"id": "g", "for_each": list(map(str, range(5000))), "steps": steps}])
    assert time.process_time() - began < 3


@pytest.mark.parametrize("keep_done", [False, True])
def test_an_export_plans_the_same_steps_and_amends_nothing(keep_done):
    chain = worked(chain_of(checked(DEFAULTS)), "g-b-one")
    again = checked(dump(amending.exported(chain, keep_done=keep_done)).decode())
    assert {step.id: step.plan for step in again.steps} == {step.id: step.plan for step in chain.steps.values()}
    done = {"g-a-one", "g-a-two", "g-a-go", "g-b-two"} if keep_done else set()
    assert {step.id for step in again.steps if step.state == "done"} == done
    assert amending.amendment(chain, again.steps)[1:] == ([], [], [])


def test_taking_an_item_out_does_not_repeat_the_work_of_those_after_it():
    chain = worked(chain_of(planned(patching("abc", max_failures=1))), "patch-a-upgrade")
    amendment = amending.amendment(chain, planned(patching("bc", max_failures=1)).steps)
    assert amendment.renewed == ["patch", "report"]
    kept = {step.id: (step.state, step.member.position) for step in amendment.steps if step.id in amendment.touched}
    assert (len(kept), kept["patch-b-drain"], kept["patch-c-undrain"]) == (6, ("done", 1), ("done", 2))


def test_an_item_is_not_moved_while_one_of_its_steps_runs():
    chain = worked(chain_of(planned(patching("ab"))), leaving=["patch-b-upgrade"])
    with pytest.raises(KarrError, match="would touch patch-b-upgrade"):
        amending.amendment(changed(chain, taken(chain, "patch-b-upgrade")), planned(patching("b")).steps)
