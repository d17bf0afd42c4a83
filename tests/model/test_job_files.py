"""Files with several jobs, the one-step form, and parameters as labels."""

import json

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from karr_foundation import InvalidDocument
from karr_foundation.documents import reader, schema
from karr_foundation.model.planning import fan_out, formats, job_checks, job_files, job_plans
from karr_foundation.model.planning import plan as plans
from karr_foundation.model.planning.fan_out import Found

FILE = """\
timezone: Europe/Berlin
defaults: {share_output: true, env: {A: file, B: file}}
params: {MODE: fast}
x-deploy: &deploy
  steps: [{id: go, for_each: {machines: [web, {param: STAGE}]}, max_parallel: 2, command: bin/deploy}]
jobs:
  backup:
    schedule: "30 2 * * *"
    runs_on: db1
    timeout: 3h
    defaults: {env: {B: job}}
    note: Nightly
    command: bin/backup
  deploy-test: {<<: *deploy, timezone: UTC, params: {STAGE: {default: test, choices: [test]}}}
  deploy-prod: {<<: *deploy, params: {STAGE: {choices: [prod]}}}
"""


def jobs_in(text):
    data = text if isinstance(text, bytes) else text.encode()
    return {one.job.name: one for one in job_checks.jobs_in([reader.parse(data, "jobs.yml")], 0)}


def problems_in(text):
    with pytest.raises(InvalidDocument) as refusal:
        jobs_in(text)
    return refusal.value.problems


def test_each_job_gets_the_other_keys_as_defaults_and_some_of_them_merge():
    jobs = jobs_in(FILE)
    zones = {name: one.job.timezone for name, one in jobs.items()}
    assert zones == {"backup": "Europe/Berlin", "deploy-test": "UTC", "deploy-prod": "Europe/Berlin"}
    (step,) = jobs["backup"].plan.steps
    assert (step.id, step.command, step.runs_on, step.timeout) == ("run", "bin/backup", ("db1",), 3 * 3600)
    assert step.share_output and step.env == {"A": "file", "B": "job"}
    assert jobs["backup"].plan.header.note == "Nightly"
    assert jobs["deploy-test"].plan.header.params == {"MODE": "fast", "STAGE": "test"}


def test_only_a_job_with_a_parameter_as_a_label_needs_format_3():
    assert [one.job.fields.get("format") for one in jobs_in(FILE).values()] == [None, 3, 3]


def test_a_label_gets_the_value_that_the_chain_is_started_with():
    asked = []

    def find(group, selector):
        asked.append(selector)
        return Found(["web1"])

    member, group = job_plans.plan_of(jobs_in(FILE)["deploy-prod"].job, {"STAGE": "prod"}, find).steps
    assert asked == [{"machines": ["web", "prod"]}] == [fan_out.source_of(group)["for_each"]]
    assert member.runs_on == ("web", "prod")


@pytest.mark.parametrize(
    "keys",
    [
        "steps: [{id: a, command: x, runs_on: {param: AT}}]",
        "steps: [{id: a, command: x, runs_on: [{param: AT}]}]",
        "defaults: {runs_on: {param: AT}}, command: x",
        "steps: [{id: a, for_each: [i], runs_on: {param: AT}, command: x}]",
        "steps: [{id: a, for_each: [i], steps: [{id: b, command: x, runs_on: {param: AT}}]}]",
    ],
)
def test_a_parameter_stands_for_a_label_wherever_runs_on_does(keys):
    document = job_files.chain_in(reader.parse(f"{{params: {{AT: db1}}, {keys}}}".encode(), "f"), "")
    plan = plans.check(document, {"AT": "db2"})
    assert plan.steps[0].runs_on == ("db2",) and formats.of_plan(plan) == 3
    with pytest.raises(InvalidDocument, match="the parameter AT is empty"):  # Or any machine would take the step.
        plans.check(document, {"AT": " "})


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("timeout: 3h", "timeout: soon", 10, "'timeout' must be a whole number of"),
        ("timeout: 3h", "timout: 3h", 10, "unknown key 'timout'; did you mean 'timeout'?"),
        ("    schedule:", "    shedule:", 8, "unknown key 'shedule'; did you mean 'schedule'?"),
        ("30 2 * * *", "61 2 * * *", 8, "61 2 * * *"),
        ("Europe/Berlin", "Europe/Berlim", 1, "Europe/Berlim"),
        ("{B: job}", "{KARR_HUB: job}", 11, "'KARR_HUB' in 'env' is set by the tick"),
        ("{param: STAGE}", "{param: STAGES}", 5, "no parameter 'STAGES'; did you mean 'STAGE'?"),
        ("{param: STAGE}", "{parm: STAGE}", 5, "'param' is missing"),
        ("    command: bin/backup", "    needs: other\n    command: x", 13, "'needs' belongs only on one of several"),
        ("    note: Nightly", "    steps: [{id: a, command: x}]", 9, "unknown key 'runs_on'; put it on a step"),
        ("    note: Nightly", "    name: other", 12, "is named by its key"),
        ("  backup:", "  back up:", 7, "an id starts with a letter or digit"),
        ("  deploy-prod:", "  Deploy-Test:", 15, "is taken by the job at jobs.yml:14"),
        ("  deploy-prod:", "  deploy-test:", 15, "given twice, first on line 14"),
        ("  deploy-prod: {", "  empty:\n  deploy-prod: {", 15, "must be a mapping, with 'command' or 'steps'"),
        ("  deploy-prod: {", "  idle: {keep: 3}\n  deploy-prod: {", 15, "'steps' is missing"),
        ("timezone: Europe/Berlin", "name: all", 1, "has no 'name'"),
    ],
)
def test_a_fault_is_named_once_at_its_line_in_the_file(old, new, line, cause):
    found = [problem for problem in problems_in(FILE.replace(old, new)) if cause in problem]
    assert len(found) == 1 and found[0].startswith(f"jobs.yml:{line}: "), found


