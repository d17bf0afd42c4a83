"""What `plan` makes of a step that calls a job, and the values that such a step passes."""

import pytest

from karr_foundation.documents import reader
from karr_foundation.errors import InvalidDocument, KarrError
from karr_foundation.model.chain import Chain
from karr_foundation.model.planning import formats, job_calls, job_plans, plan
from karr_foundation.model.progress import Progress
from karr_foundation.model.record import replace
from karr_foundation.model.running import awaiting, calls
from karr_foundation.model.step import Result


def checked(text):
    return plan.check(reader.parse(text.encode(), "f.yml"))


def chain_of(text, **outputs):
    planned = checked(text)
    done = {id: {"state": "done", "attempts": 1, "result": Result(outputs=values)} for id, values in outputs.items()}
    steps = {step.id: replace(step, **done.get(step.id, {})) for step in planned.steps}
    return Chain("top", planned.header, steps, {}, Progress.of(steps))


def test_the_key_implies_the_kind_and_takes_no_default_of_a_command():
    planned = checked("{defaults: {timeout: 5, runs_on: web, env: {A: b}, may_fail: true}, steps: [{id: s, job: 7}]}")
    assert planned.steps[0].plan == {"id": "s", "kind": "job", "job": "7", "needs": [], "may_fail": True}
    assert formats.of_plan(planned) == 3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("kind: job", "'job' is missing"),
        ("job: 'a b'", "an id starts with"),
        ("job: d, command: x", "belongs only on a"),
        ("command: x, params: {A: b}", "belongs only on a step that calls a job"),
        ("job: d, timeout: 5", "belongs only on a shell or ticket step"),
        ("job: d, retries: 1", "belongs only on a shell or ticket step"),
        ("job: d, params: {A: {secret: key}}", "secret"),
        ("job: d, params: {A: [1]}", "'params.A' must be text"),
        ("job: d, params: {'a b': c}", "is not a variable name"),
        ("job: d, params: {A: {expand: $HOME}}", "$HOME is no parameter, and no output or state of a need"),
        ("job: d, params: {A: {expand: $STAG}}", "did you mean 'STAGE'"),
        ("job: d, params: {A: {expand: $KARR_IN_OTHER_X}}", "no output or state of a need"),
        ("job: d, params: {A: {expand: $KARR_ITEM}}", "$KARR_ITEM is no parameter"),
        ("job: d, params: {A: {expand: '$(date)'}}", "runs no shell"),
        ("job: d, call: {number: 1, token: x}", "written by ticks"),
        ("for_each: [a], job: d, steps: [{id: x, job: e}]", "both 'steps' and 'job'"),
    ],
)
def test_what_is_refused(keys, message):
    with pytest.raises(InvalidDocument) as refusal:
        checked(f"params: {{STAGE: test}}\nsteps:\n- {{id: other, command: x}}\n- {{id: s, {keys}}}")
    assert message in str(refusal.value) and str(refusal.value).startswith("f.yml:4")


def test_a_job_with_each_machine_calls_none():
    with pytest.raises(InvalidDocument, match="only shell steps, and this is a job step"):
        checked("{each_machine: web, steps: [{id: s, job: d}]}")


def test_values_come_from_parameters_items_and_needs_and_stay_text():
    chain = chain_of(
        """
        params: {STAGE: test}
        steps:
        - {id: list, command: x}
        - id: each
          needs: list
          for_each: [oslo]
          job: d
          params: {A: $STAGE, B: 1.10, C: yes, D: {expand: "~/$STAGE ${KARR_ITEM} $KARR_IN_LIST_HOSTS $$"}}
        """,
        list={"hosts": "$STAGE $(x)"},
    )
    values = calls.values_for(chain, chain.steps["each-oslo"])
    assert values == {"A": "$STAGE", "B": "1.10", "C": "yes", "D": "~/test oslo $STAGE $(x) $"}


def test_an_output_that_is_not_there_is_named():
    text = "[{id: list, command: x}, {id: s, needs: list, job: d, params: {A: {expand: $KARR_IN_LIST_HOSTS}}}]"
    chain = chain_of(text, list={})
    with pytest.raises(KarrError, match=r"params\.A cannot be expanded: \$KARR_IN_LIST_HOSTS is not set"):
        calls.values_for(chain, chain.steps["s"])


@pytest.mark.parametrize(
    ("graph", "path"),
    [
        ({"b": "a"}, "a -> b -> a"),
        ({"b": "cd", "d": "e", "e": "ba"}, "a -> b -> d -> e -> a"),
        ({"b": "cd", "c": "e", "d": "e"}, None),
        ({"b": "c", "c": "b"}, None),  # The steps of those two fail by themselves.
    ],
)
def test_a_cycle_is_one_that_leads_back_to_the_caller(graph, path):
    try:
        found = calls.refuse_cycle("a", "b", lambda name: graph.get(name, ""))
    except KarrError as error:
        found = str(error).partition(": ")[2]
    assert found == path


def test_a_document_calls_the_jobs_in_its_groups_and_anchors_too():
    text = """
        name: top
        params: {LIST: null}
        x-call: &call {job: anchored}
        steps:
        - {id: a, <<: *call}
        - {id: b, for_each: {param: LIST}, steps: [{id: c, job: inner, if: LIST == x}]}
    """
    assert job_calls.called_by(job_plans.job_of(reader.parse(text.encode(), "f.yml"), 0)[0]) == {"anchored", "inner"}


@pytest.mark.parametrize(
    ("done", "label", "awaited"),
    [("a", "web", set()), ("ab", "web", {"c"}), ("ab", "db", set()), ("ab", "other", set())],
)
def test_a_worker_that_could_begin_the_next_start_awaits_the_last_steps_elsewhere(done, label, awaited):
    line = "[{id: a, runs_on: web}, {id: b, needs: a, runs_on: db}, {id: c, needs: b, runs_on: db}]"
    chain = chain_of(line.replace("}", ", command: x}"), **{id: {} for id in done})
    assert awaiting.awaited_by_next_start(chain, lambda step: label in step.runs_on, ()) == awaited
