"""Values that pass from step to step. They travel in the environment and in a file, and never in shell text."""

import json
import re
from collections.abc import Container, Iterator, Mapping

from ..documents.checking import shown
from ..errors import KarrError
from .record import replace
from .step import Result, Step

MAX_OUTPUT_FILE = 64 * 1024
RESERVED_VARIABLES = re.compile(
    r"KARR_(HUB|CONFIG|CHAIN|CHAIN_NAME|STEP|ATTEMPT|OUTPUT|ROLE|REPO|TASK|CLAIM|IN_.*|STATE_.*)", re.DOTALL
)
"""A step's `env` may not set these. It may override variables added after release 0.1, so old chains still work."""
OUR_VARIABLES = re.compile(
    rf"{RESERVED_VARIABLES.pattern}|KARR_(INPUTS|CALLED_FOR|ITEM|SCHEDULED|SOURCE|RAN_.*|CARD|CARD_TITLE|CHECKOUT|RUN)",
    re.DOTALL,
)

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]*")
_LINE = re.compile(rf"(?P<name>{_NAME.pattern})(=(?P<value>.*)|<<(?P<end>\S+))", re.DOTALL)


def variable(name: str) -> str:
    """Spell a step's id or an output's name as part of a variable's name."""
    return name.upper().replace("-", "_")


def is_about_a_need(name: str) -> bool:
    return name.startswith(("KARR_IN_", "KARR_STATE_", "KARR_RAN_"))


def need_behind(name: str, needs: Container[str]) -> str | None:
    """Return the need from which a variable of that name can come, if any. `needs` are spelled by `variable`."""
    if not (found := re.fullmatch(r"KARR_(IN|STATE|RAN)_([A-Z0-9_]*)", name)):
        return None
    rest = found[2]  # An id has at most 200 characters, so the `_` that ends it lies within the first 201.
    ends = [len(rest)] if found[1] != "IN" else [n for n, letter in enumerate(rest[:201]) if letter == "_"]
    return next((rest[:end] for end in reversed(ends) if rest[:end] in needs), None)


def parse(content: bytes) -> dict[str, str]:
    """Read what a command wrote to $KARR_OUTPUT: lines of `name=value`, and blocks from `name<<END` to `END`."""
    if len(content) > MAX_OUTPUT_FILE:
        raise KarrError(f"$KARR_OUTPUT is larger than the limit of {MAX_OUTPUT_FILE // 1024} KiB")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        number = content.count(b"\n", 0, error.start) + 1
        raise KarrError(f"$KARR_OUTPUT line {number} is not valid UTF-8") from None
    outputs: dict[str, str] = {}
    first_lines: dict[str, int] = {}
    lines = enumerate((line.removesuffix("\r") for line in text.split("\n")), 1)
    for number, line in lines:
        if not line.strip():
            continue
        where = f"$KARR_OUTPUT line {number}"
        if not (match := _LINE.fullmatch(line)):
            hint = "; for a value of several lines write name<<END, the lines, and END" if outputs else ""
            raise KarrError(f"{where} is not name=value, with a name of letters, digits, - and _{hint}")
        name, value = match["name"], match["value"] if match["end"] is None else _block(lines, match["end"], where)
        if "\0" in value:
            raise KarrError(f"{where} holds a NUL character")
        if (first := first_lines.setdefault(variable(name), number)) != number:
            raise KarrError(f"{where}: {shown(name)} would share a variable with the output on line {first}")
        outputs[name] = value
    return outputs


def _block(lines: Iterator[tuple[int, str]], end: str, where: str) -> str:
    """Take the lines up to the one that holds only `end`."""
    taken: list[str] = []
    for _, line in lines:
        if line == end:
            return "\n".join(taken)
        taken.append(line)
    raise KarrError(f"{where} starts a value that no line {shown(end)} ends; does the value lack its last line break?")


def inputs_json(step: Step, steps: Mapping[str, Step]) -> str:
    """Return the content of $KARR_INPUTS: the state and outputs of each need, and of each step of a needed group."""
    needs = [steps[need] for need in step.needs]
    needs += [
        steps[id] for group in needs if group.is_group for id in group.needs if steps[id].member.group == group.id
    ]
    return json.dumps(
        {
            step.name_of(need): {
                "state": need.state,
                "outputs": {} if need.state == "pending" else dict(need.result.outputs),
                **({"item": need.member.item} if need.member.group else {}),
            }
            for need in needs
        }
    )


def inputs(step: Step, steps: Mapping[str, Step]) -> dict[str, str]:
    """Return the variables that tell a step about its needs."""
    variables: dict[str, str] = {}
    sources: dict[str, str] = {}
    for need in map(steps.__getitem__, step.needs):
        known_as = variable(step.name_of(need))
        variables[f"KARR_STATE_{known_as}"] = need.state
        if f"KARR_RAN_{known_as}" not in step.env:
            variables[f"KARR_RAN_{known_as}"] = "yes" if _has_run(need, steps) else "no"
        for name, value in need.result.outputs.items() if need.state != "pending" else ():
            key, source = f"KARR_IN_{known_as}_{variable(name)}", f"{shown(name)} of step {need.id}"
            if not _NAME.fullmatch(name) or "\0" in value:
                raise KarrError(f"the output {source} cannot be a variable")
            if key in sources:
                raise KarrError(f"the outputs {sources[key]} and {source} would both be {key}")
            variables[key], sources[key] = value, source
    return variables


def _has_run(need: Step, steps: Mapping[str, Step]) -> bool:
    """Say whether a need has started its command. A group has, if any of its steps has."""
    if not need.is_group:
        return need.has_started_command
    return any(steps[id].member.group == need.id and steps[id].has_started_command for id in need.needs if id in steps)


def taken_over(step: Step, replaced: Mapping[str, Step]) -> Step:
    """Copy the outputs of the replaced chain's done step to a step that is planned as done and has no outputs."""
    before = replaced.get(step.id)
    if step.state == "done" and not step.result.outputs and before and before.state == "done":
        return replace(step, result=Result(outputs=before.result.outputs))
    return step
