"""A bad chain is refused whole, with each problem's step and line."""

import json

import pytest

from karr_foundation.documents.reader import parse
from karr_foundation.errors import InvalidDocument
from karr_foundation.model.planning import plan


def checked(text):
    return plan.check(parse(text.encode(), "f"))


def problems(text):
    with pytest.raises(InvalidDocument) as caught:
        checked(text)
    return list(caught.value.problems)


def test_every_problem_is_listed_in_the_order_of_its_line():
    text = """\
steps:
  - id: build
    kind: shell
    depends_on: [fetch]
  - id: test
    kind: shell
    command: make
    needs:
      - build
      - biuld
    timeout: soon
  - kind: plan
limit: {concurrent: 2}
"""
    assert problems(text) == [
        "f:2: step build: 'command' is missing",
        "f:4: step build: unknown key 'depends_on'; did you mean 'needs'?",
        "f:10: step test: it needs 'biuld', which is not in this chain; did you mean 'build'?",
        "f:11: step test: 'timeout' must be a whole number of seconds, or a length such as 90s, 5m, 1h30m or 2d, "
        "not 'soon'",
        "f:12: step number 3: 'id' is missing",
        "f:13: unknown key 'limit'; did you mean 'limits'?",
    ]


def test_json_has_lines_too():
    text = json.dumps([{"id": "a", "kind": "plan", "need": "b"}], indent=2)
    assert problems(text) == ["f:5: step a: unknown key 'need'; did you mean 'needs'?"]


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        ("needs: a", "needs itself"),
        ("needs: b, c", "an id starts with"),
        ("agent:", "each machine chooses its own agents"),
        ("on_fail: plan", "unknown key 'on_fail'"),
        ("runs-on: web", "did you mean 'runs_on'"),
        ("state: running", "one of: pending, done"),
        ("attempts: 1", "a plan cannot set it"),
        ("timeout: -1", "at least 0"),
        ("timeout: 1.5", "whole number"),
        ("when: never", "must be one of: always, failed"),
        ("rerun_if_lost: maybe", "true or false"),
        ("precheck: a == b && c == d", "second operator"),
        ("env: {A-B: x}", "not a variable name"),
        ("env: {KARR_STEP: x}", "set by the tick"),
        ("env: [A=1]", "must be a mapping"),
        ("repo: [ -f x ]", "put it in quotes"),
        ('repo: "a\\0"', "NUL"),
        ("expect: yes", "only on a question step"),
    ],
)
def test_a_bad_field_is_named(field, cause):
    [problem] = problems(f"- id: a\n  kind: shell\n  command: x\n  {field}\n")
    assert problem.startswith("f:4: step a: ") and cause in problem


def test_keys_on_the_wrong_kind_of_step_are_refused():
    runnable = ["timeout: 1", "retries: 1", "retry_delay: 1", "rerun_if_lost: true", "env: {}", "runs_on: x"]
    shell_only = ["command: x", "lock: shared"]
    foreign = {
        "ticket": [*shell_only, "expect: x"],
        "question": [*shell_only, *runnable, "share_output: true"],
        "plan": [*shell_only, *runnable, "share_output: true", "expect: x"],
    }
    for kind, fields in foreign.items():
        for field in fields:
            [problem] = problems(f"- {{id: a, kind: {kind}, repo: r, ticket: 1, {field}}}")
            assert f"'{field.partition(':')[0]}' belongs only on" in problem


@pytest.mark.parametrize(
    ("ids", "cause"),
    [
        (["Build", "build"], "differs from 'Build' only in case"),
        ([1, "1"], "used twice"),
        *(([bad], "an id starts with") for bad in ("a.lock", "a..b", "a/b", "-a", "", "é", "a\n")),
        (["a" * 201], "longer than 200"),
    ],
)
def test_ids_that_are_no_safe_ref_names_are_refused(ids, cause):
    [problem] = problems(json.dumps([{"id": step_id, "kind": "plan"} for step_id in ids]))
    assert cause in problem


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing", "is empty"),
        ("make all", "a chain is a mapping"),
        ("[]", "at least one step"),
        ("steps: []", "at least one step"),
        ("steps:", "'steps' is missing"),
        ("steps: {a: {kind: plan}}", "must be a list"),
        ("- make", "must be a mapping"),
        ("{name: a/b, steps: [{id: a, kind: plan}]}", "an id starts with"),
    ],
)
def test_a_document_that_is_no_chain_is_refused(text, cause):
    [problem] = problems(text)
    assert cause in problem


def test_a_cycle_among_10000_steps_is_shown_by_itself():
    steps = [{"id": f"s{n}", "kind": "plan", "needs": f"s{n + 1}"} for n in range(10_000)]
    steps[-1]["needs"] = "s9997"
    [problem] = problems(json.dumps(steps))
    assert problem.endswith(": s9997 -> s9998 -> s9999 -> s9997")
    steps[-1]["needs"] = "s0"
    [problem] = problems(json.dumps(steps))
    assert "s0 -> s1 -> s2" in problem and len(problem) < 400


def test_steps_and_problems_are_limited():
    assert problems(json.dumps([{}] * 20_001)) == ["f: 20,001 steps, but the limit is 20,000"]
    one_step = [{"id": "a", "kind": "plan", "needs": [f".{n}" for n in range(5000)]}]
    for steps in ([{}] * 20_000, one_step):
        found = problems(json.dumps(steps))
        assert len(found) == 1001 and found[-1] == "f: checking stopped after 1,000 problems"


def test_values_take_the_type_of_their_field():
    text = "- {id: 7, kind: shell, command: x, timeout: '60', retry_delay: '1.5', share_output: yes, note: , x-a: 1}"
    assert checked(text).steps[0].fields == {
        **{"id": "7", "kind": "shell", "command": "x", "timeout": 60, "retry_delay": 1.5, "share_output": True},
        **{"x-a": 1, "needs": [], "state": "pending", "repo": ".", "lock": "shared"},
    }


def test_what_is_only_doubtful_is_a_warning():
    [fact, limit] = checked(
        "limits: {concurrent: 0}\nsteps:\n- {id: a, kind: plan, precheck: ticket_stat == x}"
    ).warnings
    assert fact.startswith("f:3: step a: ") and "did you mean 'ticket_status'" in fact
    assert limit.startswith("f:1: limits.concurrent is ignored")


def test_a_command_that_a_comma_has_cut_short_is_explained():
    with pytest.raises(InvalidDocument, match="unknown key 'b'; between { and }, quote text that holds a comma"):
        checked("- {id: x, kind: shell, command: echo a, b}")