def test_the_faults_of_all_jobs_are_named_together():
    found = problems_in(FILE.replace("3h", "soon").replace("[prod]", "[]"))
    assert [problem.split(":")[1] for problem in found] == ["10", "15"]


def test_too_many_jobs_are_refused_before_any_is_checked():
    (problem,) = problems_in(json.dumps({"jobs": {f"j{n}": {"command": 7, "x": 1} for n in range(1001)}}))
    assert "1,001 jobs, but the limit is 1,000" in problem


@pytest.mark.parametrize(
    "saved",
    [
        FILE.replace("\n", "\r\n").encode("utf-8-sig"),
        FILE.encode("utf-16"),
        ("---\n# Our jobs\n" + FILE.replace("\n", "  \n") + "\n\n...\n").encode(),
        FILE.rstrip().encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_jobs(saved):
    assert [one.job for one in jobs_in(saved).values()] == [one.job for one in jobs_in(FILE).values()]


TEXTS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=20) | st.sampled_from(
    ["~", "null", "010", "1.10", "no", "<<", "@daily", " a\n b \n", "a\r\nb", "# c", "- x", "a\n\n"]
)


@given(text=TEXTS, value=TEXTS | st.sampled_from([1.10, 7, True]))
def test_a_job_is_stored_as_a_document_that_expands_to_the_same_steps(text, value):
    job = {"script": f"x{text}", "env": {"A": value}, "note": text, "repo": None, "params": {"repo": None}}
    (one,) = jobs_in(json.dumps({"jobs": {"007": job}}, ensure_ascii=True)).values()
    again = job_plans.job_of(reader.parse(one.job.document.encode(), "stored"), 0)[1]
    assert (again.steps, again.header, again.parameters) == (one.plan.steps, one.plan.header, one.plan.parameters)


def test_an_ordinary_document_is_stored_as_it_was_written():
    text = "# Why\nname: a\nsteps: [{id: a, command: x}]\n"
    assert jobs_in(text)["a"].job.document == text


def test_plan_takes_the_job_that_a_name_picks():
    document = reader.parse(FILE.encode(), "jobs.yml")
    assert plans.check(job_files.chain_in(document, "backup")).header.name == "backup"
    for name, cause in (("", "holds several jobs; --name picks one of: backup, "), ("bakup", "did you mean 'backup'")):
        with pytest.raises(InvalidDocument, match=f"jobs.yml:6: .*{cause}"):
            job_files.chain_in(document, name)


def test_the_schema_lets_an_editor_check_all_three_forms():
    validator = jsonschema.Draft202012Validator(schema.load("chain"))
    one_step, steps = {"name": "a", "command": "x", "timeout": "1h"}, {"steps": [{"id": "a", "command": "x"}]}
    assert all(map(validator.is_valid, (yaml.safe_load(FILE), one_step, steps, steps["steps"])))
    wrong = [yaml.safe_load(FILE.replace(*pair)) for pair in (("timeout", "timout"), ("3h", "soon"), ("{param", "{p"))]
    assert not any(map(validator.is_valid, (*wrong, {"name": "a"}, steps | {"timeout": 1}, {"jobs": {"a b": {}}})))


def test_the_schema_gives_a_job_every_key_of_a_header_and_of_a_step():
    header, step, job = (set(schema.load(f"chain#/$defs/{name}")["properties"]) for name in ("chain", "group", "job"))
    assert job == (header | step) - {"id", "needs", "done"} == set(schema.load("chain")["properties"]) - {"jobs"}
