"""Finds what is valid in a plan but unlikely to do what its author meant. Each warning says what to write instead."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ...documents.checking import Problem, shown, suggestion
from ...documents.reader import Document, Location
from .. import outputs, precheck
from ..question import may_time_out
from ..step import Step
from . import shell_text

_VARIABLE = re.compile(r"\$\{?([A-Za-z_][A-Za-z0-9_]*)")
_WITH_DEFAULT = re.compile(r"\b(KARR_\w+):?-")


def in_step(
    step: Step, parameters: Mapping[str, str], steps: Collection[Step], branched: Collection[Step]
) -> Iterator[Problem]:
    """Yield the warnings for one step, except for its `env`. Locations are relative to the step.

    `branched` are those of the `steps` that have a worktree.
    """
    yield from _in_precheck(step)
    yield from _in_shell_text(step)
    yield from _in_question(step, parameters, steps)
    yield from _after_a_worktree(step, branched)
    if (test := precheck.parse(step.condition)) and _differ_in_case(value := parameters.get(test.fact, ""), test.value):
        yield Problem(("if",), f"{test.fact} is {shown(value)}, which differs from {shown(test.value)} only in case")
    if step.retries and step.retry_max_delay and not step.retry_delay:
        yield Problem(("retry_max_delay",), "there is no pause for `retry_max_delay` to limit; add a `retry_delay`")
    if re.search(r"\$[{A-Za-z_]", step.repo):
        yield Problem(("repo",), "`repo` expands no variable or parameter, only a leading ~; use `cd` in the command")
    if step.approvers and step.ask.policy != "block" and not may_time_out(step):
        yield Problem(("ask", "policy"), "only a signed answer can release it, so its policy has no effect")
    if step.ticket and not re.fullmatch("[1-9][0-9]*", step.ticket):
        yield Problem(("ticket",), f"no card can have the id {shown(step.ticket)}")


def without_source(step: Step) -> Iterator[Problem]:
    """Warn of a step that reads $KARR_SOURCE, in a chain that has no source."""
    for key, text in (("command", step.command), ("script", step.script), ("verify", step.verify)):
        if re.search(r"\$(KARR_SOURCE\b|\{KARR_SOURCE\})", text) and "KARR_SOURCE" not in step.env:
            yield Problem((key,), "$KARR_SOURCE is not set here, since only `job sync` gives a job a source")


def in_env(env: Mapping[str, Any]) -> Iterator[Problem]:
    """Warn of literal values that look as if a shell would expand them."""
    for name, value in env.items():
        if isinstance(value, str) and re.match(r"\S*\$(\(\w|\{\w+:?-)", value):
            yield Problem(
                ("env", name), f"'{name}' is passed as it stands, and no shell reads it; set it in a `script:`"
            )
        elif isinstance(value, str) and re.search(r"^~(/|$)|:~/|^\S*(?<![0-9])\$\{?[A-Z_][A-Z0-9_]+", value):
            better = (
                f"{name}: {{expand: {json.dumps(value, ensure_ascii=False)}}}" if len(value) < 80 else "{expand: TEXT}"
            )
            yield Problem(
                ("env", name), f"'{name}' is passed as it stands, with its ~ or $. To fill those in: {better}"
            )


def cut_at_a_hash(document: Document, location: Location, fields: Mapping[str, Any]) -> Iterator[Problem]:
    """Warn of unquoted text that YAML has cut at a `#` which does not look like the start of a comment."""
    env = fields.get("env") or {}
    texts = {(key,): fields.get(key) for key in ("command", "script", "ask")} | {("env", n): env[n] for n in env}
    for where, text in texts.items():
        if not isinstance(text, str) or not text or "\n" in text:
            continue
        line = document.line_text((*location, *where))
        if "#" not in line:  # This is much quicker than the search below, and a whole chain may be on one line.
            continue
        _, found, rest = line.rpartition(f"{text} #")
        if found and (rest[:1] not in ("", " ", "#") or text.count('"') % 2):
            lost = shown(f"#{rest.rstrip()}")
            yield Problem(where, f"YAML reads {lost} as a comment, and drops it; put the whole value in quotes")


def joined_lines(document: Document, location: Location, fields: Mapping[str, Any]) -> Iterator[Problem]:
    """Warn of lines that YAML has joined into one, where the author probably wanted separate lines."""
    for key in (key for key in ("script", "command") if key in fields):
        text = fields[key].strip()
        written = re.match(rf"[\s-]*{key}:\s*(>[-+]?\s*)?$", document.line_text((*location, key)))
        is_joined = written and text not in document.line_text((*location, key), below=1) and "\n" not in text
        if is_joined and (key == "script" or (text.startswith(("#", "echo ")) and not re.search("[;&|]", text))):
            yield Problem((key,), "YAML joins these lines into one command; write `script: |` to keep them apart")


def in_parameters(values: Mapping[str, str]) -> Iterator[Problem]:
    """Warn of values that look as if a shell would expand them."""
    for name in (name for name, value in values.items() if re.match("~(/|$)", value)):
        yield Problem(("params", name), f"the ~ in the parameter {name} is passed as it stands; give the whole path")


def _differ_in_case(one: str, other: str) -> bool:
    return one != other and one.lower() == other.lower()


def _in_precheck(step: Step) -> Iterator[Problem]:
    check, location = precheck.parse(step.precheck), ("precheck",)
    if check and check.fact not in precheck.FACTS:
        hint = suggestion(check.fact, precheck.FACTS) or ("; for a variable, use `if`" if check.fact.isupper() else "")
        yield Problem(location, f"the fact '{check.fact}' is unknown, so the step will go stale{hint}")
    elif check and check.fact.startswith("ticket_") and not step.ticket:
        yield Problem(location, f"'{check.fact}' needs a 'ticket', so the step will go stale")
    elif check and check.fact == "question_state" and not step.traits.awaits_answer:
        yield Problem(location, "only a question step has a 'question_state', so this one will go stale")


def _in_shell_text(step: Step) -> Iterator[Problem]:
    text, location = step.command or step.script, ("command" if step.command else "script",)
    if shell_text.SHELL_SHEBANG.match(step.script) and shell_text.goes_on_after_a_failure(text):
        yield Problem(
            location, "under its #! line the script goes on after a line fails; add `set -e`, or drop that line"
        )
    elif word := shell_text.bash_only_word(step.command):
        yield Problem(location, f"/bin/sh runs a command, and may not know bash's {word}; write `script:` instead")
    elif shell_text.goes_on_after_a_failure(step.command):
        yield Problem(
            location, "only the last line of this command decides, as it lacks `set -e`; write `script:` instead"
        )
    elif shell_text.saves_a_pipeline(step.command):
        yield Problem(
            location, "only the end of this pipeline decides, so a failure before it is lost; write `script:` instead"
        )
    if "KARR_" not in text:
        return
    needs, with_default = {*map(outputs.variable, step.needs)}, set(_WITH_DEFAULT.findall(text))
    for name in dict.fromkeys(_VARIABLE.findall(text)):
        if outputs.is_about_a_need(name) and not outputs.need_behind(name, needs) and name not in with_default:
            if outputs.need_behind(name.upper(), needs):
                yield Problem(location, f"${name} will not be set; write ${name.upper()}")
                continue
            yield Problem(
                location, f"${name} will not be set: only the steps in 'needs' pass values on, so add that one there"
            )


def _in_question(step: Step, parameters: Mapping[str, str], steps: Collection[Step]) -> Iterator[Problem]:
    for name in _VARIABLE.findall(step.ask.question):
        if name in parameters or outputs.is_about_a_need(name):
            yield Problem(
                ("ask",), f"${name} is not filled in; leave it out, since its value is shown below the question"
            )
    options = step.ask.options
    if step.ask and not step.expect and ("no" in options or not options) and not _answer_is_read(step, steps):
        yield Problem(("ask",), "every answer releases this step, even 'no'; add `expect: yes`")


def _after_a_worktree(step: Step, branched: Collection[Step]) -> Iterator[Problem]:
    text = step.command + step.script
    if step.worktree or step.is_cleanup or not step.needs or step.repo == "." or not step.traits.runs_command:
        return
    if not (step.reads_inputs_file or re.search(r"\bKARR_IN_\w*_(BRANCH|COMMIT)", text)):
        for need in (s for s in branched if s.id in step.needs and s.repo == step.repo):
            yield Problem(
                ("needs",), f"it will not see the work of {need.id}, which is on a branch; add `worktree: true`"
            )


def _answer_is_read(step: Step, steps: Collection[Step]) -> bool:
    name = f"KARR_IN_{outputs.variable(step.id)}_ANSWER"
    after = (other for other in steps if step.id in other.needs)
    return any(other.reads_inputs_file or name in f"{other.command}{other.script}{other.condition}" for other in after)
