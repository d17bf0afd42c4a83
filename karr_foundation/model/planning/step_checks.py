"""Finds what is wrong with one planned step, beyond what its schema can say."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...documents.checking import Problem, shown, suggestion
from ...errors import KarrError
from .. import environment, outputs, precheck
from ..question import check_ask, own_ask
from ..step import STATES, Step
from .parameters import Parameter

_MAX_ENV = 1_000_000


def in_step(step: Step, parameters: Mapping[str, Parameter]) -> Iterator[Problem]:
    """Yield the problems of a step that fits the schema, except those in `env`. Locations are relative to it."""
    try:
        precheck.parse(step.precheck)
    except KarrError as error:
        yield Problem(("precheck",), str(error))
    if step.command and step.script:
        yield Problem(("script",), "it has both 'command' and 'script'; keep one")
    if step.when == "failed" and not step.needs:
        yield Problem(("when",), "`when: failed` could never run it, since it has no 'needs'")
    yield from _in_condition(step, parameters)
    yield from _in_question(step)
    yield from _in_call(step, parameters)


def in_env(env: Mapping[str, Any]) -> Iterator[Problem]:
    """Yield the problems of an `env` that fits the schema."""
    for name, value in env.items():
        location = ("env", name)
        if outputs.RESERVED_VARIABLES.fullmatch(name):
            yield Problem(location, f"'{name}' in 'env' is set by the tick")
        elif why := environment.why_unfit(value if isinstance(value, str) else value.get("expand", "")):
            yield Problem(location, f"'{name}' in 'env': {why}")
        elif not isinstance(value, str):
            try:
                for wanted in filter(outputs.is_about_a_need, environment.names_in(value.get("expand", ""))):
                    raise KarrError(
                        f"`expand` knows the machine's variables and the parameters; use ${wanted} in the command"
                    )
            except KarrError as error:
                yield Problem(location, f"'{name}' in 'env': {error}")
    if sum(len(value) for value in env.values() if isinstance(value, str)) > _MAX_ENV:
        yield Problem(("env",), f"'env' holds more than {_MAX_ENV:,} characters; put them in a file")


def _in_condition(step: Step, parameters: Mapping[str, Parameter]) -> Iterator[Problem]:
    try:
        condition = precheck.parse(step.condition, "condition")
    except KarrError as error:
        hint = "; write the name without $" if str(step.condition).lstrip().startswith("$") else ""
        yield Problem(("if",), f"{error}{hint}")
        return
    if not condition:
        if step.condition is not None:
            yield Problem(("if",), "its `if` is empty")
        return
    name, _, value = condition
    written = str(step.condition).strip()
    if not written.endswith((f"'{value}'", f'"{value}"')) and re.search(r"""[$|&"']|\s(and|or)\s""", value):
        yield Problem(
            ("if",), f"its `if` compares {name} with the literal text {shown(value)}; if you mean that, quote it"
        )
    elif name in parameters:
        if (choices := parameters[name].choices) and value not in choices:
            yield Problem(("if",), f"{name} is never {shown(value)}; it is one of: {', '.join(choices)}")
    elif name == "KARR_SCHEDULED":
        return
    elif not outputs.need_behind(name, {*map(outputs.variable, step.needs)}):
        hint = suggestion(name, parameters) or ("; for a fact, use 'precheck'" if name in precheck.FACTS else "")
        yield Problem(("if",), f"its `if` tests {name}, which is no parameter, and no output or state of a need{hint}")
    elif name.startswith("KARR_STATE_") and value not in STATES:
        yield Problem(("if",), f"{name} is never {shown(value)}; it is one of: {', '.join(STATES)}")
    elif name.startswith("KARR_RAN_") and value not in ("yes", "no"):
        yield Problem(("if",), f"{name} is never {shown(value)}; it is yes or no")


def _in_call(step: Step, parameters: Mapping[str, Parameter]) -> Iterator[Problem]:
    if not step.params:
        return
    needs = {*map(outputs.variable, step.needs)}
    for name, value in step.params.items():
        try:
            if why := environment.why_unfit(value if isinstance(value, str) else value["expand"]):
                raise KarrError(why)
            for wanted in () if isinstance(value, str) else environment.names_in(value["expand"]):
                if not (wanted in (*parameters, "KARR_SCHEDULED") or outputs.need_behind(wanted, needs)):
                    hint = suggestion(wanted, parameters)
                    raise KarrError(f"${wanted} is no parameter, and no output or state of a need{hint}")
        except KarrError as error:
            yield Problem(("params", name), f"'{name}' in 'params': {error}")


def _in_question(step: Step) -> Iterator[Problem]:
    if not step.ask:
        return
    try:
        if step.ask.wait and step.ask.deadline:
            raise KarrError("give either wait or deadline, not both")
        check_ask(own_ask(step, 0), flags=False)
    except KarrError as error:
        yield Problem(("ask",), str(error))
    skipping = {"may_fail": step.may_fail, "if": step.condition is not None, "when": step.when == "failed"}
    for key in (key for key, is_given in skipping.items() if is_given and step.approvers):
        what = "`when: failed`" if key == "when" else f"`{key}`"
        yield Problem((key,), f"it has `approvers`, and {what} would let the steps after it run without their answer")
    options = step.ask.options
    for answer in (answer for answer in step.expect if options and answer not in options):
        yield Problem(("expect",), f"it expects {shown(answer)}, which is not among its options: {', '.join(options)}")
