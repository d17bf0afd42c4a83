"""A chain's parameters: how they are declared, and the values that they get when it is planned."""

import re
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...documents.checking import Problem, shown, suggestion
from ...errors import KarrError
from .. import environment
from . import patterns, sizes

# The shell, the dynamic loader or a tick would interpret these variables, and a parameter must stay plain text.
_ACTED_ON = re.compile(r"BASH_ENV|ENV|PS4|SHELLOPTS|BASHOPTS|IFS|PROMPT|(LD|DYLD)_.*|KARR_.*")


class Parameter(NamedTuple):
    """One entry of a document's `params`. Without a default, a value must be given."""

    default: str | None = None
    choices: tuple[str, ...] = ()
    pattern: str | None = None
    description: str | None = None

    @classmethod
    def of(cls, declared: str | Mapping[str, Any] | None) -> "Parameter":
        """Read any spelling that the schema allows."""
        if declared is None or isinstance(declared, str):
            return cls(declared)
        choices = tuple(declared.get("choices", ()))
        return cls(declared.get("default"), choices, declared.get("pattern"), declared.get("description"))

    def refusal(self, value: str) -> str | None:
        """Say why the parameter cannot have this value, if it cannot. Raises if its pattern takes too long."""
        if why := environment.why_unfit(value):
            return why
        if self.choices and value not in self.choices:
            return f"{shown(value)} is not one of: {', '.join(self.choices)}"
        if self.pattern is not None and not patterns.matches(self.pattern, value):
            return f"{shown(value)} does not match {self.pattern} as a whole"
        return None


def problems(
    declared: Mapping[str, Parameter], given: Mapping[str, str], *, may_lack: bool = False
) -> Iterator[Problem]:
    """Find what is wrong with the declarations, and with the values that were given for them."""
    for name in (name for name in given if name not in declared):
        yield Problem(("params",), f"the chain {lacks(name, declared)}")
    if why := sizes.why_too_many_variables(sizes.variables_size(values(declared, given)), "the parameters"):
        yield Problem(("params",), why)
        return
    for name, parameter in declared.items():
        try:
            yield from _problems_of(name, parameter, given.get(name), may_lack)
        except KarrError as error:
            yield Problem(("params", name, "pattern"), f"parameter {name}: {error}")
            return  # Each further slow pattern would take as long.


def lacks(name: str, declared: Mapping[str, Parameter]) -> str:
    """Say, without a subject, that no parameter has this name, and which may have been meant."""
    hint = suggestion(name, declared) or (f"; it has: {', '.join(declared)}" if declared else "")
    return f"has no parameter {shown(name)}{hint}"


def _problems_of(name: str, parameter: Parameter, given: str | None, may_lack: bool) -> Iterator[Problem]:
    location = ("params", name)
    if why := patterns.why_invalid(parameter.pattern or ""):
        yield Problem((*location, "pattern"), f"parameter {name}: its pattern {why}")
    elif _ACTED_ON.fullmatch(name):
        yield Problem(location, f"a parameter cannot be called {name}, which the shell or the tick uses")
    elif parameter.default is not None and (why := parameter.refusal(parameter.default)):
        yield Problem(location, f"parameter {name}: its default {why}")
    elif given is not None and (why := parameter.refusal(given)):
        yield Problem(location, f"parameter {name}: {why}")
    elif given is None and parameter.default is None and not may_lack:
        about = f" ({parameter.description})" if parameter.description else ""
        yield Problem(
            location, f"parameter {name}{about} needs a value: -p {name}={'|'.join(parameter.choices) or 'VALUE'}"
        )


def version(declared: Mapping[str, Parameter]) -> str:
    """Return a short text that changes with the names, defaults or choices, which a form has filled in."""
    return f"{zlib.crc32(ascii([(name, one.default, one.choices) for name, one in declared.items()]).encode()):x}"


def values(declared: Mapping[str, Parameter], given: Mapping[str, str]) -> dict[str, str]:
    """Return the value of each parameter, once `problems` has found none."""
    return {name: given.get(name, parameter.default or "") for name, parameter in declared.items()}
