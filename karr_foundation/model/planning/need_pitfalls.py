"""Warns of steps that count on a need which may be skipped or may have failed. Each warning says what to write."""

import re
from collections.abc import Iterator, Mapping

from ...documents.checking import Problem
from .. import outputs, precheck
from ..step import Step
from . import shell_text

_OUTPUT = re.compile(r"\$\{?(KARR_IN_\w+)(?P<default>:?[-?+=])?")
_TESTED_OUTPUT = re.compile(r"""-[nz] +"?\$\{?(KARR_IN_\w+)""")


def in_step(step: Step, steps: Mapping[str, Step]) -> Iterator[Problem]:
    """Yield the warnings for a step. `steps` has the other steps, under the ids that its `needs` use."""
    needs = [steps[id] for id in step.needs if id in steps]
    yield from _after_a_handler(step, needs, steps)
    for key, text in (("command", step.command), ("script", step.script), ("verify", step.verify)):
        is_script = key == "script" or (key == "verify" and step.verify_is_script)
        if "KARR_IN_" in text and shell_text.takes_unset_for_empty(text, is_script=is_script):
            yield from (Problem((key,), why) for why in _unset_outputs(step, text, needs))


def _after_a_handler(step: Step, needs: list[Step], steps: Mapping[str, Step]) -> Iterator[Problem]:
    """Warn of an ordinary step that needs a handler: it runs when the handler is skipped, not only after a failure."""
    if step.when or re.search("KARR_(STATE|RAN)_", step.condition or ""):
        return
    for handler in (need for need in needs if need.when == "failed"):
        is_excused = all(id in steps and steps[id].may_fail for id in handler.needs)
        if is_excused and set(handler.needs) <= set(step.needs):
            continue  # It is meant to go on either way.
        work = ", ".join(handler.needs[:10])
        effect = (
            f"also runs when {work} succeeds" if is_excused else f"runs when {work} succeeds, and not when it fails"
        )
        yield Problem(
            ("needs",),
            f"it {effect}, since the handler {handler.id} counts as done when it is skipped. To run it only after a "
            f"failure, write `when: failed` and `needs: [{work}, {handler.id}]`",
        )


def _unset_outputs(step: Step, text: str, needs: list[Step]) -> Iterator[str]:
    """Word a warning for each output that shell text reads unguarded, although its step may not have run."""
    condition = precheck.parse(step.condition)
    tested = {*_TESTED_OUTPUT.findall(text), *([condition.fact] if condition else [])}
    uses = list(_OUTPUT.finditer(text))
    tested |= {use[1] for use in uses if use["default"]}
    states = set(re.findall(r"KARR_STATE_(\w+)", f"{text} {step.condition}"))
    guarded = set(re.findall(r"KARR_RAN_(\w+)", f"{text} {step.condition}"))
    by_variable = {outputs.variable(need.id): need for need in needs}
    for name in dict.fromkeys(use[1] for use in uses if use[1] not in tested):
        need = by_variable.get(outputs.need_behind(name, by_variable) or "")
        if need is None:
            continue
        known_as = outputs.variable(need.id)
        if when := _when_it_has_no_outputs(
            need, step, is_state_read=known_as in states, is_run_read=known_as in guarded
        ):
            yield (
                f"${name} is empty when {when}, and the command would still run. "
                f"Write ${{{name}:?}} to fail then, or ${{{name}:-DEFAULT}}"
                + (f", or give this step `if: {need.condition}` too" if need.condition else "")
            )


def _when_it_has_no_outputs(need: Step, step: Step, *, is_state_read: bool, is_run_read: bool) -> str | None:
    """Say when `step` runs although `need` has written no outputs. A skipped need has the state `done` too."""
    if need.condition and not is_run_read and precheck.parse(need.condition) != precheck.parse(step.condition):
        return f"{need.id} is skipped by its `if`"
    if need.when == "failed" and not (step.when or is_run_read):
        return f"the handler {need.id} is skipped"
    if (need.may_fail or step.when) and not (is_state_read or need.is_group):
        return f"{need.id} has failed" + (" or never ran" if step.when else "")
    return None
